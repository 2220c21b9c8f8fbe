package judge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/grading/problem"
)

// defaultGrader is that of the legacy ICPC format.
func defaultGrader(flags []string, marks []mark) mark {
	mode := problem.GraderModeOf(flags)
	if mode.IgnoreSample && len(marks) > 0 {
		marks = marks[len(marks)-1:]
	}
	has := func(v Verdict) bool { return slices.ContainsFunc(marks, func(m mark) bool { return m.verdict == v }) }
	scores := make([]float64, len(marks))
	for i, m := range marks {
		scores[i] = m.score
	}
	whole := mark{verdict: firstFailure(marks), score: problem.Combine(mode.Score, scores)}
	worst := []Verdict{RuntimeError, MemoryLimit, TimeLimit, OutputLimit, WrongAnswer}
	if mode.Verdict == "always_accept" || mode.AcceptIfAny && has(Accepted) {
		whole.verdict = Accepted
	} else if i := slices.IndexFunc(worst, has); i >= 0 && mode.Verdict != "first_error" {
		whole.verdict = worst[i]
	}
	return whole
}

// graderCodes are the four verdicts that a grader knows.
var graderCodes = map[Verdict]string{
	Accepted: "AC", PartlyCorrect: "AC", WrongAnswer: "WA", OutputLimit: "WA", Skipped: "WA", TimeLimit: "TLE", RuntimeError: "RTE", MemoryLimit: "RTE",
}

// askGrader runs the package's own grader, which sees nothing of the solution but its marks.
func (j *judgement) askGrader(ctx context.Context, g *problem.Group, marks []mark) (mark, error) {
	var lines strings.Builder
	for _, m := range marks {
		fmt.Fprintf(&lines, "%s %s\n", graderCodes[m.verdict], strconv.FormatFloat(m.score, 'f', -1, 64))
	}
	req := withArgs(j.grader.req, g.Flags...)
	req.Stdin = lines.String()
	_, done, err := j.share.Turn(ctx, int64(lines.Len()))
	if err != nil {
		return mark{}, err
	}
	defer done()
	res, err := j.timed(ctx, j.run, req)
	if errors.Is(err, brig.ErrAtCapacity) {
		return mark{}, err
	} else if err != nil {
		return mark{}, judgeErrorf("%s cannot be run: %v", j.grader.title, err)
	} else if res.Status != brig.OK {
		return mark{}, judgeErrorf("%s %s on group %s\n%s", j.grader.title, ending(res, req.Limits), g.Name, excerpt(res.Stderr))
	}
	if words := strings.Fields(res.Stdout); len(words) == 2 {
		verdict := map[string]Verdict{"AC": Accepted, "WA": WrongAnswer, "TLE": TimeLimit, "RTE": RuntimeError}[words[0]]
		if score, ok := number(words[1]); ok && verdict != "" {
			return mark{verdict: verdict, score: *score}, nil
		}
	}
	return mark{}, judgeErrorf("%s printed %.80q on group %s, and should print a verdict and a score, such as AC 10", j.grader.title, res.Stdout, g.Name)
}
