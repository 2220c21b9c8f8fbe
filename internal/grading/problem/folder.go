package problem

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig/internal/grading/compare"
)

// namedProgram finds the checker or the interactor: on this machine, in the problem, or by its usual name.
func (l *loader) namedProgram(role, onHost, inProblem, convention string) (*Program, error) {
	t, name := l.tree, slashed(inProblem)
	switch {
	case onHost != "":
		var err error
		if t, name, err = hostProgram(onHost); err != nil {
			return nil, fmt.Errorf("the %s: %w", role, err)
		}
	case inProblem == "" && l.tree.reader() != nil:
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
	if e, ok := t[name]; ok && path.Ext(name) == "" { // a script or a binary
		files = tree{"run": e}
	} else if ok {
		files = t.withHeaders(name)
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s names %s as the %s, and the problem has no such file", settingsName, name, role)
	}
	return l.program(name, files, cmp.Or(convention, Testlib))
}

// withHeaders returns a source, and the headers beside it if it can use them.
func (t tree) withHeaders(name string) tree {
	files := t.part(name)
	for other, e := range t {
		if path.Dir(other) == path.Dir(name) && isHeader(other) && isC(languageOf(name)) {
			files[path.Base(other)] = e
		}
	}
	return files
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
	case how != "tokens" && how != "lines" && how != "exact":
		return nil, fmt.Errorf("unknown way to compare %.40q: use tokens, lines, exact or float", s.Compare)
	case s.Tolerance != 0:
		return nil, fmt.Errorf("a tolerance cannot be combined with %q: compare by float", how)
	case how == "tokens":
		return &compare.Rules{}, nil
	case how == "lines":
		return &compare.Rules{Unit: compare.Words}, nil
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
	tests := maps.Clone(l.tree)
	maps.DeleteFunc(tests, func(name string, e entry) bool { return l.used[e.name] || isSubmission(name) })
	pairs, err := l.pairsByMarks(tests)
	if err != nil {
		return err
	}
	if _, err := l.addPairs(pairs, naturally, clean); err != nil {
		return err
	}
	if err := l.refuseStrays(s, func(name string, _ *role) bool { return isSubmission(name) }); err != nil {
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

func isSubmission(name string) bool { return strings.HasPrefix(name, "submissions/") }

// folderSolutions notes the submissions that are in a folder named for a verdict. Where the tests have a folder of
// their own, the submissions lie beside that.
func (l *loader) folderSolutions() {
	inner := l.tree
	defer func() { l.tree = inner }()
	if name := inner.names()[0]; len(inner.under("submissions")) == 0 {
		if l.tree = l.whole; strings.Count(inner[name].name, "/")-strings.Count(name, "/") > 1 {
			l.tree = l.whole.under(path.Dir(strings.TrimSuffix(inner[name].name, "/"+name)))
		}
	}
	l.submissions(false)
	l.Solutions = slices.DeleteFunc(l.Solutions, func(s Solution) bool { return s.Expect == nil && s.fault == nil })
}
