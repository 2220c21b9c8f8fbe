package conformance

import (
	"os"
	"path/filepath"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/judge"
)

func init() {
	Register(
		Case{Name: "judge/verdicts", Run: judgeVerdicts},
		Case{Name: "judge/interactive", Needs: Linux, Run: judgeInteractive},
	)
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
	t.Equal("the wall", []any{res.Tier, res.Provider, res.Enforced}, []any{t.Target.Tier, t.Target.Provider, t.Offered.Enforced})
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
