//go:build linux

package native_test

import (
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/jail/meter"
	"github.com/brig-sandbox/brig/internal/sandbox/native"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/tinyelf"
)

// The measure is CPU time against CPU time, which other load on the machine takes from both alike.
func TestABoxThatYieldsLeavesTheCPUToRuns(t *testing.T) {
	runner, _ := bothWays(t)
	p := native.New(native.Config{})
	defer p.Close()
	box, err := p.Start(t.Context(), provider.Spec{
		Kept: true, Limits: brig.Limits{MemoryBytes: 256 << 20, Processes: 64, DiskBytes: 1 << 20, StackBytes: 8 << 20, OpenFiles: 256},
	})
	check(t, err)
	defer box.Close()
	spent := func() time.Duration {
		r, err := box.Read()
		check(t, err)
		return r.CPU
	}
	// Each spinner has a session of its own, and so a share of its own where the kernel groups by session.
	spinners, err := box.Start(t.Context(), provider.Command{
		Argv: []string{"sh", "-c", `mkfifo go; exec 3<>go; for i in $(seq 40); do setsid sh -c 'read a <&3; while :; do :; done' & done; seq 40 >&3`},
		Env:  []string{"PATH=" + provider.Path}, Stdout: os.Stderr, Stderr: os.Stderr,
	})
	check(t, err)
	_, err = spinners.Wait()
	check(t, err)

	box.Yield(true)
	req := conformance.Python("import time\nwhile time.process_time() < 0.3: pass")
	req.Limits.Wall = time.Minute
	before := spent()
	res, err := runner.Run(t.Context(), req)
	check(t, err)
	// Without yielding, each core would give the box as much as the run gets, or 40 times that in all. It
	// may have the cores that the run leaves.
	left := time.Duration(runtime.NumCPU()-1) * res.Usage.Wall
	if took := spent() - before; res.Status != brig.OK || took > min(left, 3*time.Duration(runtime.NumCPU())*res.Usage.CPU)+time.Second {
		t.Errorf("the box spent %v beside %s", took, conformance.Describe(res))
	}

	box.Yield(false)
	for before, deadline := spent(), time.Now().Add(time.Minute); spent()-before < 100*time.Millisecond; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the box did not go on")
		}
	}
}

func TestHeldBytesCoverFilesAndPipes(t *testing.T) {
	_, dir := bothWays(t, "hoard")
	p := native.New(native.Config{})
	defer p.Close()
	for _, way := range []string{"anonymous", "unlinked", "segments", "pairs"} {
		box, err := p.Start(t.Context(), provider.Spec{
			Limits: brig.Limits{MemoryBytes: 256 << 20, Processes: 8, DiskBytes: 128 << 20, StackBytes: 8 << 20, OpenFiles: 1024},
		})
		check(t, err)
		check(t, box.WriteFile(t.Context(), "input", strings.NewReader(strings.Repeat("x", 8<<20)), 0o644))
		check(t, box.WriteFile(t.Context(), "a", strings.NewReader(read(t, filepath.Join(dir, "hoard"))), 0o755))
		process, err := box.Start(t.Context(), provider.Command{Argv: []string{"./a", way, "32", "stay"}, Stdout: os.Stderr, Stderr: os.Stderr})
		check(t, err)
		ended := make(chan error)
		go func() { _, err := process.Wait(); ended <- err }()
		var r meter.Reading
		for deadline := time.Now().Add(time.Minute); r.HeldBytes < 32<<20 && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
			r, err = box.Read()
			check(t, err)
		}
		if r.HeldBytes < 32<<20 || r.HeldBytes > 128<<20 {
			t.Errorf("%s: 40 MiB are held as %d bytes", way, r.HeldBytes)
		}
		process.Kill()
		check(t, errors.Join(<-ended, box.Close()))
	}
}

// While the jail is built there is a moment when the way to /dev/shm leads to the host's. Each box is
// written to a little later than the last.
func TestAnEarlyWriteToDevShmStaysInTheSandbox(t *testing.T) {
	p := native.New(native.Config{})
	defer p.Close()
	canary := "/dev/shm/brig-canary-" + rand.Text()
	defer os.Remove(canary)
	for i := range 200 {
		box, err := p.Start(t.Context(), provider.Spec{
			Limits: brig.Limits{MemoryBytes: 64 << 20, Processes: 8, DiskBytes: 1 << 20, StackBytes: 8 << 20, OpenFiles: 64},
		})
		check(t, err)
		check(t, box.WriteFile(t.Context(), "first", strings.NewReader(""), 0o644)) // waits for /box alone
		for start := time.Now(); time.Since(start) < time.Duration(i)*5*time.Microsecond; {
		}
		err = box.WriteFile(t.Context(), canary, strings.NewReader("x"), 0o644)
		if err == nil {
			var process provider.Process
			process, err = box.Start(t.Context(), provider.Command{Argv: []string{"/bin/test", "-s", canary}, Stdout: os.Stderr, Stderr: os.Stderr})
			check(t, err)
			if exit, err := process.Wait(); err != nil || exit.Code != 0 {
				t.Errorf("box %d lacks the file: %+v, %v", i, exit, err)
			}
		}
		check(t, errors.Join(err, box.Close()))
		if _, err := os.Lstat(canary); err == nil {
			t.Fatalf("box %d wrote to the host", i)
		}
	}
}

func TestAKillForAnEnclosingLimitIsNotTheProgramsFault(t *testing.T) {
	if !inner() {
		testenv.Root(t)
		groups := cgroup.Find("")
		defer groups.Close()
		if groups.Version() != "v1" {
			t.Skip("on cgroup v2 the test's own group would have to be delegated")
		}
		for uid, enforced := range map[int]string{0: "memory=cgroup", ordinaryUser: "memory=sampled"} {
			around, err := groups.New(cgroup.Limits{MemoryBytes: 200 << 20})
			check(t, err)
			cmd := again(t, "^"+t.Name()+"$", uid, enforcedVariable+"="+enforced)
			out, err := outputIn(around, cmd)
			check(t, around.Remove())
			judge(t, out, err, t.Name())
		}
		return
	}
	runner := conformance.Local(t, `providers = ["native"]`)
	defer runner.Close()
	wantEnforced(t, runner)
	run := places(runner)["run"]
	if res := run(t, brig.Limits{}, conformance.Bash("cat /proc/self/oom_score_adj; kill -9 $$")); res.Status != brig.Signaled || res.Stdout != "1000\n" {
		t.Errorf("a program that kills itself: %s", conformance.Describe(res))
	}
	if res := run(t, brig.Limits{MemoryBytes: 16 << 20}, program(tinyelf.Touch(100<<20), brig.Limits{})); res.Status != brig.MemoryLimit {
		t.Errorf("past its own limit: %s", conformance.Describe(res))
	}
	const want = "ran out of memory"
	greedy := program(tinyelf.Touch(300<<20), brig.Limits{})
	if res, err := runner.Run(t.Context(), greedy); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("a run got %+v, %v", res, err)
	}
	session, err := runner.OpenSession(t.Context(), brig.SessionRequest{})
	check(t, err)
	defer session.Close(t.Context())
	for i, req := range []brig.Request{greedy, conformance.Python(`held = b"x" * (300 << 20)`)} {
		if res, err := session.Run(t.Context(), req); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("call %d got %+v, %v", i, res, err)
		}
	}
}

func outputIn(group *cgroup.Group, cmd *exec.Cmd) (string, error) {
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	err := group.Start(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	return out.String(), err
}
