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
	"github.com/brig-sandbox/brig/internal/fault"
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
	Limits     struct {
		Time        float64 `yaml:"time_limit"`
		Resolution  float64 `yaml:"time_resolution"`
		Multiplier  float64 `yaml:"time_multiplier"`
		Multipliers struct {
			Accepted float64 `yaml:"ac_to_time_limit"`
		} `yaml:"time_multipliers"`
		Memory, Output, Code float64
		ValidationTime       float64 `yaml:"validation_time"`
		ValidationMemory     float64 `yaml:"validation_memory"`
		ValidationOutput     float64 `yaml:"validation_output"`
		Passes               int     `yaml:"validation_passes"`
		// Other holds the rest, so that a misspelt limit is not taken for the default.
		Other map[string]yaml.Node `yaml:",inline"`
	}
}

func (m metadata) legacy() bool { return m.Version == "" || strings.HasPrefix(m.Version, "legacy") }

func (m metadata) is(kind string) bool {
	return slices.Contains(m.Type, kind) || slices.Contains(m.Validation, kind)
}

// words are a list, or one string of them. They are nil only where the key is absent.
type words []string

func (w *words) UnmarshalYAML(node *yaml.Node) error {
	*w = words{}
	switch node.Kind {
	case yaml.ScalarNode:
		*w = append(*w, strings.Fields(node.Value)...)
		return nil
	case yaml.MappingNode:
		var named struct{ Flags string }
		err := node.Decode(&named)
		*w = append(*w, strings.Fields(named.Flags)...)
		return err
	}
	return node.Decode((*[]string)(w))
}

func (t tree) isPackage() bool {
	_, described := t.find("problem.yaml")
	return described || len(t.under("data/secret")) > 0
}

