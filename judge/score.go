package judge

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/lazy"
	"github.com/brig-sandbox/brig/internal/grading/problem"
)

// Checkers of other systems exit with 0 whatever they find, and give a score or a verdict in some other way.
var (
	// partlyCorrect is from testlib's _pc(N), which exits with N.
	partlyCorrect = lazy.Regexp(`partially correct \(-?\d+\)`)
	// CMS has its checkers print a number. Even a 1 does not accept: they take the answer before the output,
	// and so were asked whether the answer is right.
	score = lazy.Regexp(`(?i)^(([-+]?[\d.,]*\d\.?(e[-+]?\d+)?\s*(%|/\s*\d+)?|nan|true|false|no)$|(0|[01][.,]\d+)\s|.?.?(score|points?)\W+\d)`)
	// rejection is how a verdict in words begins.
	rejection = lazy.Regexp(`(?i)^\W*((verdict|result|status)\W+)?(wa|pe|wrong|incorrect|fail|failed|rejected|partial|partially|translate:\w+)\b`)
)

// printedVerdict describes what a checker that exited with 0 printed, if that reads as a verdict of its own.
// An interactor's stdout is the solution's to read.
func printedVerdict(res *brig.Result, withStdout bool) string {
	const advice = "printed %.40q: brig does not score, and takes the verdict from the exit code, which is 1 for a wrong answer"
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

// shortScore describes the score that a Kattis validator left, if that is plainly less than a test is worth.
// The format ignores the scores of samples.
func shortScore(test *problem.Test, content func(name string) []byte) string {
	for name, enough := range map[string]func(float64) bool{
		"score.txt":            func(n float64) bool { return n != 0 },
		"score_multiplier.txt": func(n float64) bool { return n >= 1 },
	} {
		n, err := strconv.ParseFloat(strings.TrimSpace(string(content(feedbackDir+name))), 64)
		if err == nil && !enough(n) && !strings.HasPrefix(test.Name, "sample/") {
			return fmt.Sprintf("wrote %g to %s, and brig does not score", n, name)
		}
	}
	return ""
}
