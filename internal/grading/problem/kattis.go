package problem

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/lazy"
)

// DOMjudge and BAPCtools keep a package's time limit in these.
const (
	timeLimitFile = ".timelimit"
	domjudgeFile  = "domjudge-problem.ini"
)

// metadata is the part of problem.yaml that bears on a verdict, in the legacy format and in 2025-09.
type metadata struct {
	Version    string `yaml:"problem_format_version"`
	Type       words
	Validation words
	Flags      words `yaml:"validator_flags"`
	Languages  words
	Constants  map[string]yaml.Node
	// Each Other holds the remaining keys, so that a misspelt one is not taken for the default.
	Other  map[string]yaml.Node `yaml:",inline"`
	Limits struct {
		Time        statedSeconds `yaml:"time_limit"`
		Resolution  float64       `yaml:"time_resolution"`
		Multiplier  float64       `yaml:"time_multiplier"`
		Multipliers struct {
			Accepted float64              `yaml:"ac_to_time_limit"`
			TooSlow  float64              `yaml:"time_limit_to_tle"`
			Other    map[string]yaml.Node `yaml:",inline"`
		} `yaml:"time_multipliers"`
		Memory, Output   statedMiB
		Code             float64
		ValidationTime   float64              `yaml:"validation_time"`
		ValidationMemory float64              `yaml:"validation_memory"`
		ValidationOutput float64              `yaml:"validation_output"`
		Passes           int                  `yaml:"validation_passes"`
		Other            map[string]yaml.Node `yaml:",inline"`
	}
}

// The format has plain numbers for these, and people also write the unit.
type (
	statedSeconds float64
	statedMiB     float64
)

func (s *statedSeconds) UnmarshalYAML(node *yaml.Node) error {
	if node.Decode((*float64)(s)) == nil {
		return nil
	}
	var limit timeLimit
	err := limit.UnmarshalYAML(node)
	*s = statedSeconds(limit.Seconds())
	return err
}

func (m *statedMiB) UnmarshalYAML(node *yaml.Node) error {
	if node.Decode((*float64)(m)) == nil {
		return nil
	}
	var limit memoryLimit
	err := limit.UnmarshalYAML(node)
	*m = statedMiB(limit.bytes) / (1 << 20)
	return err
}

func (m metadata) legacy() bool { return m.Version == "" || strings.HasPrefix(m.Version, "legacy") }

func (m metadata) is(kind string) bool {
	return slices.Contains(m.Type, kind) || slices.Contains(m.Validation, kind)
}

func (t tree) isPackage() bool {
	_, described := t.find("problem.yaml")
	return described || len(t.under("data/secret")) > 0
}

// kattis reads an ICPC/Kattis problem package.
func (l *loader) kattis(s Settings) (err error) {
	var m metadata
	description, _ := l.tree.find("problem.yaml")
	if err := l.readYAML(description, &m); err != nil {
		return err
	}
	if err := m.check(); err != nil {
		return err
	}
	if !m.legacy() {
		l.dropInvalidNames()
	}
	if l.constants, err = replacer(m.Constants); err != nil {
		return err
	}
	l.Task.OutputOnly = m.is("submit-answer")
	if m.is("multi-pass") {
		l.Passes = cmp.Or(m.Limits.Passes, 2)
	}
	if !slices.Contains(m.Languages, "all") {
		for _, code := range m.Languages {
			l.Languages = append(l.Languages, languageNamed(code))
		}
	}
	for _, step := range []func(metadata, Settings) error{l.validators, l.included, l.packageTests, l.packageScoring, l.packageLimits, l.packageSolutions} {
		if err := step(m, s); err != nil {
			return err
		}
	}
	return nil
}

func (m metadata) check() error {
	if !slices.Contains([]string{"", "legacy", "legacy-icpc", "2023-07", "2025-09", "draft"}, strings.TrimSuffix(m.Version, "-draft")) {
		return fault.New(brig.ErrUnsupported, "problem.yaml has problem_format_version %.40q: brig reads legacy, 2023-07-draft and 2025-09", m.Version)
	}
	for _, kind := range slices.Concat(m.Type, m.Validation) {
		if !slices.Contains([]string{"pass-fail", "scoring", "interactive", "multi-pass", "submit-answer", "default", "custom", "score"}, kind) {
			return fault.New(brig.ErrUnsupported, "problem.yaml has the type or validation %.40q: brig judges pass-fail, scoring, interactive, multi-pass and submit-answer problems", kind)
		}
	}
	const descriptive = "name uuid version author credits source source_url license rights_owner embargo_until keywords " +
		"grading scoring allow_file_writing"
	if unknown := unknownKeys(m.Other, descriptive); len(unknown) > 0 {
		return fmt.Errorf("problem.yaml: unknown key %.40q: the package format lists the keys", unknown[0])
	}
	unknown := unknownKeys(m.Limits.Other, "time_safety_margin compilation_time compilation_memory")
	if unknown = append(unknown, unknownKeys(m.Limits.Multipliers.Other, "")...); len(unknown) > 0 {
		return fmt.Errorf("problem.yaml: unknown limit %.40q: docs/reference/judge.md lists the limits", unknown[0])
	}
	if m.Limits.Passes > 1 && !m.is("multi-pass") {
		return errors.New("problem.yaml has validation_passes, and its type lacks multi-pass: add that, or remove the limit")
	}
	return nil
}

// languageNamed turns a package's code for a language into brig's name.
func languageNamed(code string) string {
	if code == "python3" {
		return "python"
	}
	return code
}

