package problem

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
)

// A statedGroup is a [[group]] of judge.toml. Groups are often numbered, and tests too.
type statedGroup struct {
	Name            label
	Tests, Requires []label
	Points          *float64
	Score           string
	Threshold       float64
}

// A label is a string or a number, as it is written.
type label struct{ text string }

func (n *label) UnmarshalText(text []byte) error {
	n.text = string(text)
	return nil
}

var aggregations = map[string]Aggregation{"": Min, "min": Min, "all": PassFail, "sum": Total, "product": Mul, "threshold": Threshold}

func isAmount(n float64) bool { return n >= 0 && !math.IsInf(n, 0) }

// statedScoring gives the problem the scoring of judge.toml, if that has any.
func (l *loader) statedScoring() error {
	f := &l.stated
	if f.Points != nil || f.Weights != nil || f.Group != nil {
		weights, err := l.statedWeights()
		if err != nil {
			return err
		}
		for i := range l.Tests {
			l.Tests[i].Worth = Worth{}
		}
		l.Scoring = &Scoring{Root: Group{Aggregate: Total}}
		switch {
		case f.Points != nil && f.Group != nil:
			return f.errorf(near("points"), "the groups' points make the total: remove this")
		case f.Group != nil:
			err = l.statedGroups(weights)
		default:
			l.Scoring.Root.Tests = l.everyTest()
			if why := l.share(f.Points, l.Scoring.Root.Tests, weights, map[int]bool{}); why != nil {
				err = f.errorf(near("points"), "%v", why)
			}
		}
		if err != nil {
			return err
		}
	}
	if f.CheckerPoints == 0 {
		return nil
	}
	if l.Scoring == nil || !isAmount(f.CheckerPoints) {
		return f.errorf(near("checker_points"), "checker_points is a number above 0, for a problem that has points, weights or groups")
	}
	l.Scoring.PointsOutOf = f.CheckerPoints
	return nil
}

func (l *loader) everyTest() []int {
	all := make([]int, len(l.Tests))
	for i := range all {
		all[i] = i
	}
	return all
}

// statedWeights returns each test's. A test's own name counts before a pattern.
func (l *loader) statedWeights() ([]float64, error) {
	f := &l.stated
	weights, from := slices.Repeat([]float64{1}, len(l.Tests)), map[int]string{}
	for _, pattern := range slices.Sorted(maps.Keys(f.Weights)) {
		weight := f.Weights[pattern]
		tests, err := l.testsNamed(pattern)
		if err != nil {
			return nil, f.errorf(near("weights", pattern), "%v", err)
		}
		if !isAmount(weight) {
			return nil, f.errorf(near("weights", pattern), "a weight is a number, 0 or more")
		}
		for _, i := range tests {
			name := l.Tests[i].Name
			if _, own := f.Weights[name]; own && pattern != name {
				continue
			}
			if other, ok := from[i]; ok && weights[i] != weight {
				return nil, f.errorf(near("weights", pattern), "%q and %q give test %s different weights", other, pattern, name)
			}
			weights[i], from[i] = weight, pattern
		}
	}
	return weights, nil
}

// share divides points among tests by weight. Without points, the weights are the points.
func (l *loader) share(points *float64, tests []int, weights []float64, given map[int]bool) error {
	var total float64
	for _, i := range tests {
		total += weights[i]
	}
	if points != nil && (!isAmount(*points) || total == 0 && *points > 0) {
		return fmt.Errorf("%g points cannot be shared among tests whose weights add up to %g", *points, total)
	}
	for _, i := range tests {
		worth := weights[i]
		if points != nil && total > 0 {
			worth = *points * weights[i] / total
		}
		if given[i] && l.Tests[i].Worth.Points != worth {
			return fmt.Errorf("test %s is worth %g here and %g in an earlier sum: leave it in one", l.Tests[i].Name, worth, l.Tests[i].Worth.Points)
		}
		l.Tests[i].Worth.Points, given[i] = worth, true
	}
	return nil
}

