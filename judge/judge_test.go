package judge_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/judge"
	"github.com/brig-sandbox/brig/receipt"
)

func TestEveryVerdictInEachLanguage(t *testing.T) {
	runner := native(t, "")
	plain := load(t, files{
		"1.in": "double 21", "1.out": "42", "2.in": "double 1", "2.out": "3", "3.in": "hog 0", "3.out": "",
		"4.in": "flood 0", "4.out": "", "5.in": "crash 0", "5.out": "",
		// Some 20 MiB of frames, where the usual stack has 8.
		"6.in": "deep 300000", "6.out": "300000",
	})
	slow := load(t, files{"1.in": "spin 0", "1.out": ""})
	checked := load(t, files{
		"1.in": "double 5", "1.ans": "9", "2.in": "double 5", "2.ans": "20",
		"checker.py": "import sys\nout, ans = (int(open(f).read()) for f in sys.argv[2:])\nif abs(out - ans) > 1: sys.exit(f'{out} is far off')",
	})
	interactive := load(t, files{
		"problem.yaml": "validation: custom interactive", "output_validators/referee.c": source(t, "referee.c"),
		"data/secret/1.in": "echo 2", "data/secret/2.in": "echo 3", "data/secret/3.in": "crash 2",
	})
	for _, c := range []struct{ language, file, tool string }{
		{"C++", "obedient.cpp", "g++"}, {"python", "obedient.py", "python3"}, {"java", "Obedient.java", "javac"},
	} {
		t.Run(c.language, func(t *testing.T) {
			t.Parallel()
			testenv.Tool(t, c.tool, "install it")
			s := judge.Submission{Language: c.language, Code: source(t, c.file), Limits: patient, Jobs: 2}
			s.Limits.MemoryBytes, s.Limits.OutputBytes = 160<<20, 1<<20
			res := judged(t, runner, plain, s, "AC WA MLE OLE RE AC")
			contains(t, res.Tests[1].Message, `line 1: expected "3", got "2"`)
			if u := res.Tests[0].Usage; u.CPU <= 0 || u.MemoryBytes <= 0 || u.Source != brig.FromProgram {
				t.Errorf("usage: %+v", u)
			}
			if res.Tier != brig.TierContainer || res.Provider != "native" || res.Enforced[brig.LimitCPU] == "" {
				t.Errorf("tier %s, provider %s, enforced %v", res.Tier, res.Provider, res.Enforced)
			}
			contains(t, judged(t, runner, checked, s, "AC WA").Tests[1].Message, "10 is far off")
			contains(t, judged(t, runner, interactive, s, "AC WA RE").Tests[1].Message, "bad reply to 1")

			s.Limits.CPU = 400 * time.Millisecond
			if u := judged(t, runner, slow, s, "TLE").Tests[0].Usage; u.CPU < s.Limits.CPU {
				t.Errorf("TLE after %v", u.CPU)
			}
			s.Code += "\n(("
			for _, p := range []*judge.Problem{plain, interactive} {
				contains(t, strings.ToLower(judged(t, runner, p, s, "CE").CompileOutput), "error")
			}
		})
	}
}

func TestASolutionThatSearchesFindsNoAnswer(t *testing.T) {
	runner, secret := native(t, ""), rand.Text()
	halves := secret[:10] + " " + secret[10:]
	s := python(source(t, "search.py"))
	content := files{"data/secret/1.in": halves, "data/secret/1.ans": secret, "problem.yaml": "validation: custom",
		"output_validators/v.py": "import sys\nprint(sys.stdin.read(), file=sys.stderr)\nsys.exit(43) # " + secret}
	check := func(want string) {
		t.Helper()
		if got := judged(t, runner, load(t, content), s, "WA").Tests[0].Message; got != want {
			t.Errorf("the solution found %s, want %s", got, want)
		}
	}
	check("nothing")
	// Here the answer is in a sandbox that runs at the same time.
	content["problem.yaml"] = "validation: custom interactive"
	content["output_validators/v.py"] = "import sys\nprint(open(sys.argv[1]).read(), flush=True)\nprint(input(), file=sys.stderr)\nsys.exit(43)"
	check("nothing")
	content["data/secret/1.files/given"] = secret
	check("/box/given")
}

