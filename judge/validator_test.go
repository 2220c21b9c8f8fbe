package judge_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/judge"
)

func TestACheckersFailureIsNeverTheContestants(t *testing.T) {
	runner := native(t, "")
	for _, c := range []struct{ convention, file, code, verdict, message string }{
		{"testlib", "v.py", "", "AC", ""},
		{"testlib", "v.py", "exit('wrong')", "WA", "wrong"},
		{"testlib", "v.py", "exit(2)", "WA", ""},
		{"testlib", "v.py", "exit(3)", "JE", "exited with code 3"},
		{"testlib", "v.py", "exit(42)", "JE", `set the convention to "kattis"`},
		{"testlib", "v.py", "1 / 0", "JE", "ZeroDivisionError"},
		{"testlib", "v.py", "((", "JE", "SyntaxError"},
		{"testlib", "v.c", "int main() { return *(volatile int *)0; }", "JE", "signal 11"},
		{"testlib", "v.c", "nonsense", "JE", "does not compile"},
		{"testlib", "v.py", "print('0.0')", "JE", `printed "0.0"`},
		{"testlib", "v.sh", "echo 1.0; echo translate:success >&2", "JE", `printed "1.0"`},
		{"testlib", "v.sh", "echo 0.5 half right", "JE", `the convention is "cms"`},
		{"testlib", "v.sh", `echo '{"score": 0}'`, "JE", `the convention is "cms"`},
		{"testlib", "v.sh", "echo reading; echo WRONG", "JE", `printed "WRONG"`},
		{"testlib", "v.sh", "echo wrong answer >&2", "JE", `printed "wrong answer"`},
		{"testlib", "v.sh", "echo 25 numbers read; echo no errors; echo ok 0 >&2", "AC", "ok 0"},
		{"testlib", "v.sh", "printf '%9000s partially correct (0) %30000s.' >&2", "WA", ""},
		{"testlib", "v.sh", "echo points 0 >&2; exit 7", "JE", "the problem has none"},
		{"kattis", "v.sh", "echo 0 >$3/score.txt; exit 42", "JE", "wrote 0 to score.txt"},
		{"kattis", "v.sh", "echo 0.5 >$3/score_multiplier.txt; exit 42", "JE", "wrote 0.5 to"},
		{"kattis", "v.sh", "echo 1 >$3/score_multiplier.txt; echo 0; exit 42", "AC", ""},
		{"kattis", "v.py", "exit(42 if input() == 'out' else 1)", "AC", ""},
		{"kattis", "v.py", "import sys\nopen(sys.argv[3] + 'judgemessage.txt', 'w').write('why')\nexit(43)", "WA", "why"},
		{"kattis", "v.py", "", "JE", "exited with code 0"},
		{"kattis", "v.py", "while True: pass", "JE", "of CPU time"},
		{"kattis", "v/run", "test \"$(cat $2)\" = ans && exit 42\r\n", "AC", ""},
		{"kattis", "v/build", "echo 'exit 43' >run; chmod +x run", "WA", ""},
		{"kattis", "v/build", "exit 5", "JE", "the build script"},
	} {
		name, _, _ := strings.Cut(c.file, "/")
		p := load(t, files{"data/secret/1.in": "in", "data/secret/1.ans": "ans", "problem.yaml": "limits: {validation_time: 1}",
			"judge.toml": "convention = '" + c.convention + "'\nchecker = '" + name + "'", c.file: c.code})
		res := judged(t, runner, p, python("print('out')"), c.verdict)
		if len(res.Tests) > 0 {
			res.Message = res.Tests[0].Message
		}
		contains(t, res.Message, c.message)
	}
}

