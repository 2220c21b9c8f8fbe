package problem

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// An expectation is what submissions.yaml says of some submissions, on all tests or on some.
type expectation struct {
	Permitted, Required  words
	Use                  string `yaml:"use_for_time_limit"`
	Language, Entrypoint string
	Score, Message       yaml.Node
	// Rest holds the keys that are for people, and the patterns of tests.
	Rest map[string]yaml.Node `yaml:",inline"`
}

// usualExpectations are those of the format's own folders.
var usualExpectations = map[string]expectation{
	"accepted":            {Permitted: words{"AC"}},
	"rejected":            {Required: words{"RTE", "TLE", "WA"}},
	"brute_force":         {Permitted: words{"AC", "RTE", "TLE"}, Required: words{"RTE", "TLE"}},
	"wrong_answer":        {Permitted: words{"AC", "WA"}, Required: words{"WA"}},
	"run_time_error":      {Permitted: words{"AC", "RTE"}, Required: words{"RTE"}},
	"time_limit_exceeded": {Permitted: words{"AC", "TLE"}, Required: words{"TLE"}},
}

// A rule is an expectation, with the submissions and the tests that it covers.
type rule struct {
	expectation
	submissions *regexp.Regexp
	tests       []int
	// part is the pattern of its tests, if it does not cover all.
	part string
}

func (e expectation) inferred() bool { return e.Use == "" || e.Use == "true" }

func (e expectation) boundsBelow() bool {
	return e.Use == "lower" || e.inferred() && e.Permitted != nil && !slices.Contains(e.Permitted, "TLE")
}

func (e expectation) boundsAbove() bool {
	return e.Use == "upper" || e.inferred() && slices.Equal(e.Required, words{"TLE"})
}

// jury adds the submissions that a time limit is derived from.
func (l *loader) jury(m metadata, timing *Timing) (err error) {
	all := l.tree.under("submissions")
	var rules []rule
	if !m.legacy() {
		if rules, err = l.rules(all["submissions.yaml"]); err != nil {
			return err
		}
	}
	folders := all.children()
	for _, folder := range slices.SortedFunc(maps.Keys(folders), naturally) {
		if _, isFile := all[folder]; isFile {
			continue
		}
		programs := folders[folder].children()
		for _, name := range slices.SortedFunc(maps.Keys(programs), naturally) {
			e, stated, err := l.example(folder+"/"+name, rules)
			if err != nil {
				return err
			}
			if len(e.Lower)+len(e.Upper) == 0 && (!m.legacy() || folder != "accepted") {
				continue
			}
			p := recogniseAs(e.Name, programs[name], stated.Language, stated.Entrypoint)
			if p == nil {
				continue // juries also write in languages that brig lacks
			}
			if err := l.addProgram(p, programs[name]); err != nil {
				return err
			}
			if e.Program = *p; m.legacy() {
				timing.Accepted = append(timing.Accepted, *p)
			} else {
				timing.Examples = append(timing.Examples, e)
			}
			if m.legacy() || len(e.Lower) > 0 {
				l.Timing = timing
			}
		}
	}
	return nil
}

// example gathers what the rules say of one submission.
func (l *loader) example(name string, rules []rule) (e Example, stated expectation, _ error) {
	e.Name = "submissions/" + name
	optedOut := false
	for _, r := range rules {
		if err := l.spend(len(name) * len(r.submissions.String())); err != nil {
			return e, stated, err
		}
		if !r.submissions.MatchString(name) {
			continue
		}
		if err := l.spend(len(r.tests) * yamlCost); err != nil {
			return e, stated, err
		}
		stated.Language, stated.Entrypoint = cmp.Or(r.Language, stated.Language), cmp.Or(r.Entrypoint, stated.Entrypoint)
		everywhere := len(r.tests) == len(l.Tests)
		optedOut = optedOut || everywhere && r.Use == "false"
		e.Right = e.Right || everywhere && slices.Equal(r.Permitted, words{"AC"})
		if r.boundsBelow() {
			e.Lower = append(e.Lower, r.tests...)
		}
		if r.boundsAbove() && len(r.tests) > 0 {
			e.Upper = append(e.Upper, r.tests)
		}
	}
	slices.Sort(e.Lower)
	e.Lower = slices.Compact(e.Lower)
	if e.Right = e.Right && len(e.Lower) > 0; optedOut && len(e.Lower)+len(e.Upper) > 0 {
		l.Notes = append(l.Notes, e.Name+" still bears on the time limit: use_for_time_limit must be false under each pattern that matches it, its folder's included")
	}
	return e, stated, nil
}