func TestEachTestHasAFreshSandboxAndOneCompilation(t *testing.T) {
	// The "compiler" leaves a random token, which every test must then print.
	runner := native(t, `[languages.stamp]
command = "/bin/sh"
file = "main.txt"
compile = ["{command}", "-c", "head -c 16 /dev/urandom | od -An -tx1 >stamp"]
artifacts = ["stamp"]
run = ["{command}", "-c", "cat stamp >&2; ls mark /tmp/mark 2>/dev/null; touch mark /tmp/mark; exit 3"]`)
	content := files{}
	for i := range 6 {
		content[fmt.Sprint(i, ".in")], content[fmt.Sprint(i, ".out")] = "", ""
	}
	res := judged(t, runner, load(t, content), judge.Submission{Language: "stamp", Jobs: 3, Limits: patient}, "RE RE RE RE RE RE")
	for _, test := range res.Tests {
		if test.Stderr == "" || test.Stderr != res.Tests[0].Stderr {
			t.Errorf("test %s ran build %q, and the first ran %q", test.Name, test.Stderr, res.Tests[0].Stderr)
		}
	}
	marks := python("import os\nfor f in 'mark', '/tmp/mark':\n  if os.path.exists(f): print(f)\n  open(f, 'w')")
	judged(t, runner, load(t, content), marks, "AC AC AC AC AC AC")
}

func TestAnInputCannotLeaveAsACompileError(t *testing.T) {
	runner, p := native(t, ""), load(t, files{"1.in": "swordfish", "1.out": ""})
	if res := judged(t, runner, p, python("exit('SyntaxError: ' + open(0).read())"), "RE"); res.CompileOutput != "" {
		t.Errorf("the compiler's output is %q", res.CompileOutput)
	}
	contains(t, judged(t, runner, p, python("if"), "CE").CompileOutput, "SyntaxError")
}

func TestCodeThatDoesNotParseIsACompileError(t *testing.T) {
	runner, p := native(t, ""), load(t, files{"1.in": "1", "1.out": ""})
	for language, tool := range map[string]string{"ruby": "ruby", "php": "php", "lua": "lua5.4", "perl": "perl", "r": "Rscript"} {
		t.Run(language, func(t *testing.T) {
			testenv.Tool(t, tool, "see .ci/setup/languages.sh")
			start := map[string]string{"php": "<?php "}[language]
			judged(t, runner, p, judge.Submission{Language: language, Code: start + "x = = ) (;"}, "CE")
			judged(t, runner, p, judge.Submission{Language: language, Code: start + "absent();"}, "RE")
		})
	}
}

func TestOrderDoesNotDependOnJobs(t *testing.T) {
	runner := native(t, "")
	p := load(t, files{"1.in": "0.3", "1.out": "ok", "2.in": "0.2", "2.out": "no", "3.in": "0", "3.out": "no", "10.in": "0", "10.out": "ok"})
	s := python("import time\ntime.sleep(float(input()))\nprint('ok')")
	var seen []string
	s.Jobs, s.Progress = 4, func(test judge.Test) { seen = append(seen, test.Name) }
	judged(t, runner, p, s, "AC WA WA AC")
	if !slices.Equal(seen, []string{"1", "2", "3", "10"}) {
		t.Errorf("progress came as %v", seen)
	}
	s.FailFast = true
	if res := judged(t, runner, p, s, "AC WA"); res.TotalTests != 4 {
		t.Errorf("%d tests in all", res.TotalTests)
	}
}

func TestLargeOutputIsComparedWhole(t *testing.T) {
	runner, half := native(t, ""), strings.Repeat("1234567\n", 200_000)
	p := load(t, files{"1.in": half + half, "1.out": half + half, "2.in": half + "x\n" + half, "2.out": half + "y\n" + half})
	res := judged(t, runner, p, python("import sys\nsys.stdout.write(sys.stdin.read())"), "AC WA")
	contains(t, res.Tests[1].Message, "line 200001:")
}