func TestWhoIsBlamedInADialogue(t *testing.T) {
	runner := native(t, "")
	const asks = "print('ping', flush=True)\nexit(42 if input() == 'pong' else 43)"
	for _, c := range []struct {
		name, interactor, solution, verdict string
		wall                                time.Duration
	}{
		{"both behave", asks, "input(); print('pong')", "AC", time.Minute},
		{"the solution crashes, and the interactor at the end of its input", asks, "exit(1)", "RE", time.Minute},
		{"the solution crashes after the last word", asks, "input(); print('pong'); exit(1)", "RE", time.Minute},
		{"the solution crashes on being left", asks, "input(); print('pang', flush=True); input()", "WA", time.Minute},
		{"the solution does not flush", asks, "input(); print('pong'); open(0).read()", "TLE", time.Second},
		{"the solution floods an interactor that writes", "print('x' * 10**6, flush=True); open(0).read(); exit(43)", "while True: print('y' * 4096)", "OLE", time.Minute},
		{"the interactor crashes, and the solution at the end of its input", "1 / 0", "input()", "JE", time.Minute},
		{"the interactor is stuck", "while True: pass", "input()", "JE", 200 * time.Millisecond},
		{"the interactor sleeps", "import time; time.sleep(600)", "input()", "JE", 200 * time.Millisecond},
		{"the interactor closes its stdout, and then the solution crashes", "import os; os.close(1); open(0).read(); exit(43)", "open(0).read(); exit(1)", "RE", time.Minute},
		{"each opens its streams by name", "open('/dev/stdout', 'w').write('a\\n'); exit(42 + (open('/dev/stdin').read() != 'a'))", "open('/dev/stdout', 'w').write(open('/dev/stdin').read(1))", "AC", time.Minute},
		{"the solution writes on after the interactor has left", "exit(42)", "open(0).read(); print('y' * 1500000)", "AC", time.Minute},
		{"the solution passes the output limit and waits", "open(0).read(); exit(42)", "import time; print('y' * (3 << 20), flush=True); time.sleep(600)", "OLE", time.Minute},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			p := load(t, files{"data/secret/1.in": "", "output_validator/v.py": c.interactor,
				"problem.yaml": "problem_format_version: 2025-09\ntype: interactive\nlimits: {validation_time: 1, output: 2}"})
			s := python(c.solution)
			s.Limits.Wall = c.wall
			judged(t, runner, p, s, c.verdict)
		})
	}
}

func TestATestlibInteractorHandsOverToTheChecker(t *testing.T) {
	p := load(t, files{"1.in": "4", "1.ans": "16", "2.in": "4", "2.ans": "17",
		"interactor.py": "import sys\nprint(open(sys.argv[1]).read(), flush=True)\nopen(sys.argv[2], 'w').write(input())",
		"checker.py":    "import sys\nexit(int(open(sys.argv[2]).read()) != int(open(sys.argv[3]).read()))"})
	judged(t, native(t, ""), p, python("print(int(input()) ** 2)"), "AC WA")
}

func TestMultiPass(t *testing.T) {
	p := load(t, files{
		"problem.yaml":     "problem_format_version: 2025-09\ntype: multi-pass\nlimits: {validation_passes: 3}",
		"data/secret/1.in": "1", "data/secret/1.ans": "2 4 8", "data/secret/2.in": "1", "data/secret/2.ans": "2 4 9",
		"data/secret/3.in": "1", "data/secret/3.ans": "2 4 8 16",
		"output_validator/v.py": `import sys
want, feedback, out = open(sys.argv[2]).read().split(), sys.argv[3], input()
with open(feedback + "seen", "a") as f: print(out, file=f)
seen = open(feedback + "seen").read().split()
if seen != want[:len(seen)]: exit(43)
if seen != want: open(feedback + "nextpass.in", "w").write(out)
exit(42)`})
	judged(t, native(t, ""), p, python("print(2 * int(input()))"), "AC WA JE")
}

func TestWhatAPackageGivesAndForbidsASolution(t *testing.T) {
	runner := native(t, "")
	p := load(t, files{
		"problem.yaml":     "problem_format_version: 2025-09\nlanguages: [python3, c]\nlimits: {code: 1}",
		"data/secret/1.in": "", "data/secret/1.ans": "ARG FILE INCLUDED", "data/secret/1.yaml": "args: [arg]",
		"data/secret/1.files/extra": "file", "include/python3/given.py": "word = 'included'",
	})
	s := python("import given, sys\nprint(sys.argv[1], open('extra').read(), given.word)")
	judged(t, runner, p, s, "AC")
	for kind, s := range map[*brig.Error]judge.Submission{
		brig.ErrInvalidRequest: {Language: "java"}, brig.ErrTooLarge: python(strings.Repeat("#", 1025)),
	} {
		if _, err := judge.Run(t.Context(), runner, p, s); !errors.Is(err, kind) || !brig.NothingRan(err) {
			t.Errorf("got %v, want %s", err, kind.Code)
		}
	}
}

func TestTimeLimitComesFromTheAcceptedSubmissions(t *testing.T) {
	runner := native(t, "")
	content := files{"problem.yaml": "limits: {time_multiplier: 50}", "data/secret/1.in": "", "data/secret/1.ans": "1",
		"submissions/accepted/wrong.py": "print(2)"}
	s := judge.Submission{Language: "python", Code: "print(1)"}
	contains(t, judged(t, runner, load(t, content), s, "JE").Message, "wrong.py gets WA on test secret/1")

	content["submissions/accepted/slow.py"] = "import time\nwhile time.process_time() < 0.2: pass\nprint(1)"
	first := judged(t, runner, load(t, content), s, "AC").Limits.CPU
	if again := judged(t, runner, load(t, content), s, "AC").Limits.CPU; first < 10*time.Second || first%time.Second != 0 || again != first {
		t.Errorf("the limit is %v, and then %v", first, again)
	}
}
