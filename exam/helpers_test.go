package exam_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/exam"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/local"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// The fingerprints that the Plimsoll project publishes for the two cart-pole controllers.
const (
	staysUp = "63cfd676924a3896127d60c97333677f3b3c804dd764dba001121f6c234a937f"
	falls   = "060d98e8140c03800347c4c947c07b2ab0011c3e6017e9a84529793afbbb53b9"
)

// patient limits are never reached by accident on a busy machine.
var patient = brig.Limits{CPU: time.Minute, Wall: 3 * time.Minute}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("%q lacks %q", text, want)
	}
}

func newRunner(t *testing.T, provider string) brig.Runner {
	if runtime.GOOS != "linux" {
		testenv.Missing(t, "the %s provider needs Linux", provider)
	}
	testenv.Tool(t, "python3", "install Python 3")
	runner, err := local.New(local.WithProviders(provider))
	must(t, err)
	t.Cleanup(func() { runner.Close() })
	return runner
}

func submit(language, code string) exam.Submission {
	return exam.Submission{Request: brig.Request{Language: language, Code: code, Limits: patient}}
}

func submitFile(t *testing.T, path string) exam.Submission {
	code, err := os.ReadFile(path)
	must(t, err)
	return submit(map[string]string{".py": "python", ".js": "javascript", ".sh": "bash"}[filepath.Ext(path)], string(code))
}

func example(t *testing.T, name string) exam.Submission {
	return submitFile(t, "../examples/exam/"+name)
}

func run(t *testing.T, runner brig.Runner, e *exam.Exam, s exam.Submission) *exam.Result {
	t.Helper()
	res, err := exam.Run(t.Context(), runner, e, s)
	must(t, err)
	return res
}

func wantFailure(t *testing.T, res *exam.Result, tick int, cause exam.Cause, message string) {
	t.Helper()
	if res.Passed || res.Cause != cause || *res.FailedAtTick != tick {
		t.Fatalf("got %q after %d ticks (%s), want %q at tick %d\n%s", res.Cause, res.Ticks, res.Message, cause, tick, res.Stderr)
	}
	contains(t, res.Message, message)
}
