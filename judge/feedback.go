package judge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig/internal/grading/problem"
)

const notTheirFault = "the problem could not be judged, through no fault of the solution"

// told is a finding whose message is brig's own words about the solution, with nothing of the test in them.
func told(verdict Verdict, message string) finding {
	return finding{verdict: verdict, message: message, public: message}
}

func (f finding) adding(words string) finding { return told(f.verdict, f.message+words) }

// forContestant is a test's feedback. It quotes the test, or what the solution made of it, only where the
// problem says that the test is no secret.
func (f finding) forContestant(test *problem.Test, stderr string) string {
	var lines []string
	switch f.verdict {
	case Accepted:
		return f.public
	case JudgeError:
		return notTheirFault
	case PartlyCorrect:
		lines = append(lines, cmp.Or(f.public, "the output is partly correct"))
	case WrongAnswer:
		if lines = append(lines, cmp.Or(f.public, "the output is wrong")); test.FullFeedback && f.compared {
			lines = append(lines, excerpt(f.message))
		}
	default:
		if lines = append(lines, "the solution "+f.public); test.FullFeedback {
			lines = []string{"the solution " + f.message, stderr}
		}
	}
	if test.Hint != "" {
		lines = append(lines, "hint: "+excerpt(test.Hint))
	}
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line == "" }), "\n")
}

// forContestant is a judgement's feedback. It numbers the test, whose name may say what it is there to catch.
func (r *Result) forContestant() string {
	switch r.Verdict {
	case Accepted:
		return ""
	case JudgeError:
		return notTheirFault
	case CompileError:
		return "the solution does not compile"
	}
	if i := slices.IndexFunc(r.Tests, func(t Test) bool { return t.Verdict != Accepted }); i >= 0 {
		return fmt.Sprintf("test %d of %d: %s", i+1, r.TotalTests, r.Tests[i].Feedback)
	}
	return "the solution does not earn all the points"
}