func (l *loader) statedGroups(weights []float64) error {
	f, root := &l.stated, &l.Scoring.Root
	grouped, summed, earlier := map[int]bool{}, map[int]bool{}, map[string]bool{}
	for n, stated := range f.Group {
		g := Group{Name: cmp.Or(stated.Name.text, fmt.Sprint(n+1)), Aggregate: aggregations[strings.ToLower(stated.Score)], Threshold: stated.Threshold}
		fail := func(at, format string, args ...any) error {
			return f.errorf(append(slices.Repeat(near("[[group]]"), n+1), at), "group %.80s: %s", g.Name, fmt.Sprintf(format, args...))
		}
		patterns := stated.Tests
		if patterns == nil {
			patterns = []label{{g.Name}}
		}
		for _, pattern := range patterns {
			tests, err := l.testsNamed(pattern.text)
			if err != nil {
				return fail(pattern.text, "%v", err)
			}
			g.Tests = append(g.Tests, tests...)
			slices.Sort(g.Tests)
			g.Tests = slices.Compact(g.Tests)
		}
		for _, other := range stated.Requires {
			if g.Requires = append(g.Requires, other.text); !earlier[other.text] {
				return fail("requires", "it requires %.80q, and no group above it has that name", other.text)
			}
		}
		switch {
		case earlier[g.Name]:
			return fail("name", "another group has that name")
		case len(g.Tests) == 0:
			return fail("tests", "it has no tests")
		case g.Aggregate == "":
			return fail("score", "unknown score %.40q: use min, all, sum, product or threshold", stated.Score)
		case (g.Aggregate == Threshold) != (g.Threshold != 0):
			return fail("threshold", `score = "threshold" and a threshold above 0 go together`)
		case g.Aggregate == Total:
			if err := l.share(stated.Points, g.Tests, weights, summed); err != nil {
				return fail("points", "%v", err)
			}
		case stated.Points == nil || !isAmount(*stated.Points):
			return fail("", "give it points, 0 or more")
		default:
			g.Points = *stated.Points
		}
		for _, i := range g.Tests {
			grouped[i] = true
		}
		root.Groups, earlier[g.Name] = append(root.Groups, g), true
	}
	var loose []string
	for i, t := range l.Tests {
		if !grouped[i] {
			loose = append(loose, t.Name)
		} else if weights[i] != 1 && !summed[i] {
			return f.errorf(near("weights"), `test %s has a weight, which counts only in a group with score = "sum"`, t.Name)
		}
	}
	if len(loose) > 0 {
		return f.errorf(near("[[group]]"), "no group has test %s: a group may have points = 0", some(loose))
	}
	return nil
}

// testsNamed finds tests by a name, a folder, a pattern with * and ?, or a range such as 3..7.
func (l *loader) testsNamed(pattern string) (tests []int, _ error) {
	if err := l.spend(len(l.Tests) * (len(pattern) + yamlCost) * maxDepth); err != nil {
		return nil, err
	}
	index := func(name string) int {
		i := slices.IndexFunc(l.Tests, func(t Test) bool { return t.Name == name })
		if i < 0 && leadingDigits(name) == len(name) { // TOML has no way to write 01 as a number
			i = slices.IndexFunc(l.Tests, func(t Test) bool { return strings.TrimLeft(t.Name, "0") == strings.TrimLeft(name, "0") })
		}
		return i
	}
	if first, last, ok := strings.Cut(pattern, ".."); ok && index(first) >= 0 && index(first) <= index(last) {
		return l.everyTest()[index(first) : index(last)+1], nil
	}
	for i, t := range l.Tests {
		for name := t.Name; name != "." && name != "/"; name = path.Dir(name) {
			if like, _ := path.Match(slashed(pattern), name); like || name == pattern {
				tests = append(tests, i)
				break
			}
		}
	}
	if i := index(pattern); len(tests) == 0 && i >= 0 && pattern != "" {
		tests = []int{i}
	}
	if len(tests) == 0 {
		var names []string
		for _, t := range l.Tests {
			names = append(names, t.Name)
		}
		return nil, fmt.Errorf("no test is named %.80q: the tests are %s", pattern, some(names))
	}
	return tests, nil
}
