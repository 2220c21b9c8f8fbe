package problem

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Scoring says how a problem's tests add up to a score.
type Scoring struct {
	// Root's score is the submission's. A test that is in no group is run, and counts only towards the verdict.
	Root Group `json:"root"`
	// Grader is the program that CustomGrader runs.
	Grader *Program `json:"grader,omitempty"`
	// PointsOutOf, if set, makes the points of a testlib checker a share of the test's: 100 for per cent, and 1 for a
	// fraction. Otherwise they are the test's score as they stand.
	PointsOutOf float64 `json:"points_out_of,omitempty"`
	// Minimise is set where a lower score is a better one.
	Minimise bool `json:"minimise,omitempty"`
}

// A Group is tests and further groups, its members, that are scored together.
type Group struct {
	// Name is unique in the problem. Only the root's may be empty.
	Name string `json:"name"`
	// Tests are indexes in the manifest's. A test may be in several groups, and is run once.
	Tests  []int   `json:"tests,omitempty"`
	Groups []Group `json:"groups,omitempty"`
	// Requires names groups that end before this one begins. Unless each passes, this one is not run, and scores 0.
	Requires  []string    `json:"requires,omitempty"`
	Aggregate Aggregation `json:"aggregate"`
	// Points is what the group is worth under Min, Mul, Threshold and PassFail.
	Points    float64 `json:"points,omitempty"`
	Threshold float64 `json:"threshold,omitempty"`
	// Least and Most, if set, bound the score: one outside them is a judge error. Without Most, the most that the
	// group can score follows from its members.
	Least *float64 `json:"least,omitempty"`
	Most  *float64 `json:"most,omitempty"`
	// Flags are a grader's arguments.
	Flags []string `json:"flags,omitempty"`
	// Break leaves out the members after the first that fails. Members go in the order of their first tests.
	Break bool `json:"break,omitempty"`
}

// An Aggregation makes a group's score from its members'. A member's share is the part of its points that it
// earned: for a test, 1 or 0 unless a checker gives another number.
type Aggregation string

// The aggregations.
const (
	Total     Aggregation = "sum"       // the total of the scores
	Lowest    Aggregation = "lowest"    // the least of the scores
	Min       Aggregation = "min"       // Points times the least share
	Mul       Aggregation = "mul"       // Points times the product of the shares
	Threshold Aggregation = "threshold" // Points if every share is above 0 and at most Threshold
	PassFail  Aggregation = "pass-fail" // Points if every member passes
	// The graders of the legacy ICPC format give the group's verdict as well as its score.
	DefaultGrader Aggregation = "default-grader"
	CustomGrader  Aggregation = "custom-grader"
)

// Worth is what a test adds to a score.
type Worth struct {
	// Points is the score of a test that is accepted, unless a checker gives it a share of them or a score of its
	// own. Under Min, Mul, Threshold and PassFail only the share counts, and Points may be 0.
	Points float64 `json:"points,omitempty"`
	// Open lets a checker's score exceed Points, and Unbounded also requires the checker to give one.
	Open      bool `json:"open,omitempty"`
	Unbounded bool `json:"unbounded,omitempty"`
	// Rejected is the score of a test that fails.
	Rejected float64 `json:"rejected,omitempty"`
}

// All yields the group and those inside it, each before its own.
func (g *Group) All(yield func(*Group) bool) { g.walk(yield) }

func (g *Group) walk(yield func(*Group) bool) (more bool) {
	more = yield(g)
	for i := 0; more && i < len(g.Groups); i++ {
		more = g.Groups[i].walk(yield)
	}
	return more
}

// First is the least index of a test in the group or beneath it.
func (g *Group) First() int {
	first := math.MaxInt
	for inner := range g.All {
		for _, i := range inner.Tests {
			first = min(first, i)
		}
	}
	return first
}

// HasGrader reports whether a grader gives the group's verdict.
func (g *Group) HasGrader() bool { return g.Aggregate == DefaultGrader || g.Aggregate == CustomGrader }

// Max is the group's full score, which may be infinite. Only Open tests can take a score past it.
func (g *Group) Max(tests []Test) float64 {
	var each []float64
	for _, i := range g.Tests {
		if w := tests[i].Worth; w.Unbounded || w.Open && g.HasGrader() {
			each = append(each, math.Inf(1))
		} else {
			each = append(each, max(w.Points, w.Rejected))
		}
	}
	for i := range g.Groups {
		each = append(each, g.Groups[i].Max(tests))
	}
	most := g.Points
	switch g.Aggregate {
	case Total:
		most = Combine("sum", each)
	case Lowest:
		most = Combine("min", each)
	case CustomGrader:
		most = math.Inf(1)
	case DefaultGrader:
		mode := GraderModeOf(g.Flags)
		if mode.IgnoreSample {
			each = each[len(each)-1:]
		}
		most = Combine(mode.Score, each)
	}
	if g.Most != nil {
		return min(most, *g.Most)
	}
	return most
}

