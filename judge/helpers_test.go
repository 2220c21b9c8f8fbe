package judge_test

import (
	"os"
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

func TestMain(m *testing.M) { testenv.Main(m) }

type files = map[string]string

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, content files) string {
	dir := t.TempDir()
	for name, text := range content {
		name = filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		must(t, os.WriteFile(name, []byte(text), 0o644))
	}
	return dir
}

func source(t *testing.T, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	must(t, err)
	return string(data)
}

func load(t *testing.T, content files) *judge.Problem {
	t.Helper()
	p, err := judge.Load(write(t, content), judge.Settings{})
	must(t, err)
	t.Cleanup(func() { p.Close() })
	return p
}

func native(t *testing.T, config string) brig.Runner {
	if runtime.GOOS != "linux" {
		testenv.Missing(t, "the native provider needs Linux")
	}
	testenv.Tool(t, "python3", "install Python 3")
	runner, err := local.New(local.WithProviders("native"), local.WithConfigFile(filepath.Join(write(t, files{"c": config}), "c")))
	must(t, err)
	t.Cleanup(func() { runner.Close() })
	return runner
}

// patient limits are never reached by accident on a busy machine.
var patient = brig.Limits{CPU: 10 * time.Second, Wall: time.Minute}

func python(code string) judge.Submission {
	return judge.Submission{Language: "python", Code: code, Limits: patient, Jobs: 2}
}

// judged runs a submission, and checks the tests' verdicts, which are given as one string.
func judged(t *testing.T, runner brig.Runner, p *judge.Problem, s judge.Submission, want string) *judge.Result {
	t.Helper()
	res, err := judge.Run(t.Context(), runner, p, s)
	must(t, err)
	var got []string
	first := judge.Accepted
	for _, test := range res.Tests {
		if got = append(got, string(test.Verdict)); first == judge.Accepted {
			first = test.Verdict
		}
	}
	if len(got) == 0 {
		got, first = []string{string(res.Verdict)}, res.Verdict
	}
	if strings.Join(got, " ") != want || res.Verdict != first {
		t.Fatalf("got %s from %v, want %s\n%s%s\n%+v", res.Verdict, got, want, res.Message, res.CompileOutput, res.Tests)
	}
	return res
}

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("%q lacks %q", text, want)
	}
}
