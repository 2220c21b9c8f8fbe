package daemontest

import (
	_ "embed"
	"os"
	"os/exec"
	"testing"

	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

//go:embed confined.py
var confined string

// RunJudgeClient runs a Python script that has Judge0's and Piston's clients. Both have a public service to fall
// back on, so the script may connect to nothing but the daemon.
func (d *Daemon) RunJudgeClient(t testing.TB, script string) {
	t.Helper()
	const python = "/var/cache/brig-test/judge-clients/py/bin/python"
	if _, err := os.Stat(python); err != nil {
		testenv.Missing(t, "Judge0's and Piston's clients are not installed: run .ci/setup/judge-clients.sh")
	}
	cmd := exec.CommandContext(t.Context(), python, "-B", "-c", confined, script)
	cmd.Env = d.Env()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%s: %v\n%s", script, err, out)
	}
}
