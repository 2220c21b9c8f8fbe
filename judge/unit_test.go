package judge_test

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/judge"
	"github.com/brig-sandbox/brig/local"
)

// pooled has warm interpreters, and a Python with NumPy and pytest.
func pooled(t *testing.T) brig.Runner {
	if runtime.GOOS != "linux" {
		testenv.Missing(t, "the native provider needs Linux")
	}
	command := testenv.Tool(t, "/var/cache/brig-test/rewards/bin/python", "run .ci/setup/rewards.sh")
	config := filepath.Join(write(t, files{"c": fmt.Sprintf("[languages.python]\ncommand = %q", command)}), "c")
	runner, err := local.New(local.WithProviders("native"), local.WithConfigFile(config), local.WithPool())
	must(t, err)
	t.Cleanup(func() { runner.Close() })
	return runner
}

// judgeEach judges the entries of a file. Each is "=== NAME | FUNCTIONS | VERDICTS | PART OF A MESSAGE", a solution,
// "---" and tests. One without tests takes those before it, and lists only its first verdicts: none may be AC.
func judgeEach(t *testing.T, language, file string) {
	runner, tests := pooled(t), ""
	for _, entry := range strings.Split("\n"+source(t, "unit/"+file), "\n=== ")[1:] {
		head, body, _ := strings.Cut(entry, "\n")
		fields := append(strings.Split(head, " | "), "")
		code, own, hasOwn := strings.Cut(body, "---\n")
		if hasOwn {
			tests = own
		}
		p := inline(t, judge.Inline{TestCode: tests, Functions: strings.Fields(fields[1])})
		t.Run(fields[0], func(t *testing.T) {
			t.Parallel()
			s := judge.Submission{Language: language, Code: code, Limits: brig.Limits{OutputBytes: 8 << 20}}
			if strings.Contains(fields[2], "TLE") || strings.Contains(fields[0], "time") {
				s.Limits.CPU = 700 * time.Millisecond
			}
			res, err := judge.Run(t.Context(), runner, p, s)
			must(t, err)
			got, said := string(res.Verdict), res.Message
			for i, test := range res.Tests {
				if said += test.Message; i > 0 {
					got += " " + string(test.Verdict)
				} else {
					got = string(test.Verdict)
				}
			}
			if hasOwn && got != fields[2] || !hasOwn && (!strings.HasPrefix(got, fields[2]) || strings.Contains(got, "AC")) ||
				(res.Verdict == judge.Accepted) != (strings.Trim(got, "AC ") == "") {
				t.Errorf("got %s from %s, want %s\n%s%s\n%+v", res.Verdict, got, fields[2], res.Message, res.CompileOutput, res.Tests)
			}
			contains(t, said, fields[3])
		})
	}
}

func TestUnitTestsInPython(t *testing.T)             { judgeEach(t, "python", "python.txt") }
func TestNoCheatPassesUnitTests(t *testing.T)        { judgeEach(t, "python", "python-cheats.txt") }
func TestBrokenUnitTestsAreJudgeErrors(t *testing.T) { judgeEach(t, "python", "python-broken.txt") }

func TestUnitTestsInJavaScript(t *testing.T) {
	testenv.Tool(t, "node", "install Node.js")
	judgeEach(t, "javascript", "javascript.txt")
}

func TestUnitTestsOnADaemon(t *testing.T) {
	remote := connect(t, daemon(t, native(t, ""), t.TempDir(), ""))
	p := inline(t, judge.Inline{
		TestSetup: "def twice(x): return 2 * x\ndef f(x): 'a stub'\r\n", Functions: []string{"f"},
		TestCode: "\ufeffassert f(2) == twice(2)\r\nassert f(3) == twice(3), 'hidden'",
	})
	res := judged(t, remote, p, python("f = lambda x: x * x"), "AC WA")
	if contains(t, res.Tests[1].Message, "hidden"); strings.Contains(res.Feedback, "hidden") || res.TotalTests != 2 {
		t.Errorf("%+v", res)
	}
}

func TestASleepingSolutionMeetsTheWallLimit(t *testing.T) {
	runner := pooled(t)
	p := inline(t, judge.Inline{TestCode: "import time\ntime.sleep(1.5)\nassert f(0)\nassert f(60)", Functions: []string{"f"}})
	judged(t, runner, p, judge.Submission{Language: "python", Code: "import time\nf = lambda s: not time.sleep(s)", Limits: brig.Limits{Wall: time.Second}}, "AC TLE")
}