func (l *loader) packageLimits(m metadata, _ Settings) (err error) {
	stated, valid := m.Limits, true
	scale := func(n, unit float64) int64 {
		valid = valid && n >= 0 && n <= 1e9
		return int64(n * unit)
	}
	seconds := func(n float64) time.Duration { return time.Duration(scale(n, float64(time.Second))) }
	beside, err := l.timeLimitBeside()
	if stated.Time = cmp.Or(stated.Time, statedSeconds(beside)); err != nil {
		return err
	}
	const usualMemoryMiB = 2048
	l.Limits.CPU = cmp.Or(l.Limits.CPU, seconds(float64(stated.Time)))
	l.Limits.MemoryBytes = cmp.Or(l.Limits.MemoryBytes, scale(cmp.Or(float64(stated.Memory), usualMemoryMiB), 1<<20))
	l.Limits.OutputBytes = cmp.Or(l.Limits.OutputBytes, scale(float64(stated.Output), 1<<20))
	l.CodeBytes = scale(stated.Code, 1<<10)
	l.CheckerLimits = Limits{
		CPU: seconds(stated.ValidationTime), MemoryBytes: scale(stated.ValidationMemory, 1<<20), OutputBytes: scale(stated.ValidationOutput, 1<<20),
	}
	timing := &Timing{
		Multiplier: cmp.Or(stated.Multipliers.Accepted, stated.Multiplier, 2), Margin: cmp.Or(stated.Multipliers.TooSlow, 1.5),
		Resolution: seconds(cmp.Or(stated.Resolution, 1)),
	}
	if m.legacy() {
		timing.Multiplier, timing.Margin = cmp.Or(stated.Multiplier, stated.Multipliers.Accepted, 5), 0
	}
	if !valid {
		return errors.New("problem.yaml: a limit is negative or absurd: times are in seconds, and sizes in MiB")
	}
	if l.Limits.CPU > 0 || l.Task.OutputOnly {
		return nil
	}
	if err := l.jury(m, timing); err != nil {
		return err
	}
	if l.Timing == nil {
		l.Notes = append(l.Notes, "the package has no time limit, nor an accepted submission to derive one from")
	}
	return nil
}

// descriptiveINI matches comments, and the keys of DOMjudge's that have no bearing on a verdict.
var descriptiveINI = lazy.Regexp(`^([;#\[].*|name|short-?name|probid|externalid|color|points|allow_submit|allow_judge|)$`)

func (l *loader) timeLimitBeside() (seconds float64, err error) {
	for _, name := range []string{timeLimitFile, domjudgeFile} {
		e, ok := l.tree[name]
		if !ok {
			continue
		}
		text, err := l.settingsText(e)
		if err != nil {
			return 0, err
		}
		for line := range strings.Lines(string(text)) {
			key, value, _ := strings.Cut(line, "=")
			if name == timeLimitFile {
				value = line
			} else if key = strings.ToLower(strings.TrimSpace(key)); key != "timelimit" {
				if !descriptiveINI().MatchString(key) {
					return 0, fmt.Errorf("%s: brig does not apply the key %.40q: it reads timelimit", name, key)
				}
				continue
			}
			if strings.TrimSpace(line) == "" {
				continue
			}
			n, err := strconv.ParseFloat(strings.Trim(value, " \t\n'\""), 64)
			if err != nil {
				return 0, fmt.Errorf("%s: %.40q is not a number of seconds", name, strings.TrimSpace(value))
			}
			seconds = cmp.Or(seconds, n)
			if name == timeLimitFile {
				break
			}
		}
	}
	return seconds, nil
}

// validators adds the package's output validators, unless the settings put something in their place.
func (l *loader) validators(m metadata, s Settings) error {
	if l.Interactor != nil || !m.is("interactive") && (len(l.Checkers) > 0 || s.Compare != "" || s.Tolerance != 0) {
		return nil
	}
	dir := "output_validators"
	programs := l.tree.under(dir).children()
	if only := l.tree.under("output_validator"); len(only) > 0 {
		if len(programs) > 0 {
			return errors.New("the package has both output_validator and output_validators: keep one")
		}
		dir, programs = "", map[string]tree{"output_validator": only.unwrapped()}
	}
	wanted := m.is("custom") || m.is("interactive") || m.is("multi-pass")
	switch {
	case wanted && len(programs) == 0:
		return errors.New("problem.yaml asks for a validator, and there is none in output_validator or output_validators")
	case !wanted && m.legacy() && len(programs) > 0:
		return errors.New(`the package has an output validator, and problem.yaml lacks "validation: custom": add that, or remove the validator`)
	case len(programs) > 1 && (m.is("interactive") || m.is("multi-pass")):
		return fmt.Errorf("an interactive or multi-pass problem takes one validator, and %s has %d", dir, len(programs))
	}
	for _, name := range slices.SortedFunc(maps.Keys(programs), naturally) {
		p, err := l.program(path.Join(dir, name), programs[name], cmp.Or(s.Convention, Kattis))
		switch {
		case err != nil:
			return err
		case m.is("interactive"):
			l.Interactor = p
		default:
			l.Checkers = append(l.Checkers, *p)
		}
	}
	return nil
}

func (l *loader) included(metadata, Settings) (err error) {
	l.Include = map[string][]File{}
	for code, files := range l.tree.under("include").children() {
		if l.Include[languageNamed(code)], err = l.addAll(files, l.programText); err != nil {
			return err
		}
	}
	return nil
}
