//go:build amd64 || arm64

package gvisor

import (
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestHeldSandboxUsesNoCPUAndGoesOn(t *testing.T) {
	testenv.Root(t)
	testenv.Tool(t, "runsc", "apt install runsc")
	t.Setenv("BRIG_GUEST", testenv.Binary(t, "brig-guest"))
	p := &gvisor{config: Config{Home: home.Home(t.TempDir())}}
	defer func() { must(t, p.Close()) }()
	spec := runtimes.ProbeSpec
	spec.Kept = true
	s, err := p.start(t.Context(), spec)
	must(t, err)
	defer s.box.Close()
	busy, err := s.box.Start(t.Context(), provider.Command{
		Argv: []string{"/bin/sh", "-c", "until [ -e done ]; do :; done"}, Stdout: io.Discard, Stderr: io.Discard,
	})
	must(t, err)
	processes := newTree(s.cmd.Process.Pid)
	for _, hold := range []bool{false, true, false, true, false} {
		processes.complete()
		processes.hold(hold)
		for deadline := time.Now().Add(time.Minute); ; {
			before, err := s.box.Read()
			time.Sleep(100 * time.Millisecond)
			if after, _ := s.box.Read(); (after.CPU == before.CPU) == hold {
				break
			} else if err != nil || time.Now().After(deadline) {
				t.Fatalf("held is %t, and the CPU time went from %s to %s: %v", hold, before.CPU, after.CPU, err)
			}
		}
	}
	must(t, s.box.MakeDir(t.Context(), "done"))
	if exit, err := busy.Wait(); err != nil || exit.Code != 0 || exit.Signal != 0 {
		t.Errorf("after being held: %+v, %v", exit, err)
	}
}

func TestStoppedProcessDiesWithItsLine(t *testing.T) {
	line, holder, err := os.Pipe()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), "sh", "-c", "kill -STOP $$")
	cmd.ExtraFiles = []*os.File{line}
	must(t, cmd.Start())
	killOnHangUp(line, cmd.Process.Pid)
	line.Close()
	holder.Close()
	if err := cmd.Wait(); err == nil || err.Error() != "signal: killed" {
		t.Errorf("it ended with %v", err)
	}
}