// readYAML decodes a file, if there is one.
func (l *loader) readYAML(e entry, into any) error {
	if e.open == nil {
		return nil
	}
	text, err := l.settingsText(e)
	if err != nil {
		return err
	}
	if l.hashed += int64(len(text)) * yamlCost; l.hashed > maxTotalBytes {
		return tooLarge("the problem's YAML", maxTotalBytes/yamlCost)
	}
	var document yaml.Node
	if err = yaml.Unmarshal(text, &document); err == nil {
		err = l.vetYAML(&document, 0)
	}
	if err == nil {
		err = document.Decode(into)
	}
	if err != nil {
		return fmt.Errorf("%s: %.1000s", e.name, strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: ")), " "))
	}
	return nil
}

// yamlCost is how much slower YAML is to read than to hash.
const yamlCost = 100

// vetYAML bounds the work of decoding. The decoder compares every pair of a map's keys, again for each
// alias, and keeps a message for each pair that is equal.
func (l *loader) vetYAML(node *yaml.Node, depth int) error {
	const maxKeys = 1000
	if l.hashed += yamlCost; l.hashed > maxTotalBytes || depth > maxDepth {
		return fmt.Errorf("line %d: too much is nested or repeated", node.Line)
	}
	if node.Alias != nil {
		return l.vetYAML(node.Alias, depth+1)
	}
	if node.Kind == yaml.MappingNode {
		seen := map[string]bool{}
		for pair := range slices.Chunk(node.Content, 2) {
			key := pair[0]
			if seen[key.Value] {
				return fmt.Errorf("line %d: the key %.40q is given twice", key.Line, key.Value)
			}
			if seen[key.Value] = true; len(seen) > maxKeys {
				return fmt.Errorf("line %d: a map may have %d keys", key.Line, maxKeys)
			}
		}
		l.hashed += int64(len(seen) * len(seen))
	}
	for _, child := range node.Content {
		if err := l.vetYAML(child, depth+1); err != nil {
			return err
		}
	}
	return nil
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
	if l.constants, err = replacer(m.Constants); err != nil {
		return err
	}
	if m.is("scoring") {
		l.Notes = append(l.Notes, "this is a scoring problem: brig gives each test's verdict, and no score")
	}
	if m.is("multi-pass") {
		l.Passes = cmp.Or(m.Limits.Passes, 2)
	}
	if !slices.Contains(m.Languages, "all") {
		for _, code := range m.Languages {
			l.Languages = append(l.Languages, languageNamed(code))
		}
	}
	for _, step := range []func(metadata, Settings) error{l.packageLimits, l.validators, l.included, l.packageTests} {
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
		if !slices.Contains([]string{"pass-fail", "scoring", "interactive", "multi-pass", "default", "custom", "score"}, kind) {
			return fault.New(brig.ErrUnsupported, "problem.yaml has the type or validation %.40q: brig judges pass-fail, scoring, interactive and multi-pass problems", kind)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(m.Limits.Other)) {
		if !slices.Contains([]string{"time_safety_margin", "compilation_time", "compilation_memory"}, key) {
			return fmt.Errorf("problem.yaml: unknown limit %.40q: docs/judge.md lists the limits", key)
		}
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
	if stated.Time == 0 {
		if stated.Time, err = l.timeLimitBeside(); err != nil {
			return err
		}
	}
	const usualMemoryMiB = 2048
	l.Limits.CPU = cmp.Or(l.Limits.CPU, seconds(stated.Time))
	l.Limits.MemoryBytes = cmp.Or(l.Limits.MemoryBytes, scale(cmp.Or(stated.Memory, usualMemoryMiB), 1<<20))
	l.Limits.OutputBytes = cmp.Or(l.Limits.OutputBytes, scale(stated.Output, 1<<20))
	l.CodeBytes = scale(stated.Code, 1<<10)
	l.CheckerLimits = Limits{
		CPU: seconds(stated.ValidationTime), MemoryBytes: scale(stated.ValidationMemory, 1<<20), OutputBytes: scale(stated.ValidationOutput, 1<<20),
	}
	timing := &Timing{Multiplier: cmp.Or(stated.Multipliers.Accepted, 2), Resolution: seconds(cmp.Or(stated.Resolution, 1))}
	if m.legacy() {
		timing.Multiplier = cmp.Or(stated.Multiplier, 5)
	}
	if !valid {
		return errors.New("problem.yaml: a limit is negative or absurd: times are in seconds, and sizes in MiB")
	}
	if l.Limits.CPU > 0 {
		return nil
	}
	accepted := l.tree.under("submissions/accepted").children()
	for _, name := range slices.SortedFunc(maps.Keys(accepted), naturally) {
		if p, err := recognise(name, accepted[name]); err != nil || p.Language == "" {
			continue // juries also write in languages that brig lacks
		}
		p, err := l.program("submissions/accepted/"+name, accepted[name], "")
		if err != nil {
			return err
		}
		l.Timing, timing.Accepted = timing, append(timing.Accepted, *p)
	}
	if l.Timing == nil {
		l.Notes = append(l.Notes, "the package has no time limit, nor an accepted submission to derive one from")
	}
	return nil
}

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
			} else if !strings.EqualFold(strings.TrimSpace(key), "timelimit") {
				continue
			}
			if seconds, err = strconv.ParseFloat(strings.Trim(value, " \t\n'\""), 64); err != nil {
				return 0, fmt.Errorf("%s: %.40q is not a number of seconds", name, strings.TrimSpace(value))
			}
			return seconds, nil
		}
	}
	return 0, nil
}

// validators adds the package's output validators, unless the settings put something in their place.
func (l *loader) validators(m metadata, s Settings) error {
	if l.Interactor != nil || !m.is("interactive") && (len(l.Checkers) > 0 || s.Compare != "" || s.Tolerance != 0) {
		return nil
	}
	dir := "output_validators"
	programs := l.tree.under(dir).children()
	if only := l.tree.under("output_validator"); len(only) > 0 {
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
