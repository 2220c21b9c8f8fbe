package problem

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A groupKey is a value in a group's YAML file, which knows where it was written.
type groupKey struct {
	file, key string
	node      yaml.Node
}

type groupKeys map[string]groupKey

func (s groupKey) isSet() bool { return s.file != "" }

func (s groupKey) errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s %s", s.file, s.node.Line, s.key, fmt.Sprintf(format, args...))
}

func (s groupKey) words() (w words, _ error) {
	if s.isSet() && s.node.Decode(&w) != nil {
		return nil, s.errorf("should be a word or a list of words")
	}
	return w, nil
}

// oneOf returns the first of the choices if the setting is absent.
func (s groupKey) oneOf(choices ...string) (string, error) {
	if s.isSet() && !slices.Contains(choices, s.node.Value) {
		return "", s.errorf("is %.40q: use one of %s", s.node.Value, strings.Join(choices, ", "))
	}
	return cmp.Or(s.node.Value, choices[0]), nil
}

func (s groupKey) number(usual float64) (float64, error) {
	if !s.isSet() {
		return usual, nil
	}
	n, err := strconv.ParseFloat(s.node.Value, 64)
	if err != nil || !sane(n) {
		return 0, s.errorf("is %.40q, which is not a number of points", s.node.Value)
	}
	return n, nil
}

// A dataDir is a folder under data that holds tests, itself or further down.
type dataDir struct {
	// name is relative to data, and so "." for that.
	name     string
	settings groupKeys
	// file is the one that the settings came from, if there is one.
	file    string
	tests   []int
	folders []*dataDir
}

func (f *dataDir) all(yield func(*dataDir) bool) { f.walk(yield) }

func (f *dataDir) walk(yield func(*dataDir) bool) bool {
	return yield(f) && !slices.ContainsFunc(f.folders, func(inner *dataDir) bool { return !inner.walk(yield) })
}

// allTests are in the problem's order.
func (f *dataDir) allTests() (tests []int) {
	for inner := range f.all {
		tests = append(tests, inner.tests...)
	}
	slices.Sort(tests)
	return tests
}

func isGroupFile(name string) bool {
	return path.Base(name) == "testdata.yaml" || path.Base(name) == "test_group.yaml"
}

func (l *loader) readGroup(dir string) (f *dataDir, _ error) {
	f = &dataDir{name: dir, settings: groupKeys{}}
	for _, name := range []string{"testdata.yaml", "test_group.yaml"} {
		e, ok := l.tree[path.Join("data", dir, name)]
		if !ok {
			continue
		}
		var nodes, drafted map[string]yaml.Node
		if err := l.readYAML(e, &nodes); err != nil {
			return nil, err
		}
		f.file = e.name
		for key, node := range nodes {
			for node.Alias != nil {
				node = *node.Alias
			}
			if node.Tag != "!!null" {
				f.settings[key] = groupKey{e.name, key, node}
			}
		}
		// The drafts before 2025-09 had three of its keys in a map.
		if s := f.settings["scoring"]; s.isSet() && s.node.Decode(&drafted) != nil {
			return nil, s.errorf("should be a map")
		}
		for key, node := range drafted {
			now := map[string]string{"score": "max_score", "aggregation": "score_aggregation", "require_pass": "require_pass", "require-pass": "require_pass"}[key]
			if f.settings[now] = (groupKey{e.name, key, node}); now == "" {
				return nil, f.settings[now].errorf("is not a key of scoring: use score, aggregation and require_pass")
			}
		}
	}
	return f, nil
}

// dataFolders sorts the tests into their folders, and returns data.
func (l *loader) dataFolders() (*dataDir, error) {
	known := map[string]*dataDir{}
	var find func(dir string) (*dataDir, error)
	find = func(dir string) (*dataDir, error) {
		if f, ok := known[dir]; ok {
			return f, nil
		}
		f, err := l.readGroup(dir)
		if known[dir] = f; err != nil || dir == "." {
			return f, err
		}
		parent, err := find(path.Dir(dir))
		if err == nil {
			parent.folders = append(parent.folders, f)
		}
		return f, err
	}
	for i, t := range l.Tests {
		f, err := find(path.Dir(t.Name))
		if err != nil {
			return nil, err
		}
		f.tests = append(f.tests, i)
	}
	return find(".")
}

// staticTest is the name, in its group, of a static validation test. No other can have a name with a blank.
const staticTest = "(static validation)"

// staticTests adds a test to each group that asks for static validation.
func (l *loader) staticTests() error {
	for _, name := range l.tree.under("data").names() {
		dir := path.Dir(name)
		if top, _, _ := strings.Cut(dir, "/"); !isGroupFile(name) || top != "sample" && top != "secret" || strings.Contains(name, ".files/") {
			continue
		}
		f, err := l.readGroup(dir)
		if err != nil {
			return err
		}
		asked := f.settings["static_validation_score"]
		test := Test{Name: dir + "/" + staticTest, Static: true}
		if !asked.isSet() || slices.ContainsFunc(l.Tests, func(t Test) bool { return t.Name == test.Name }) {
			continue
		}
		files := l.tree.under("static_validator")
		if len(files) == 0 {
			return asked.errorf("needs a program in static_validator, and there is none")
		}
		if l.Task.StaticValidator == nil {
			if l.Task.StaticValidator, err = l.program("static_validator", files.unwrapped(), Kattis); err != nil {
				return err
			}
		}
		if test.CheckerArgs, err = f.settings["static_validator_args"].words(); err != nil {
			return err
		}
		if test.Input, err = l.add(literal(test.Name, nil), asIs); err != nil {
			return err
		}
		test.Answer = test.Input
		at, _ := slices.BinarySearchFunc(l.Tests, test.Name, func(t Test, name string) int { return lexically(t.Name, name) })
		l.Tests = slices.Insert(l.Tests, at, test)
	}
	return nil
}
