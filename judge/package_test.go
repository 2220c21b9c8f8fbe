package judge_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/judge"
)

const current = "problem_format_version: 2025-09\n"

func busy(seconds float64, then string) string {
	return fmt.Sprintf("import time\nwhile time.process_time() < %g: pass\n%s", seconds, then)
}

func TestWhatBoundsADerivedTimeLimit(t *testing.T) {
	runner := native(t, "")
	content := files{"problem.yaml": current + "limits: {time_multipliers: {ac_to_time_limit: 10}, time_resolution: 0.1}",
		"data/secret/1.in": "", "data/secret/1.ans": "1", "submissions/accepted/a.sh": "echo 1", "submissions/wrong_answer/w.py": busy(0.3, "")}
	s := judge.Submission{Language: "bash", Code: "echo 1"}
	if limit := judged(t, runner, load(t, content), s, "AC").Limits.CPU; limit < 3*time.Second {
		t.Errorf("with the wrong answer's time, the limit is %v", limit)
	}
	content["submissions/submissions.yaml"] = "wrong_answer: {use_for_time_limit: false}"
	if limit := judged(t, runner, load(t, content), s, "AC").Limits.CPU; limit >= 3*time.Second {
		t.Errorf("without the wrong answer's time, the limit is %v", limit)
	}
	content["submissions/time_limit_exceeded/t.sh"] = "while :; do :; done"
	judged(t, runner, load(t, content), s, "AC")
	content["submissions/time_limit_exceeded/quick.sh"] = "echo 1"
	contains(t, judged(t, runner, load(t, content), s, "JE").Message, "quick.sh, which should need 1.5 times that")
}

func TestASubmissionMayBeTooSlowBySleeping(t *testing.T) {
	// The sleeper outlasts the wall limit that goes with 1 second of CPU, but not the one that goes with 4.
	content := files{"problem.yaml": current + "limits: {time_multipliers: {time_limit_to_tle: 4}}", "data/secret/1.in": "", "data/secret/1.ans": "1",
		"submissions/accepted/a.sh": "echo 1", "submissions/time_limit_exceeded/t.sh": "sleep 6; echo 1"}
	if limit := judged(t, native(t, ""), load(t, content), judge.Submission{Language: "bash", Code: "echo 1"}, "AC").Limits.CPU; limit != time.Second {
		t.Errorf("the limit is %v", limit)
	}
}

func TestAFailedDerivationIsNotRepeatedForEachSubmission(t *testing.T) {
	// The message names how long t.sh took, in milliseconds, and it takes another time in each run.
	runner, p := native(t, ""), load(t, files{"problem.yaml": current, "data/secret/1.in": "", "data/secret/1.ans": "1",
		"submissions/accepted/a.sh": "sleep 1; echo 1", "submissions/time_limit_exceeded/t.sh": "for ((i = RANDOM; i > 0; i--)); do :; done; echo 1"})
	s := judge.Submission{Language: "bash", Code: "echo 1"}
	first := judged(t, runner, p, s, "JE").Message
	contains(t, first, "no time limit fits")
	for range 3 {
		if again := judged(t, runner, p, s, "JE").Message; again != first {
			t.Errorf("%q was followed by %q", first, again)
		}
	}
}

func TestADerivedTimeLimitIsKept(t *testing.T) {
	native(t, "")
	// At this resolution no two derivations agree.
	dir := write(t, files{"problem.yaml": current + "limits: {time_multipliers: {ac_to_time_limit: 500}, time_resolution: 0.000001}",
		"data/secret/1.in": "", "data/secret/1.ans": "1", "submissions/accepted/a.py": "print(1)"})
	home := t.TempDir()
	limit := func(flags ...string) time.Duration {
		cmd := exec.Command(testenv.Binary(t, "brig"), append([]string{"judge", "--json", "--provider", "native", dir, dir + "/submissions/accepted/a.py"}, flags...)...)
		cmd.Env, cmd.Stderr = append(os.Environ(), "BRIG_HOME="+home), t.Output()
		out, err := cmd.Output()
		must(t, err)
		var res judge.Result
		must(t, json.Unmarshal(out, &res))
		return res.Limits.CPU
	}
	first := limit()
	if again := limit("--memory", "100MiB"); again != first {
		t.Errorf("one process has the limit %v, and the next %v", first, again)
	}
}

