package conformance

import (
	"maps"
	"os"
	"path/filepath"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/judge"
)

var judgeCases = []Case{
	{Name: "judge/verdicts", Run: judgeVerdicts},
	{Name: "judge/interactive", Needs: Linux, Run: judgeInteractive},
	{Name: "judge/closed stdout", Needs: Linux, Run: judgeClosedStdout},
	{Name: "judge/what contestants expect", Needs: Linux, Run: judgeHabits},
}

// judged requires the tests' verdicts, and that the judgement states the target's wall.
func (t *T) judged(files map[string]string, solution brig.Request, want ...judge.Verdict) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		t.Check(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	problem, err := judge.Load(dir, judge.Settings{})
	t.Check(err)
	defer problem.Close()
	res, err := judge.Run(t.Ctx(), t.Runner, problem, judge.Submission{
		Language: solution.Language, Code: solution.Code, Jobs: 1, Limits: brig.Limits{CPU: patience, Wall: patience},
	})
	t.Check(err)
	var got []judge.Verdict
	for _, test := range res.Tests {
		got = append(got, test.Verdict)
		t.Logf("%s: %s %s %s", test.Name, test.Verdict, test.Message, test.Stderr)
	}
	t.Equal("the verdicts "+res.Message, got, want)
	enforced := maps.Clone(t.Offered.Enforced)
	if files["interactor.py"] != "" && res.Enforced[brig.LimitOutput] == brig.BySampling { // the two shared real pipes
		enforced[brig.LimitOutput] = brig.BySampling
	}
	t.Equal("the wall", []any{res.Tier, res.Provider, res.Enforced}, []any{t.Target.Tier, t.Target.Provider, enforced})
}

func judgeVerdicts(t *T) {
	t.judged(map[string]string{"1.in": "21", "1.out": "42", "2.in": "1", "2.out": "3", "3.in": "x", "3.out": ""},
		t.Either("print(2 * int(input()))", `console.log(2 * JSON.parse(require("fs").readFileSync(0, "utf8")))`),
		judge.Accepted, judge.WrongAnswer, judge.RuntimeError)
}

func judgeInteractive(t *T) {
	t.judged(map[string]string{
		"1.in": "21", "1.out": "42", "judge.toml": `compare = "tokens"`,
		"interactor.py": "import sys\nprint(open(sys.argv[1]).read(), flush=True)\nopen(sys.argv[2], 'w').write(input())",
	}, Python("print(2 * int(input()))"), judge.Accepted)
}

// In judgeClosedStdout each side reads to the end of its input while the other is still running.
func judgeClosedStdout(t *T) {
	t.judged(map[string]string{
		"1.in":          "",
		"interactor.py": "import os, sys\nos.write(1, b'21')\nos.close(1)\nsys.exit(sys.stdin.read() != '42\\n')",
	}, Python("import sys\nprint(2 * int(sys.stdin.read()))"), judge.Accepted)
	t.judged(map[string]string{
		"1.in": "", "interactor.py": "import sys\nprint(2 * int(sys.stdin.read()))",
	}, Python("import os\nos.write(1, b'21')\nos.close(1)\nassert input() == '42'"), judge.Accepted)
}

func judgeHabits(t *T) {
	t.judged(map[string]string{"1.in": "21", "1.out": "42 1"}, Python(`import os, resource
for size in -1, 1 << 27: resource.setrlimit(resource.RLIMIT_STACK, (size, -1))
print(2 * int(os.read(0, os.fstat(0).st_size)), os.environ["ONLINE_JUDGE"])`), judge.Accepted)
}
