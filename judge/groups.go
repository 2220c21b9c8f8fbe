package judge

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/brig-sandbox/brig/internal/grading/problem"
)

// errStopped says that a judge error or FailFast has ended the judging, and that the result says so.
var errStopped = errors.New("judging has stopped")

// A tally is a scoring problem's tests and groups, as far as they have been judged.
type tally struct {
	*judgement
	tests  map[int]marked
	groups map[string]mark
}

// runGroups judges a scoring problem. What is run follows from the marks so far, and so not from the number of jobs.
func (j *judgement) runGroups(ctx context.Context) error {
	t := &tally{j, map[int]marked{}, map[string]mark{}}
	root := &j.problem.Scoring.Root
	loose := make([]int, len(j.problem.Tests))
	for i := range loose {
		loose[i] = i
	}
	grouped := map[int]bool{}
	for g := range root.All {
		for _, i := range g.Tests {
			grouped[i] = true
		}
	}
	_, err := t.run(ctx, slices.DeleteFunc(loose, func(i int) bool { return grouped[i] }), false)
	var whole mark
	if err == nil {
		whole, err = t.group(ctx, root)
	}
	res := j.result
	res.Tests, res.Verdict = res.Tests[:0], Accepted
	for _, i := range slices.Sorted(maps.Keys(t.tests)) {
		test := t.tests[i].Test
		if res.Tests = append(res.Tests, test); res.Verdict == Accepted || test.Verdict == JudgeError {
			res.Verdict = test.Verdict
		}
	}
	if errors.Is(err, errStopped) {
		return nil
	} else if err != nil {
		return err
	}
	for g := range root.All {
		if m := t.groups[g.Name]; g.Name != "" {
			res.Groups = append(res.Groups, Group{g.Name, cmp.Or(m.verdict, Skipped), tidy(m.score), bound(g.Max(j.problem.Tests), m.score)})
		}
	}
	if res.MaxScore != nil {
		res.MaxScore = bound(*res.MaxScore, whole.score)
	}
	if res.Score = new(tidy(whole.score)); root.HasGrader() {
		j.takeGradersVerdict(whole)
	}
	return nil
}

// takeGradersVerdict follows the legacy format, in which a grader may accept what fails some tests.
func (j *judgement) takeGradersVerdict(whole mark) {
	switch res := j.result; {
	case whole.verdict != Accepted:
		if res.Verdict, *res.Score = whole.verdict, 0; j.problem.Scoring.Minimise {
			res.Score = nil
		}
	case res.MaxScore == nil || !exceeds(*res.MaxScore, whole.score):
		res.Verdict = Accepted
	case whole.score > 0 || res.Verdict == Accepted:
		res.Verdict = PartlyCorrect
	}
}

// run returns the marks of some tests, and runs those that have none yet. With untilFailure, a failure is the last.
func (t *tally) run(ctx context.Context, indexes []int, untilFailure bool) (marks []mark, _ error) {
	var pending []int
	var tests []problem.Test
	for _, i := range indexes {
		if known, ok := t.tests[i]; !ok {
			pending, tests = append(pending, i), append(tests, t.problem.Tests[i])
		} else if untilFailure && known.Verdict != Accepted {
			break
		}
	}
	more := true
	err := t.eachTest(ctx, tests, t.solution, t.runSolution, func(test marked) bool {
		t.tests[pending[0]], pending = test, pending[1:]
		more = t.record(test.Test)
		return more && (!untilFailure || test.Verdict == Accepted)
	})
	if err == nil && !more {
		err = errStopped
	}
	for _, i := range indexes {
		if marks = append(marks, t.tests[i].mark); untilFailure && t.tests[i].Verdict != Accepted {
			break
		}
	}
	return marks, err
}

func (t *tally) group(ctx context.Context, g *problem.Group) (whole mark, err error) {
	if slices.ContainsFunc(g.Requires, func(name string) bool { return t.groups[name].verdict != Accepted }) {
		return mark{verdict: Skipped}, nil
	}
	marks, err := t.members(ctx, g)
	if err != nil {
		return whole, err
	}
	most := g.Max(t.problem.Tests)
	if g.Aggregate == problem.CustomGrader {
		whole, err = t.askGrader(ctx, g, marks)
	} else {
		whole = aggregate(g, marks)
	}
	if whole.share = whole.score / most; most == 0 || math.IsInf(most, 0) {
		if whole.share = 0; whole.verdict == Accepted {
			whole.share = 1
		}
	}
	counts := whole.verdict == Accepted || !g.HasGrader()
	outside := g.Most != nil && exceeds(whole.score, *g.Most) || g.Least != nil && exceeds(*g.Least, whole.score)
	if err == nil && (counts && outside || math.IsInf(whole.score, 0) || math.IsNaN(whole.score)) {
		err = judgeErrorf("group %q scores %g, which is outside the range that the problem gives it", g.Name, whole.score)
	}
	t.groups[g.Name] = whole
	return whole, err
}

// members judges a group's tests and groups, in the order of their first tests.
func (t *tally) members(ctx context.Context, g *problem.Group) (marks []mark, _ error) {
	tests := g.Tests
	for i := 0; len(tests) > 0 || i < len(g.Groups); {
		before := len(tests)
		if i < len(g.Groups) {
			first := g.Groups[i].First()
			if at := slices.IndexFunc(tests, func(test int) bool { return test > first }); at >= 0 {
				before = at
			}
		}
		if before > 0 {
			more, err := t.run(ctx, tests[:before], g.Break)
			if marks, tests = append(marks, more...), tests[before:]; err != nil {
				return nil, err
			}
		} else {
			inner, err := t.group(ctx, &g.Groups[i])
			if marks, i = append(marks, inner), i+1; err != nil {
				return nil, err
			}
		}
		if g.Break && marks[len(marks)-1].verdict != Accepted {
			break
		}
	}
	return marks, nil
}

func firstFailure(marks []mark) Verdict {
	verdict := Accepted
	for _, m := range marks {
		if verdict == Accepted || verdict == Skipped && m.verdict != Accepted {
			verdict = m.verdict
		}
	}
	return verdict
}

func aggregate(g *problem.Group, marks []mark) mark {
	if g.Aggregate == problem.DefaultGrader {
		return defaultGrader(g.Flags, marks)
	}
	whole := mark{verdict: firstFailure(marks)}
	scores, least, product, within := make([]float64, len(marks)), math.Inf(1), 1.0, true
	for i, m := range marks {
		scores[i], least, product = m.score, min(least, m.share), product*m.share
		within = within && m.share > 0 && m.share <= g.Threshold
	}
	switch {
	case g.Aggregate == problem.Total:
		whole.score = problem.Combine("sum", scores)
	case g.Aggregate == problem.Lowest:
		whole.score = problem.Combine("min", scores)
	case g.Aggregate == problem.Min:
		whole.score = g.Points * least
	case g.Aggregate == problem.Mul:
		whole.score = g.Points * product
	case g.Aggregate == problem.Threshold && within, g.Aggregate == problem.PassFail && whole.verdict == Accepted:
		whole.score = g.Points
	case whole.verdict == Accepted: // by a looser threshold of another group's
		whole.verdict = WrongAnswer
	}
	return whole
}
