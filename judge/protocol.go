package judge

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/lazy"
	"github.com/brig-sandbox/brig/internal/grading/problem"
)

const pointsExit = 7

// Checkers of other systems exit with 0 whatever they find, and give a score or a verdict in some other way.
var (
	// partlyCorrect is from testlib's _pc(N), which exits with N.
	partlyCorrect = lazy.Regexp(`partially correct \((-?\d+)\)`)
	// testlibVerdict is the line in which testlib says how a checker ended.
	testlibVerdict = lazy.Regexp(`(?m)^(ok|wrong answer|wrong output format|unexpected eof|FAIL|points|partially correct) .*`)
	// givenPoints is from its quitp, which exits with pointsExit.
	givenPoints = lazy.Regexp(`(?m)^points (\S+)`)
	// CMS has its checkers print a number. Even a 1 does not accept: they take the answer before the output,
	// and so were asked whether the answer is right.
	score = lazy.Regexp(`(?i)^(([-+]?[\d.,]*\d\.?(e[-+]?\d+)?\s*(%|/\s*\d+)?|nan|true|false|no)$|(0|[01][.,]\d+)\s|.?.?(score|points?)\W+\d)`)
	// rejection is how a verdict in words begins.
	rejection = lazy.Regexp(`(?i)^\W*((verdict|result|status)\W+)?(wa|pe|wrong|incorrect|fail|failed|rejected|partial|partially|translate:\w+)\b`)
)

// printedVerdict describes what a checker that exited with 0 printed, if that reads as a verdict of its own.
// An interactor's stdout is the solution's to read.
func printedVerdict(res *brig.Result, withStdout bool) string {
	const advice = `, which accepts, but printed %.40q: a testlib checker exits with 1 for a wrong answer, and for one that prints a score the convention is "cms"`
	for _, line := range outerLines(res.Stdout) {
		if withStdout && (score().MatchString(line) || rejection().MatchString(line)) {
			return fmt.Sprintf(advice, line)
		}
	}
	if last := outerLines(res.Stderr)[1]; rejection().MatchString(last) {
		return fmt.Sprintf(advice, last)
	}
	return ""
}

// outerLines returns a text's first line and its last.
func outerLines(text string) [2]string {
	text = strings.TrimSpace(text)
	first, _, _ := strings.Cut(text, "\n")
	return [2]string{strings.TrimSpace(first), strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:])}
}

func number(text string) (*float64, bool) {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return &n, err == nil && !math.IsNaN(n) && !math.IsInf(n, 0)
}

// The three methods below read the score in a validator's run. Each returns what is wrong with it, if anything, as
// the rest of a sentence on how the validator ended.

func (v *validator) kattisScore(found *finding, test *problem.Test, res *brig.Result) string {
	found.whole = true
	for _, file := range []struct {
		name string
		into **float64
	}{{"score.txt", &found.points}, {"score_multiplier.txt", &found.share}} {
		i := named(res.Files, feedbackDir+file.name)
		// The file may be left from an earlier pass.
		if i >= 0 && found.verdict == WrongAnswer && v.scoring != nil && !test.Worth.Open && !v.multiPass {
			return ", which rejects, but wrote " + file.name
		} else if i < 0 || found.verdict != Accepted {
			continue
		}
		switch n, ok := number(string(res.Files[i].Bytes)); {
		case v.scoring != nil && !ok:
			return fmt.Sprintf(", and wrote %.40q to %s, which is not a number", res.Files[i].Bytes, file.name)
		case v.scoring != nil:
			*file.into = n
		// The format ignores the scores of samples.
		case ok && (*n == 0 || *n < 1 && file.into == &found.share) && !strings.HasPrefix(test.Name, "sample/"):
			return fmt.Sprintf(", which accepts, but wrote %g to %s, and the problem is not a scoring one", *n, file.name)
		}
	}
	if found.points != nil && found.share != nil {
		return ", and wrote both score.txt and score_multiplier.txt"
	}
	return ""
}

func (v *validator) testlibPoints(found *finding, res *brig.Result) string {
	// A message may quote the output, so only the first line that begins as a verdict counts.
	line := testlibVerdict().FindString(res.Stderr)
	part, given := partlyCorrect().FindStringSubmatch(line), givenPoints().FindStringSubmatch(line)
	switch {
	case v.scoring == nil && found.verdict == Accepted && partlyCorrect().MatchString(res.Stderr):
		found.verdict = WrongAnswer
	case v.scoring != nil && part != nil && strings.HasPrefix(line, part[0]):
		n, _ := strconv.Atoi(part[1])
		if res.ExitCode != n && res.ExitCode != n+50 { // as testlib does when built for TESTSYS
			return fmt.Sprintf(", and printed %.40q", line)
		}
		found.verdict, found.share = Accepted, new(float64(n)/100)
	case res.ExitCode == pointsExit && v.scoring == nil:
		return ", which gives points, and the problem has none: give its tests points"
	case res.ExitCode == pointsExit:
		if given == nil {
			return ", which gives points, and printed none"
		}
		n, ok := number(given[1])
		if found.verdict, found.points = Accepted, n; !ok {
			return fmt.Sprintf(", and gave %.40q points", given[1])
		}
		if outOf := v.scoring.PointsOutOf; outOf > 0 {
			found.points, found.share = nil, new(*n/outOf)
		}
		if *n == 0 {
			found.verdict = WrongAnswer
		}
	case found.verdict == Accepted:
		return printedVerdict(res, v.req.Live.Stdout == nil)
	}
	if found.share != nil && *found.share == 0 {
		found.verdict = WrongAnswer
	}
	return ""
}

// cmsOutcome takes the first line of stderr to be for the contestant, as CMS does.
func (v *validator) cmsOutcome(found *finding, res *brig.Result) string {
	printed := res.Stdout
	if v.req.Live.Peer.Wrapper != nil {
		printed = string(contentOf(res, outcomeFile))
	}
	share, ok := number(outerLines(printed)[0])
	switch {
	case found.verdict != Accepted:
		return ""
	case !ok || *share < 0:
		return fmt.Sprintf(", and printed %.40q where the share of the points should be", outerLines(printed)[0])
	case *share == 0:
		found.verdict = WrongAnswer
	}
	found.share = share
	if first, _, _ := strings.Cut(res.Stderr, "\n"); !strings.HasPrefix(first, "translate:") {
		found.public = excerpt(first)
	}
	return ""
}
