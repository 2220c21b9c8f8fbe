package problem

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/grading/compare"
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

// settings joins the caller's settings with those of judge.toml, and adds the limits and programs that they name.
func (l *loader) settings(s Settings) (Settings, error) {
	var file struct {
		Version                         int
		CPU, Wall                       timeLimit
		Memory                          memoryLimit
		Output                          units.Size
		Compare                         string
		Tolerance                       float64
		Checker, Interactor, Convention string
		Raw                             bool
	}
	if e, ok := l.tree.find(settingsName); ok {
		text, err := l.settingsText(e)
		if err != nil {
			return s, err
		}
		err = toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&file)
		if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok && file.Version <= 1 {
			return s, fmt.Errorf("%s: unknown key %q: docs/reference/problems.md lists the keys", e.name, strings.Join(unknown.Errors[0].Key(), "."))
		}
		if file.Version < 0 || file.Version > 1 {
			return s, fmt.Errorf("%s has version %d and this brig reads version 1: upgrade brig", e.name, file.Version)
		}
		if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := bad.Position()
			e.name += fmt.Sprint(":", line)
		}
		if err != nil {
			why, _, mistyped := strings.Cut(strings.TrimPrefix(err.Error(), "toml: "), " into struct field ")
			if mistyped {
				why = `the value is of the wrong type: write values as in cpu = "2s", tolerance = 1e-6 and raw = true`
			}
			return s, fmt.Errorf("%s: %s", e.name, why)
		}
	}
	l.Limits = Limits{file.CPU.Duration, file.Wall.Duration, file.Memory.bytes, int64(file.Output)}
	asksToCompare := s.Compare != "" || s.Tolerance != 0
	if !asksToCompare && s.Checker == "" {
		s.Compare, s.Tolerance = file.Compare, file.Tolerance
	} else if strings.EqualFold(s.Compare, "float") {
		s.Tolerance = cmp.Or(s.Tolerance, file.Tolerance)
	}
	s.Raw, s.Convention = s.Raw || file.Raw, strings.ToLower(cmp.Or(s.Convention, file.Convention))
	if s.Convention != "" && s.Convention != Kattis && s.Convention != Testlib {
		return s, fmt.Errorf("unknown convention %.40q: use %s or %s", s.Convention, Testlib, Kattis)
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
	l.Interactor, err = l.namedProgram("interactor", s.Interactor, file.Interactor, s.Convention)
	return s, err
}

func (l *loader) settingsText(e entry) (text []byte, err error) {
	l.used[e.name] = true
	if text, err = e.read(maxSettingsBytes); err != nil {
		return nil, err
	}
	return l.programText(text)
}

// namedProgram finds the checker or the interactor: on this machine, in the problem, or by its usual name.
func (l *loader) namedProgram(role, onHost, inProblem, convention string) (*Program, error) {
	t, name := l.tree, path.Clean(strings.ReplaceAll(inProblem, `\`, "/"))
	switch {
	case onHost != "":
		var err error
		if t, name, err = hostProgram(onHost); err != nil {
			return nil, fmt.Errorf("the %s: %w", role, err)
		}
	case inProblem == "" && l.tree.isPackage():
		return nil, nil
	case inProblem == "":
		var found []string
		for _, file := range t.names() {
			polygon := role == "checker" && strings.EqualFold(file, "check.cpp")
			if polygon || strings.EqualFold(stem(file), role) && languageOf(file) != "" {
				found = append(found, file)
			}
		}
		if len(found) == 0 {
			return nil, nil
		}
		if name = found[0]; len(found) > 1 {
			return nil, fmt.Errorf("each of %s could be the %s: name one in %s", some(found), role, settingsName)
		}
		l.Notes = append(l.Notes, fmt.Sprintf("%s is the %s, going by its name", name, role))
	}
	files := t.under(name)
	if e, ok := t[name]; ok {
		files = tree{path.Base(name): e}
		for other, e := range t {
			if path.Dir(other) == path.Dir(name) && isHeader(other) && isC(languageOf(name)) {
				files[path.Base(other)] = e
			}
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s names %s as the %s, and the problem has no such file", settingsName, name, role)
	}
	return l.program(name, files, cmp.Or(convention, Testlib))
}

// hostProgram lists a program that lies outside the problem, with the headers beside it.
func hostProgram(file string) (t tree, name string, err error) {
	if _, err := os.Stat(file); err != nil {
		return nil, "", err
	}
	if file, err = filepath.Abs(file); err != nil {
		return nil, "", err
	}
	dir, name, room := os.DirFS(filepath.Dir(file)), filepath.Base(file), maxEntries
	siblings, err := os.ReadDir(filepath.Dir(file))
	t = tree{}
	for _, sibling := range siblings {
		if err == nil && (sibling.Name() == name || isHeader(sibling.Name())) {
			err = t.visit(dir, sibling.Name(), sibling, &room)
		}
	}
	return t, name, err
}

// rules returns the comparison that the settings ask for, or nil if they are silent.
func (s Settings) rules() (*compare.Rules, error) {
	const usualTolerance = 1e-6
	switch how := strings.ToLower(s.Compare); {
	case how == "float" || how == "" && s.Tolerance != 0:
		tolerance := cmp.Or(s.Tolerance, usualTolerance)
		return &compare.Rules{Numbers: true, Absolute: tolerance, Relative: tolerance}, nil
	case how == "":
		return nil, nil
	case how != "tokens" && how != "exact":
		return nil, fmt.Errorf("unknown way to compare %.40q: use tokens, exact or float", s.Compare)
	case s.Tolerance != 0:
		return nil, fmt.Errorf("a tolerance cannot be combined with %q: compare by float", how)
	case how == "tokens":
		return &compare.Rules{}, nil
	case s.Raw:
		return &compare.Rules{Unit: compare.Bytes}, nil
	}
	return &compare.Rules{Unit: compare.Lines}, nil
}

// folder reads inputs with their answers.
func (l *loader) folder(s Settings) error {
	rules, err := s.rules()
	if err != nil {
		return err
	}
	if rules == nil && l.Interactor == nil && len(l.Checkers) == 0 {
		rules = &compare.Rules{}
	}
	clean := trimmedText
	if s.Raw {
		clean = asIs
	}
	pairs, err := l.pairsByMarks(l.tree)
	if err != nil {
		return err
	}
	if _, err := l.addPairs(pairs, naturally, clean); err != nil {
		return err
	}
	if err := l.refuseStrays(s, func(string, *role) bool { return false }); err != nil {
		return err
	}
	if len(l.Tests) == 0 {
		return errors.New("it has no tests: a test is two files such as 1.in and 1.out, or input/1.txt and output/1.txt")
	}
	for i := range l.Tests {
		l.Tests[i].Compare = rules
	}
	return nil
}