func TestEachCFileOfAProgramIsCompiledApart(t *testing.T) {
	testenv.Tool(t, "cc", "install build-essential")
	const other = "static int n;\nint other(void) { return ++n; }"
	judged(t, native(t, ""), load(t, files{
		"problem.yaml": current, "data/secret/1.in": "", "data/secret/1.ans": "", "data/secret/1.yaml": "args: [a]",
		"output_validator/a.c": "static int n;\nint other(void);\nint main(void) { other(); return 42 + n; }", "output_validator/b.c": other,
		"submissions/accepted/two/a.c": "static int n = 2;\nint main(int argc, char **argv) { return argc - n; }", "submissions/accepted/two/b.c": other,
	}), judge.Submission{Language: "bash"}, "AC")
}

func TestAnAnswerWithoutALastNewline(t *testing.T) {
	p := load(t, files{"problem.yaml": "validator_flags: space_change_sensitive",
		"data/secret/1.in": "a b", "data/secret/1.ans": "a b", "data/secret/2.in": `a b\n`, "data/secret/2.ans": "a b",
		"data/secret/3.in": `a b\n\n`, "data/secret/3.ans": "a b", "data/secret/4.in": "a b", "data/secret/4.ans": "a b\n",
		"data/secret/5.in": `a\x20`, "data/secret/5.ans": "a ", "data/secret/6.in": "a  b", "data/secret/6.ans": "a b"})
	judged(t, native(t, ""), p, judge.Submission{Language: "bash", Code: `printf "$(cat)"`, Limits: patient}, "AC AC WA WA AC WA")
}

func TestFeedbackHoldsOnlyWhatAContestantMaySee(t *testing.T) {
	runner := native(t, "")
	content := files{"problem.yaml": current, "data/sample/1.in": "shown", "data/sample/1.ans": "open",
		"data/secret/hidden.in": "hidden", "data/secret/hidden.ans": "hidden-too", "data/secret/hidden.yaml": "hint: think\ndescription: hidden"}
	feedback := func(code, verdicts, sample, secret string) {
		t.Helper()
		res := judged(t, runner, load(t, content), python(code), verdicts)
		if got := res.Tests[1]; got.Feedback != secret || !strings.Contains(got.Message+got.Stderr, "hidden") {
			t.Errorf("the secret test has the feedback %q, beside %q and %q", got.Feedback, got.Message, got.Stderr)
		}
		contains(t, res.Tests[0].Feedback, sample)
		contains(t, res.Feedback, "test 1 of 2: "+res.Tests[0].Feedback)
	}
	feedback("print(input())", "WA WA", `expected "open", got "shown"`, "the output is wrong\nhint: think")
	feedback("exit(input())", "RE RE", "exited with code 1\nshown", "the solution ended with an error\nhint: think")
	content["output_validator/v.sh"] = "cat $2 | tee $3/judgemessage.txt >&2; echo too short >$3/teammessage.txt; exit 43"
	feedback("", "WA WA", "too short", "too short\nhint: think")

	flat := files{"sample/1.in": "", "sample/1.ans": "hidden", "2.in": "", "2.ans": "hidden"}
	for checker, verdicts := range map[string]string{"cat $3 >&2; exit 1": "WA WA", "cat $3 >&2; exit 3": "JE"} {
		flat["checker.sh"] = checker
		res := judged(t, runner, load(t, flat), python(""), verdicts)
		for _, test := range res.Tests {
			if test.Feedback == "" || strings.Contains(test.Feedback+res.Feedback, "hidden") || !strings.Contains(test.Message, "hidden") {
				t.Errorf("the feedback is %q and %q, beside %q", test.Feedback, res.Feedback, test.Message)
			}
		}
	}
}

func TestWhatSolutionsExpectOfAJudge(t *testing.T) {
	runner, p := native(t, ""), load(t, files{"1.in": "21", "1.out": "42"})
	for tool, s := range map[string]judge.Submission{
		"gcc": {Language: "c", Code: `#include <stdio.h>
int main() {
#ifndef ONLINE_JUDGE
	freopen("input.txt", "r", stdin);
#endif
	int n = 0;
	scanf("%d", &n);
	printf("%d\n", 2 * n);
}`},
		"javac": {Language: "java", Code: `public class Main { public static void main(String[] args) {
	byte[] big = new byte[200 << 20];
	java.util.Arrays.fill(big, (byte) 42);
	if (System.getProperty("ONLINE_JUDGE") != null) System.out.println(big[big.length - 1]);
} }`},
	} {
		t.Run(s.Language, func(t *testing.T) {
			testenv.Tool(t, tool, "install it")
			s.Limits = patient
			judged(t, runner, p, s, "AC")
		})
	}
}