// Combine takes the sum, avg, min or max of one score or more.
func Combine(how string, scores []float64) (total float64) {
	switch how {
	case "min":
		return slices.Min(scores)
	case "max":
		return slices.Max(scores)
	}
	for _, score := range scores {
		total += score
	}
	if how == "avg" {
		total /= float64(len(scores))
	}
	return total
}

// A GraderMode is what the flags of the default grader say.
type GraderMode struct {
	Verdict, Score            string
	IgnoreSample, AcceptIfAny bool
	unknown                   string
}

// GraderModeOf lets the last of conflicting flags hold.
func GraderModeOf(flags []string) (mode GraderMode) {
	for _, flag := range flags {
		switch flag {
		case "worst_error", "no_errors", "first_error", "always_accept":
			mode.Verdict = flag
		case "sum", "avg", "min", "max":
			mode.Score = flag
		case "ignore_sample":
			mode.IgnoreSample = true
		case "accept_if_any_accepted":
			mode.AcceptIfAny = true
		default:
			mode.unknown = flag
		}
	}
	return mode
}

// Thresholds gives the name of each test that is in a Threshold group the loosest of its thresholds.
func (s *Scoring) Thresholds(tests []Test) map[string]float64 {
	loosest := map[string]float64{}
	for g := range s.Root.All {
		for _, i := range g.Tests {
			if g.Aggregate == Threshold {
				loosest[tests[i].Name] = max(loosest[tests[i].Name], g.Threshold)
			}
		}
	}
	return loosest
}

const (
	maxGroups = 10_000
	maxPoints = 1e18
)

func sane(numbers ...float64) bool {
	return !slices.ContainsFunc(numbers, func(n float64) bool { return !(math.Abs(n) <= maxPoints) })
}

func (s *Scoring) validate(tests []Test) error {
	for _, t := range tests {
		if !sane(t.Worth.Points, t.Worth.Rejected) {
			return fmt.Errorf("the points of test %s are absurd", t.Name)
		}
	}
	if !sane(s.PointsOutOf) || s.PointsOutOf < 0 {
		return errors.New("what a checker's points are out of is negative or absurd")
	}
	ended, room := map[string]bool{}, 10*maxEntries
	var visit func(g *Group, depth int) error
	visit = func(g *Group, depth int) error {
		room -= len(g.Tests) + len(g.Requires)
		_, twice := ended[g.Name]
		ended[g.Name] = false
		unmet := slices.IndexFunc(g.Requires, func(name string) bool { return !ended[name] })
		switch known := []Aggregation{Total, Lowest, Min, Mul, Threshold, PassFail, DefaultGrader, CustomGrader}; {
		case room < 0 || len(ended) > maxGroups || depth > maxDepth+2:
			return fmt.Errorf("a problem has at most %d groups, %d deep, and a test in 10 on average", maxGroups, maxDepth)
		case twice || g.Name == "" && depth > 0:
			return fmt.Errorf("each group needs a name of its own, and %.80q is not one", g.Name)
		case len(g.Tests)+len(g.Groups) == 0:
			return fmt.Errorf("group %.80q has no tests", g.Name)
		case slices.ContainsFunc(g.Tests, func(i int) bool { return i < 0 || i >= len(tests) }):
			return fmt.Errorf("group %.80q has a test that the problem lacks", g.Name)
		case len(slices.Compact(slices.Sorted(slices.Values(g.Tests)))) < len(g.Tests):
			return fmt.Errorf("group %.80q has a test twice", g.Name)
		case unmet >= 0:
			return fmt.Errorf("group %.80q requires %.80q, which is not a group before it", g.Name, g.Requires[unmet])
		case !slices.Contains(known, g.Aggregate):
			return fmt.Errorf("group %.80q has the unknown aggregation %.40q", g.Name, g.Aggregate)
		case g.Aggregate == CustomGrader && s.Grader == nil:
			return fmt.Errorf("group %.80q needs a grader, and the problem has none", g.Name)
		case !sane(g.Points, g.Threshold) || g.Points < 0:
			return fmt.Errorf("the points of group %.80q are negative or absurd", g.Name)
		}
		for i := range g.Groups {
			if err := visit(&g.Groups[i], depth+1); err != nil {
				return err
			}
		}
		ended[g.Name] = true
		return nil
	}
	return visit(&s.Root, 0)
}