func TestLimits(t *testing.T) {
	runner := native(t, "[languages.python]\ntime_factor = 2.5\n[max_limits]\nmemory = \"200MiB\"\nstack = \"64MiB\"")
	p := load(t, files{"1.in": "", "1.out": "", "judge.toml": "cpu = \"2s\"\nwall = \"1m\""})
	s := judge.Submission{Language: "python"}
	if l := judged(t, runner, p, s, "AC").Limits; l.CPU != 5*time.Second || l.MemoryBytes != 200<<20 || l.StackBytes != 64<<20 {
		t.Errorf("limits: %+v", l)
	}
	s.Code = "[0] * 10**13"
	judged(t, runner, p, s, "MLE")
	s.Code, s.Limits.Wall = "import time; time.sleep(99)", 200*time.Millisecond
	contains(t, judged(t, runner, p, s, "TLE").Tests[0].Message, "by the clock")
	s.Limits.MemoryBytes = 201 << 20
	if _, err := judge.Run(t.Context(), runner, p, s); !errors.Is(err, brig.ErrInvalidRequest) || !brig.NothingRan(err) {
		t.Errorf("a limit above the ceiling gave %v", err)
	}
}

func TestErrorsSayWhetherAnythingRan(t *testing.T) {
	runner := native(t, "")
	dir := write(t, files{"1.in": "a", "1.out": "", "2.in": "b", "2.out": ""})
	p, err := judge.Load(dir, judge.Settings{})
	must(t, err)
	defer p.Close()
	s := python("")
	s.Jobs, s.MinimumIsolation = 1, brig.TierVM
	if _, err := judge.Run(t.Context(), runner, p, s); !errors.Is(err, brig.ErrInsufficientIsolation) || !brig.NothingRan(err) {
		t.Errorf("below the floor: %v", err)
	}
	s.MinimumIsolation = brig.TierContainer
	judged(t, runner, p, s, "AC AC")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	sleeper := python("import time\nif input() == 'b': time.sleep(99)")
	sleeper.Progress = func(judge.Test) { cancel() }
	if _, err := judge.Run(ctx, runner, p, sleeper); !errors.Is(err, context.Canceled) || brig.NothingRan(err) {
		t.Errorf("cancelled: %v", err)
	}
	must(t, os.Remove(filepath.Join(dir, "2.in")))
	if _, err := judge.Run(t.Context(), runner, p, s); err == nil || brig.NothingRan(err) {
		t.Errorf("with the second test gone: %v", err)
	}
}

func TestReceiptCoversTheJudgementAndHoldsNoAnswer(t *testing.T) {
	runner, s := native(t, ""), python("print('wrong')")
	s.Nonce = "round 1"
	res := judged(t, runner, load(t, files{"1.in": "", "1.out": "swordfish"}), s, "WA")
	info, err := runner.Info(t.Context())
	must(t, err)
	keys, err := receipt.ParseKeys([]byte(info.PublicKey))
	must(t, err)
	document, err := json.Marshal(res)
	must(t, err)
	record, err := keys.VerifyReport(document)
	must(t, err)
	if record.Nonce != s.Nonce || record.Sandbox.Tier != res.Tier || strings.Contains(string(res.Receipt.Payload), "swordfish") {
		t.Errorf("the receipt holds %s", res.Receipt.Payload)
	}
	for from, to := range (files{`"WA"`: `"AC"`, `"container"`: `"vm"`, res.CodeSHA256: "0", res.ProblemSHA256: "0", `"cpu_ms":`: `"cpu_ms":1`}) {
		if _, err := keys.VerifyReport([]byte(strings.Replace(string(document), from, to, 1))); err == nil {
			t.Errorf("changing %s went unnoticed", from)
		}
	}
}

func TestAWrappedRunnerJudgesAsItsOwnDoes(t *testing.T) {
	here := &crowdMeter{Runner: native(t, "[languages.python]\ntime_factor = 2.5")}
	far := struct{ brig.Runner }{connect(t, daemon(t, here.Runner, t.TempDir(), ""))}
	info, err := here.Info(t.Context())
	must(t, err)
	keys, err := receipt.ParseKeys([]byte(info.PublicKey))
	must(t, err)
	p := load(t, files{"1.in": "", "judge.toml": "cpu = \"2s\"\nwall = \"1m\"", "interactor.py": "print(6, flush=True)\nexit(input() != '42')"})
	for name, runner := range map[string]brig.Runner{"local": here, "remote": far} {
		res := judged(t, runner, p, judge.Submission{Language: "python", Code: "print(7 * int(input()))"}, "AC")
		if record, err := keys.Open(res.Receipt); err != nil || record.Kind != "judgement" || res.Limits.CPU != 5*time.Second {
			t.Errorf("%s: the receipt gave %v, and the limits are %+v", name, err, res.Limits)
		}
	}
	if here.most != 2 {
		t.Errorf("the local wrapper saw %d runs at once, and not a solution with its interactor", here.most)
	}
}
