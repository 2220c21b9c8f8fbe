package rootcheck

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/walltest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	systemPython = "\n[languages.python]\ncommand = \"/usr/bin/python3\"\n[languages.javascript]\ncommand = \"builtin\"\n"
	nobody       = 65534
)

var patient = brig.Limits{CPU: testenv.Patience, Wall: testenv.Patience}

// onEach runs a test as root on native and on gvisor, with the start of a configuration.
func onEach(t *testing.T, test func(t *testing.T, config string)) {
	testenv.Root(t)
	testenv.Tool(t, "runsc", "see docs/reference/providers.md")
	walltest.UseAgent(t)
	for _, provider := range []string{"native", "gvisor"} {
		t.Run(provider, func(t *testing.T) {
			t.Parallel()
			test(t, "providers = [\""+provider+"\"]"+systemPython)
		})
	}
}

func localRunner(t *testing.T, config string) brig.Runner {
	runner := conformance.Local(t, config)
	t.Cleanup(func() { testenv.Check(t, runner.Close()) })
	return runner
}

type session struct {
	brig.Session
	t *testing.T
}

func open(t *testing.T, runner brig.Runner, req brig.SessionRequest) session {
	t.Helper()
	req.Limits.CPU, req.Limits.Wall = patient.CPU, patient.Wall
	s, err := runner.OpenSession(t.Context(), req)
	testenv.Check(t, err)
	t.Cleanup(func() {
		if req.Key == "" {
			_, _ = s.Close(context.Background())
		}
	})
	return session{s, t}
}

func (s session) run(req brig.Request) *brig.Result {
	s.t.Helper()
	res, err := s.Run(s.t.Context(), req)
	testenv.Check(s.t, err)
	return res
}

// prints runs a script as a user, and wants it to succeed with this output.
func (s session) prints(user, script, want string) {
	s.t.Helper()
	if res := s.run(brig.Request{Language: "bash", Code: "set -e; " + script, User: user}); res.Status != brig.OK || res.Stdout != want {
		s.t.Errorf("%s: want %q, got %s", script, want, conformance.Describe(res))
	}
}

func (s session) gives(code, want string) *brig.Result {
	s.t.Helper()
	res := s.run(conformance.Python(code))
	if res.Status != brig.OK || res.Value != want {
		s.t.Errorf("%s: want %s, got %q, %+v, %s", code, want, res.Value, res.Exception, conformance.Describe(res))
	}
	return res
}

func (s session) snapshot() *brig.Snapshot {
	s.t.Helper()
	made, err := s.Snapshot(s.t.Context(), brig.SnapshotRequest{})
	testenv.Check(s.t, err)
	return made
}

func write(t *testing.T, name, text string, mode os.FileMode) {
	t.Helper()
	testenv.Check(t, os.MkdirAll(filepath.Dir(name), 0o755))
	testenv.Check(t, os.WriteFile(name, []byte(text), mode))
}

func wantFile(t *testing.T, name, want string) {
	t.Helper()
	if got, err := os.ReadFile(name); err != nil || string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", name, got, err, want)
	}
}
