package problem

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/grading/compare"
)

// testSettings come from a group's testdata.yaml or test_group.yaml, or a test's own YAML file.
type testSettings struct {
	Args          words
	ValidatorArgs words `yaml:"output_validator_args"`
	LegacyFlags   words `yaml:"output_validator_flags"`
	FullFeedback  *bool `yaml:"full_feedback"`
	Hint          string
	Grading       string
	GraderFlags   words                `yaml:"grader_flags"`
	Other         map[string]yaml.Node `yaml:",inline"`
}

// unjudgedKeys are read with the groups, or are for the jury's tools and for people.
const unjudgedKeys = "description input_validator_args input_validator_flags input_visualizer_args output_visualizer_args static_validator_args " +
	"static_validation_score answer_validator_args max_score score_aggregation require_pass scoring on_reject accept_score reject_score range"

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
	answers, err := l.addTests(judged, lexically, clean)
	if err != nil {
		return err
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
		if !m.is("scoring") && own.regrades() {
			return fault.New(brig.ErrUnsupported, "test %s: its testdata.yaml has a grader change the verdict, which only a problem of type scoring may", test.Name)
		}
		test.Args, test.Compare, test.Hint = own.Args, rules, own.Hint
		if test.FullFeedback = !m.legacy() && strings.HasPrefix(test.Name, "sample/"); own.FullFeedback != nil {
			test.FullFeedback = *own.FullFeedback
		}
		if hint, ok := data[test.Name+".hint"]; ok && test.Hint == "" {
			text, err := l.settingsText(hint)
			if test.Hint = strings.TrimSpace(string(text)); err != nil {
				return err
			}
		}
		flags := slices.Concat(m.Flags, own.ValidatorArgs)
		// Each test repeats what it inherits, so a little YAML could make a vast manifest.
		if room -= len(test.Hint) + len(strings.Join(slices.Concat(flags, own.Args), "\",\"")); room < 0 {
			return tooLarge("the list of the tests' arguments", maxManifestBytes)
		}
		if l.Interactor != nil || len(l.Checkers) > 0 {
			test.CheckerArgs = flags
		} else if rules == nil {
			byFlags, err := compare.FromFlags(flags)
			if test.Compare = &byFlags; err != nil {
				return fmt.Errorf("test %s: %w", test.Name, err)
			}
			if byFlags.Unit == compare.Spaced && !s.Raw {
				if test.Compare.OpenEnd, err = lacksLastNewline(answers[i]); err != nil {
					return err
				}
			}
		}
	}
	if err := l.staticTests(); err != nil {
		return err
	}
	if err := l.refuseStrays(s, l.unjudgedInPackage); err != nil || len(l.Tests) > 0 {
		return err
	}
	return errors.New("the package has no tests: they are .in files with .ans files beside them, in data/sample and data/secret")
}

// regrades reports whether a group's verdict is other than that of a test that fails.
func (s testSettings) regrades() bool {
	return s.Grading == "custom" || slices.ContainsFunc(s.GraderFlags, func(flag string) bool {
		return flag == "always_accept" || flag == "accept_if_any_accepted" || flag == "ignore_sample"
	})
}

// lacksLastNewline reports whether cleaning a file has to end its last line.
func lacksLastNewline(e entry) (bool, error) {
	data, err := e.read(maxFileBytes)
	data = bytes.TrimSuffix(data, []byte{0}) // of UTF-16
	return len(data) > 0 && !bytes.ContainsAny(data[len(data)-1:], "\r\n"), err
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
	inherited := s.FullFeedback // the decoder would write through it
	s.LegacyFlags, s.FullFeedback, s.Other = nil, nil, nil
	err := l.readYAML(file, &s)
	s.FullFeedback = cmp.Or(s.FullFeedback, inherited)
	if unknown := unknownKeys(s.Other, unjudgedKeys); len(unknown) > 0 {
		return s, fmt.Errorf("%s: unknown key %.40q: the package format lists the keys", file.name, unknown[0])
	}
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
