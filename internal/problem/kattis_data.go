package problem

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/brig-sandbox/brig/internal/compare"
)

// testSettings come from a group's testdata.yaml or test_group.yaml, or a test's own YAML file.
type testSettings struct {
	Args          words
	ValidatorArgs words `yaml:"output_validator_args"`
	LegacyFlags   words `yaml:"output_validator_flags"`
}

// packageTests adds the sample and secret tests. Other folders of data are for testing the validators.
func (l *loader) packageTests(m metadata, s Settings) error {
	data, judged, attached := l.tree.under("data"), tree{}, map[string]tree{}
	for name, e := range data {
		if test, file, ok := strings.Cut(name, ".files/"); ok {
			if attached[test] == nil {
				attached[test] = tree{}
			}
			attached[test][file] = e
		} else if strings.HasPrefix(name, "sample/") || strings.HasPrefix(name, "secret/") {
			judged[name] = e
		}
	}
	// Blanks at the end of a line stay: a package's inputs have been through its input validators.
	clean := unixText
	if s.Raw {
		clean = asIs
	}
	if err := l.addTests(judged, []string{".ans", ".out"}, clean); err != nil {
		return err
	}
	if len(l.Tests) == 0 {
		return errors.New("the package has no tests: they are .in files with .ans files beside them, in data/sample and data/secret")
	}
	rules, err := s.rules()
	if err != nil {
		return err
	}
	groups, room := map[string]testSettings{}, maxManifestBytes
	for i := range l.Tests {
		test := &l.Tests[i]
		own, err := l.groupSettings(data, path.Dir(test.Name), groups)
		if err == nil {
			own, err = l.override(own, data[test.Name+".yaml"])
		}
		if err == nil {
			test.Files, err = l.addAll(attached[test.Name], asIs)
		}
		if err != nil {
			return err
		}
		test.Args, test.Compare = own.Args, rules
		flags := slices.Concat(m.Flags, own.ValidatorArgs)
		// Each test repeats what it inherits, so a little YAML could make a vast manifest.
		if room -= len(strings.Join(slices.Concat(flags, own.Args), "\",\"")); room < 0 {
			return tooLarge("the list of the tests' arguments", maxManifestBytes)
		}
		if l.Interactor != nil || len(l.Checkers) > 0 {
			test.CheckerArgs = flags
		} else if rules == nil {
			byFlags, err := compare.FromFlags(flags)
			if test.Compare = &byFlags; err != nil {
				return fmt.Errorf("test %s: %w", test.Name, err)
			}
		}
	}
	return nil
}

// groupSettings returns what a directory's tests inherit.
func (l *loader) groupSettings(data tree, dir string, known map[string]testSettings) (s testSettings, err error) {
	if s, ok := known[dir]; ok {
		return s, nil
	}
	if dir != "." {
		s, err = l.groupSettings(data, path.Dir(dir), known)
	}
	for _, name := range []string{"testdata.yaml", "test_group.yaml"} {
		if err == nil {
			s, err = l.override(s, data[path.Join(dir, name)])
		}
	}
	known[dir] = s
	return s, err
}

func (l *loader) override(s testSettings, file entry) (testSettings, error) {
	s.LegacyFlags = nil
	err := l.readYAML(file, &s)
	if s.LegacyFlags != nil {
		s.ValidatorArgs = s.LegacyFlags
	}
	return s, err
}

// replacer returns what puts a package's constants in place of {{name}} and {{name.variant}}.
func replacer(constants map[string]yaml.Node) (cleaner, error) {
	values := map[string]string{}
	for name, node := range constants {
		variants := map[string]string{"value": node.Value}
		if node.Kind != yaml.ScalarNode {
			if err := node.Decode(&variants); err != nil {
				return nil, fmt.Errorf("problem.yaml: constant %.40q is neither a value nor a map of them", name)
			}
		}
		if values[name] = variants["value"]; len(values) > maxEntries {
			return nil, errors.New("problem.yaml has too many constants")
		}
		for variant, value := range variants {
			values[name+"."+variant] = value
		}
	}
	return func(text []byte) ([]byte, error) {
		var out []byte
		for len(values) > 0 {
			before, after, found := bytes.Cut(text, []byte("}}"))
			if !found {
				break
			}
			piece := text[:len(before)+2]
			if start := bytes.LastIndex(before, []byte("{{")); start >= 0 {
				if value, ok := values[string(before[start+2:])]; ok {
					out, piece = append(out, before[:start]...), []byte(value)
				}
			}
			if out, text = append(out, piece...), after; len(out) > maxManifestBytes {
				return nil, tooLarge("a file with its constants", maxManifestBytes)
			}
		}
		return append(out, text...), nil
	}, nil
}
