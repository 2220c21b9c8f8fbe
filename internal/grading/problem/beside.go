package problem

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// addBeside adds the files that go beside a solution: a source for its own language, and any other file for all.
// If some of them drive the solution, only their languages are allowed.
func (l *loader) addBeside(t tree, drives func(name string) bool) error {
	if len(t) == 0 {
		return nil
	}
	files, err := l.addAll(t, l.programText)
	if err != nil {
		return err
	}
	var common []File
	var driven []string
	l.Include, l.Task.Drivers = map[string][]File{}, nil
	for _, f := range files {
		f.Executable = false // Windows keeps no modes
		language := languageOf(f.Path)
		if language == "" {
			common = append(common, f)
			continue
		}
		for _, name := range dialects(language) {
			if l.Include[name] = append(l.Include[name], f); !drives(f.Path) {
				continue
			}
			if driven = append(driven, name); isC(name) {
				continue
			}
			if other := l.Task.Drivers[name]; other != "" {
				return fmt.Errorf("both %s and %s would start a solution in %s: leave one as the grader", t[other].name, t[f.Path].name, name)
			}
			if l.Task.Drivers == nil {
				l.Task.Drivers = map[string]string{}
			}
			l.Task.Drivers[name] = f.Path
		}
	}
	if len(driven) > 0 {
		slices.Sort(driven)
		l.Languages = slices.Compact(driven)
	} else if len(common) > 0 {
		l.Include["default"] = nil
	}
	for name := range maps.Clone(l.Include) {
		l.Include[name] = append(l.Include[name], common...)
	}
	return nil
}

// dialects are the languages that take the same sources.
func dialects(language string) []string {
	if language == "python" {
		return []string{language, "pypy"}
	}
	return []string{language}
}

// isDriver goes by the names that Polygon's and CMS's users give to the program that calls a solution.
func isDriver(name string) bool {
	return slices.Contains([]string{"grader", "stub", "main"}, strings.ToLower(stem(name)))
}
