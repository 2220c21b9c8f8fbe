package judge

import (
	"fmt"
	"math"
	"strconv"

	"github.com/brig-sandbox/brig/internal/grading/problem"
)

// A mark is what a test or a group brings to the group that it is in.
type mark struct {
	verdict Verdict
	// share is the part of its points that score is.
	score, share float64
}

// A marked is a test with its mark.
type marked struct {
	Test
	mark mark
}

// scoredAs keeps an earlier validator's score, unless this one gave its own.
func (f finding) scoredAs(earlier finding) finding {
	if f.points == nil && f.share == nil {
		f.points, f.share, f.whole = earlier.points, earlier.share, earlier.whole
	}
	return f
}

// tidy removes the noise of binary fractions, so that three thirds of 100 points are 100.
func tidy(n float64) float64 {
	if n == math.Trunc(n) {
		return n + 0 // and not -0
	}
	n, _ = strconv.ParseFloat(strconv.FormatFloat(n, 'g', 12, 64), 64)
	return n
}

// exceeds allows for a checker that prints six digits.
func exceeds(n, most float64) bool { return n > most+1e-5*math.Abs(most)+1e-9 }

// bound returns a full score, unless there is none or a score has shown that it is no bound.
func bound(full, score float64) *float64 {
	if math.IsInf(full, 0) || exceeds(score, full) && score != 0 {
		return nil
	}
	return new(tidy(full))
}

// mark scores a test, and returns the finding with the verdict that the score calls for.
func (j *judgement) mark(t *marked, test *problem.Test, found finding) finding {
	worth := test.Worth
	threshold, measured := j.thresholds[test.Name]
	open := worth.Open || worth.Unbounded
	score, share := worth.Points, 1.0
	if found.points != nil {
		if score = *found.points; worth.Points != 0 {
			share = score / worth.Points
		}
	} else if found.share != nil {
		score, share = *found.share*worth.Points, *found.share
	}
	fault := func(format string, args ...any) {
		found = finding{verdict: JudgeError, message: fmt.Sprintf(format, args...) + "\n" + found.message}
	}
	switch {
	case found.verdict != Accepted:
	case worth.Unbounded && (found.points == nil || score < 0):
		fault("the test has no most points, so its checker must give it a score of 0 or more")
	case math.IsInf(score, 0) || math.IsInf(share, 0):
		fault("the checker gave a score that is too large to count")
	case measured && share > threshold:
		found.verdict = WrongAnswer
	case measured || open && (found.whole || share >= 1):
	case found.points != nil && (score < 0 || !open && exceeds(score, worth.Points)):
		fault("the checker gave %g points, and the test is worth %g", score, tidy(worth.Points))
	case share < 0 || exceeds(share, 1):
		fault("the checker gave %g times the test's points", share)
	case exceeds(1, share) || found.share != nil && share < 1:
		found.verdict = PartlyCorrect
	default:
		score, share = worth.Points, 1
	}
	if found.verdict != Accepted && found.verdict != PartlyCorrect {
		if score = worth.Rejected; !measured || found.share == nil {
			share = 0
		}
	}
	t.mark = mark{found.verdict, score, share}
	if j.problem.Scoring != nil && found.verdict != JudgeError && (worth.Points != 0 || score != 0) {
		t.Score = new(tidy(score))
	}
	return found
}
