package problem

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/brig-sandbox/brig/internal/base/lazy"
	"github.com/brig-sandbox/brig/internal/base/units"
)

const settingsName = "judge.toml"

// Settings say how output is judged. Each one that is set replaces the problem's own.
type Settings struct {
	Compare   string
	Tolerance float64
	// Checker and Interactor are paths on this machine.
	Checker, Interactor string
	Convention          string
	Raw                 bool
}

// A settingsFile is a judge.toml. Its zero value stands for a problem that has none.
type settingsFile struct {
	Version                         int
	CPU, Wall                       timeLimit
	TimeLimit                       timeLimit `toml:"time_limit"`
	Memory                          memoryLimit
	MemoryLimit                     memoryLimit `toml:"memory_limit"`
	Output                          units.Size
	Compare                         string
	Tolerance                       float64
	Checker, Interactor, Convention string
	Raw                             bool

	InputFile       string `toml:"input_file"`
	OutputFile      string `toml:"output_file"`
	OutputOnly      bool   `toml:"output_only"`
	Grader, Include []string
	SolutionFiles   []string `toml:"solution_files"`
	Processes       int
	FIFOs           bool
	TwoSteps        bool `toml:"two_steps"`

	Points        *float64
	CheckerPoints float64 `toml:"checker_points"`
	Weights       map[string]float64
	Group         []statedGroup
	Expect        map[string]statedResult

	name, text string
}

// errorf describes a fault at the first line that has the pieces, each after the one before.
func (f *settingsFile) errorf(pieces []string, format string, args ...any) error {
	place, number := f.name, 0
	for line := range strings.Lines(strings.ToLower(f.text)) {
		number++
		for found := !strings.HasPrefix(strings.TrimSpace(line), "#"); found && len(pieces) > 0; {
			if _, line, found = strings.Cut(line, strings.ToLower(pieces[0])); found {
				place, pieces = fmt.Sprint(f.name, ":", number), pieces[1:]
			}
		}
	}
	return fmt.Errorf("%s: %s", place, fmt.Sprintf(format, args...))
}

func near(pieces ...string) []string { return pieces }

// badValue finds the value in a parser's message. The decoder gives no line for one that is not a string.
var badValue = lazy.Regexp(`^"([^"]*)" is not a`)

func (l *loader) readSettings() error {
	e, ok := l.tree.find(settingsName)
	if !ok {
		return nil
	}
	text, err := l.settingsText(e)
	if err != nil {
		return err
	}
	f := &l.stated
	f.name, f.text = e.name, string(text)
	err = toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(f)
	if f.Version < 0 || f.Version > 1 {
		return fmt.Errorf("%s has version %d and this brig reads version 1: upgrade brig", e.name, f.Version)
	}
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return fmt.Errorf("%s:%d: unknown key %q: docs/reference/problems.md lists the keys", e.name, line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	switch {
	case err != nil:
	case f.CPU.Duration != 0 && f.TimeLimit.Duration != 0:
		return f.errorf(near("time_limit"), "cpu and time_limit are one limit: keep one")
	case f.Memory.bytes != 0 && f.MemoryLimit.bytes != 0:
		return f.errorf(near("memory_limit"), "memory and memory_limit are one limit: keep one")
	default:
		return nil
	}
	why, _, mistyped := strings.Cut(strings.TrimPrefix(err.Error(), "toml: "), " into struct field ")
	if mistyped {
		why = `the value is of the wrong type: write values as in compare = "exact", tolerance = 1e-6, raw = true and grader = ["grader.c"]`
	} else if strings.Contains(why, "expected '='") {
		why += ": write settings as in cpu = 2"
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		return fmt.Errorf("%s:%d: %s", e.name, line, why)
	}
	var value []string
	if m := badValue().FindStringSubmatch(why); m != nil {
		value = m[1:]
	}
	return f.errorf(value, "%s", why)
}

func (l *loader) settingsText(e entry) (text []byte, err error) {
	l.used[e.name] = true
	if text, err = e.read(maxSettingsBytes); err != nil {
		return nil, err
	}
	return l.programText(text)
}

// settings joins the caller's settings with those of judge.toml, and adds the limits and programs that they name.
func (l *loader) settings(s Settings) (Settings, error) {
	if err := l.readSettings(); err != nil {
		return s, err
	}
	file := &l.stated
	l.Limits = Limits{
		CPU: cmp.Or(file.CPU, file.TimeLimit).Duration, Wall: file.Wall.Duration,
		MemoryBytes: cmp.Or(file.Memory, file.MemoryLimit).bytes, OutputBytes: int64(file.Output),
	}
	asksToCompare := s.Compare != "" || s.Tolerance != 0
	if !asksToCompare && s.Checker == "" {
		s.Compare, s.Tolerance = file.Compare, file.Tolerance
	} else if strings.EqualFold(s.Compare, "float") {
		s.Tolerance = cmp.Or(s.Tolerance, file.Tolerance)
	}
	s.Raw, s.Convention = s.Raw || file.Raw, strings.ToLower(cmp.Or(s.Convention, file.Convention))
	if s.Convention != "" && s.Convention != Kattis && s.Convention != Testlib && s.Convention != CMS {
		return s, fmt.Errorf("unknown convention %.40q: use %s, %s or %s", s.Convention, Testlib, Kattis, CMS)
	}
	var checker *Program
	var err error
	if !asksToCompare || s.Checker != "" {
		if checker, err = l.namedProgram("checker", s.Checker, file.Checker, s.Convention); err != nil {
			return s, err
		}
	}
	if checker != nil {
		if s.Compare != "" || s.Tolerance != 0 {
			return s, fmt.Errorf("there is both a checker, %s, and a way to compare: use one", checker.Name)
		}
		l.Checkers = []Program{*checker}
	}
	if l.Interactor, err = l.namedProgram("interactor", s.Interactor, file.Interactor, s.Convention); err != nil {
		return s, err
	}
	return s, l.claimStated()
}

// choseJudge reports whether the settings replace a package's own way to judge output.
func (l *loader) choseJudge(s Settings) bool {
	return len(l.Checkers) > 0 || s.Compare != "" || s.Tolerance != 0
}
