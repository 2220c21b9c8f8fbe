package judge_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/judge"
	"github.com/brig-sandbox/brig/local"
)

// tireless answers every line, and spins at the end of its input.
const tireless = "import sys\nwhile True:\n  if sys.stdin.readline(): print(sum(range(3000)), flush=True)"

func TestASolutionThatNeverEndsADialogueGetsTLE(t *testing.T) {
	runner := native(t, "")
	const asks = "while True: print('?', flush=True); input()"
	for _, c := range []struct {
		name, limits, solution string
		wall                   time.Duration
	}{
		{"it asks until the clock runs out", "{}", asks, 3 * time.Second},
		{"it asks until the interactor's time runs out", "{validation_time: 1}", asks, time.Minute},
		{"it never flushes", "{}", "import sys; print('?'); sys.stdin.readline()", time.Second},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := python(c.solution)
			s.Limits.Wall = c.wall
			judged(t, runner, load(t, files{"data/secret/1.in": "", "output_validator/v.py": tireless,
				"problem.yaml": "problem_format_version: 2025-09\ntype: interactive\nlimits: " + c.limits}), s, "TLE")
		})
	}
}

func TestASolutionThatClosesItsOutputIsJudgedByItsEnd(t *testing.T) {
	runner := native(t, "")
	p := load(t, files{"1.in": "", "interactor.sh": "read answer || exit 1"})
	for then, verdict := range map[string]string{"sleep 2.5": "WA", "sleep 2.5; exit 3": "RE", "sleep 60": "TLE"} {
		t.Run(then, func(t *testing.T) {
			t.Parallel()
			s := judge.Submission{Language: "bash", Code: "exec >&-; " + then, Limits: patient}
			if verdict == "TLE" {
				s.Limits.Wall = 3 * time.Second
			}
			judged(t, runner, p, s, verdict)
		})
	}
	broken := load(t, files{"1.in": "", "interactor.sh": "read answer || kill -SEGV $$"})
	judged(t, runner, broken, judge.Submission{Language: "bash", Code: "exec >&-; sleep 2.5; exit 3"}, "JE")
}

func TestASlowInteractorIsNotTheSolutionsFault(t *testing.T) {
	runner := native(t, "")
	const asks = "import time\nfor i in range(%d):\n  %s\n  print(i, flush=True); input()\nprint(-1)"
	const computes = "end = time.process_time() + 0.0005\n  while time.process_time() < end: pass"
	for _, c := range []struct {
		name, interactor, verdict string
		wall                      time.Duration
	}{
		{"it computes past a stated wall limit", fmt.Sprintf(asks, 100000, computes), "JE", 2 * time.Second},
		{"it sleeps past a stated wall limit", fmt.Sprintf(asks, 100000, "time.sleep(0.01)"), "JE", 2 * time.Second},
		{"it sleeps past brig's own", fmt.Sprintf(asks, 55, "time.sleep(0.1)"), "AC", 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := python("while input() != '-1': print(flush=True)")
			if s.Limits.Wall = c.wall; c.wall == 0 {
				s.Limits.CPU = 300 * time.Millisecond // and so 4.9 s by the clock
			}
			judged(t, runner, load(t, files{"1.in": "", "interactor.py": c.interactor}), s, c.verdict)
		})
	}
}

func TestCarryingADialogueIsNotTheSolutionsFault(t *testing.T) {
	testenv.Tool(t, "runsc", "see docs/gvisor.md")
	runner, err := local.New(local.WithProviders("gvisor"))
	must(t, err)
	defer runner.Close()
	for _, c := range []struct{ trips, then, verdict, message string }{
		{"100000", "", "JE", "the carrying of a dialogue adds"},
		{"3", "; while :; do :; done", "TLE", "used more than 500ms"},
	} {
		p := load(t, files{"1.in": "", "interactor.sh": "for ((i = 0; i < " + c.trips + "; i++)); do echo $i; read; done"})
		s := judge.Submission{Language: "bash", Code: "while read; do echo; done" + c.then, Limits: brig.Limits{CPU: 500 * time.Millisecond, Wall: patient.Wall}}
		contains(t, judged(t, runner, p, s, c.verdict).Tests[0].Message, c.message)
	}
}

func TestARejectedSolutionIsNotLeftToRun(t *testing.T) {
	s := python("import time; time.sleep(600)")
	res := judged(t, native(t, ""), load(t, files{"1.in": "", "interactor.sh": "exit 1"}), s, "WA")
	if wall := res.Tests[0].Usage.Wall; wall >= s.Limits.Wall {
		t.Errorf("it ran to its limit, for %v", wall)
	}
}

func TestOnOneKernelADialogueGoesOverRealPipes(t *testing.T) {
	runner := native(t, "")
	p := load(t, files{"1.in": "", "interactor.py": "import os\nexit(int(input()) != os.fstat(0).st_ino)"})
	s := python("import os\nprint(os.fstat(1).st_ino)")
	if how := judged(t, runner, p, s, "AC").Enforced[brig.LimitOutput]; how != brig.BySampling {
		t.Errorf("the output limit is said to be enforced by %q", how)
	}
	s.Strict = true // so brig carries the bytes, and counts them
	if how := judged(t, runner, p, s, "WA").Enforced[brig.LimitOutput]; how != brig.ByEngine {
		t.Errorf("the output limit is said to be enforced by %q", how)
	}
}

func TestAHundredThousandRoundTrips(t *testing.T) {
	testenv.Tool(t, "gcc", "install build-essential")
	p := load(t, files{"1.in": "", "interactor.c": `#include <stdio.h>
int main() { for (int i = 0, n; i < 100000; i++) if (printf("%d\n", i), fflush(stdout), scanf("%d", &n) != 1 || n != i) return 1; }`})
	judged(t, native(t, ""), p, judge.Submission{Language: "c", Limits: brig.Limits{CPU: patient.CPU, Wall: 10 * time.Minute}, Code: `#include <stdio.h>
int main() { for (int n; scanf("%d", &n) == 1; fflush(stdout)) printf("%d\n", n); }`}, "AC")
}