// rules reads submissions.yaml. A key that is the name of one of the format's folders changes that folder's
// usual expectation; any other adds one.
func (l *loader) rules(file entry) (rules []rule, _ error) {
	var stated map[string]yaml.Node
	if err := l.readYAML(file, &stated); err != nil {
		return nil, err
	}
	patterns := slices.Concat(slices.Collect(maps.Keys(stated)), slices.Collect(maps.Keys(usualExpectations)))
	slices.Sort(patterns)
	for _, pattern := range slices.Compact(patterns) {
		more, err := l.rulesUnder(pattern, stated[pattern])
		if err != nil {
			return nil, fmt.Errorf("%s: under %.80q: %w", file.name, pattern, err)
		}
		rules = append(rules, more...)
	}
	return rules, nil
}

func (l *loader) rulesUnder(pattern string, node yaml.Node) ([]rule, error) {
	submissions, err := glob(pattern)
	if err != nil {
		return nil, err
	}
	whole := rule{expectation: usualExpectations[pattern], submissions: submissions}
	parts, err := whole.decode(node)
	if err != nil {
		return nil, err
	}
	if whole.tests, err = l.testsLike("*"); err != nil {
		return nil, err
	}
	rules := []rule{whole}
	for _, key := range parts {
		part := rule{submissions: submissions, part: key}
		if !strings.HasPrefix(key, "sample") && !strings.HasPrefix(key, "secret") && !strings.ContainsAny(key, "*{") {
			return nil, fmt.Errorf("unknown key %.40q", key)
		}
		if unknown, err := part.decode(whole.Rest[key]); err != nil {
			return nil, err
		} else if len(unknown) > 0 {
			return nil, fmt.Errorf("unknown key %.40q", unknown[0])
		}
		if part.tests, err = l.testsLike(key); err != nil {
			return nil, err
		}
		rules = append(rules, part)
	}
	return rules, nil
}

// decode returns the keys that are not the format's own.
func (e *expectation) decode(node yaml.Node) (others []string, _ error) {
	if !node.IsZero() {
		if err := node.Decode(e); err != nil {
			return nil, fmt.Errorf("line %d: a value is of the wrong kind", node.Line)
		}
	}
	if e.Use = strings.ToLower(e.Use); !slices.Contains([]string{"", "true", "false", "lower", "upper"}, e.Use) {
		return nil, fmt.Errorf("use_for_time_limit is %.40q: use true, false, lower or upper", e.Use)
	}
	for _, verdict := range slices.Concat(e.Permitted, e.Required) {
		if !slices.Contains([]string{"AC", "WA", "TLE", "RTE"}, verdict) {
			return nil, fmt.Errorf("unknown verdict %.40q: use AC, WA, TLE or RTE", verdict)
		}
	}
	return unknownKeys(e.Rest, "authors model_solution"), nil
}

func (l *loader) testsLike(pattern string) (tests []int, _ error) {
	like, err := glob(pattern)
	for i := 0; i < len(l.Tests) && err == nil; i++ {
		name := l.Tests[i].Name
		if err = l.spend(len(name) * (len(pattern) + yamlCost)); err == nil && like.MatchString(name) {
			tests = append(tests, i)
		}
	}
	return tests, err
}

// glob compiles one of the format's patterns, which matches a path or a folder above it.
func glob(pattern string) (*regexp.Regexp, error) {
	var expr strings.Builder
	depth := 0
	for _, r := range strings.TrimSuffix(pattern, "/") {
		switch {
		case r == '*':
			expr.WriteString("[^/]*")
		case r == '{':
			depth++
			expr.WriteString("(?:")
		case r == '}' && depth > 0:
			depth--
			expr.WriteString(")")
		case r == ',' && depth > 0:
			expr.WriteString("|")
		case r != ' ': // no name holds one
			expr.WriteString(regexp.QuoteMeta(string(r)))
		}
	}
	like, err := regexp.Compile("^" + expr.String() + "(?:/|$)")
	if err != nil || strings.Contains(pattern, "**") || strings.Contains(pattern, "[") {
		return nil, fmt.Errorf("%.80q is not a pattern: the format has only * and {a,b}", pattern)
	}
	return like, nil
}
