//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

const asCommand = "BRIG_SOAK_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) == "" {
		testenv.Main(m)
	}
	main()
}

func TestAShortSoak(t *testing.T) {
	testenv.Root(t)
	testenv.Tool(t, "nats-server", "apt install nats-server, which goes in /usr/sbin")
	testenv.Binary(t, "brig-guest")
	cmd := exec.Command("/proc/self/exe", "-runs", "1000", "-rounds", "1", "-bin", filepath.Dir(testenv.Binary(t, "brig")))
	cmd.Env = append(os.Environ(), asCommand+"=1")
	out, err := cmd.CombinedOutput()
	if t.Logf("\n%s", out); err != nil {
		t.Fatal(err)
	}
}

func TestEachKindOfTrialRejectsAWrongAnswer(t *testing.T) {
	for _, draw := range mix {
		trial := draw("mine")
		if trial.check(&brig.Result{Status: trial.status, Stdout: "another's\n"}) == nil || trial.check(&brig.Result{Status: brig.Signaled}) == nil {
			t.Errorf("%q accepts a wrong answer", trial.req.Argv)
		}
	}
}
