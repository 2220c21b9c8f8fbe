package walltest

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

const mib = 1 << 20

// small has the memory for Python and little more.
var small = brig.Limits{MemoryBytes: 48 * mib, CPU: 2 * time.Minute, Wall: 2 * time.Minute}

// InputIsNotTheCodesMemory gives a run, and a session's run, a file of input that is far over the memory limit.
func InputIsNotTheCodesMemory(t *testing.T, runner brig.Runner) {
	t.Helper()
	const size = 150 * mib
	req := conformance.Python("import os; print(os.fstat(0).st_size)")
	req.Stdin, req.Cold = strings.Repeat("x", size), true
	want := func(res *brig.Result, err error) {
		t.Helper()
		testenv.Check(t, err)
		if res.Stdout != fmt.Sprintln(size) || len(res.LimitsHit) > 0 || res.Usage.MemoryBytes > small.MemoryBytes {
			t.Errorf("want the input's size and little memory, got %s", conformance.Describe(res))
		}
	}
	session, err := runner.OpenSession(t.Context(), brig.SessionRequest{Limits: small})
	testenv.Check(t, err)
	defer session.Close(t.Context())
	want(session.Run(t.Context(), req))
	greedy := conformance.Python("import time; held = b'x' * (130 << 20); time.sleep(20)")
	greedy.Cold = true
	if res, err := session.Run(t.Context(), greedy); err != nil || res.Status != brig.MemoryLimit {
		t.Errorf("after the input has gone, its room is still there: %+v, %v", res, err)
	}
	req.Limits = small
	want(runner.Run(t.Context(), req))
}

// hoards are ways to hold 120 MiB that no process's resident size shows.
var hoards = map[string]string{
	"a memfd": "fd = os.memfd_create('x')\nfor _ in range(120): os.write(fd, bytes(1 << 20))",
	"a shared mapping": "m = mmap.mmap(-1, 120 << 20)\nfor at in range(0, 120 << 20, 1 << 20):\n" +
		"    m[at:at + (1 << 20)] = b'x' * (1 << 20); m.madvise(mmap.MADV_DONTNEED, at, 1 << 20)",
	"pipes": "for _ in range(120):\n    _, w = os.pipe(); fcntl.fcntl(w, fcntl.F_SETPIPE_SZ, 1 << 20); os.write(w, b'x' * (1 << 20))",
}

// HoardingIsStopped requires each named way of hiding memory to meet the limit, and to work under a larger one.
func HoardingIsStopped(t *testing.T, runner brig.Runner, ways ...string) {
	t.Helper()
	for _, way := range ways {
		code := "import fcntl, mmap, os, time\n" + hoards[way]
		Prints(t, runner, conformance.Python(code), "")
		req := conformance.Python(code + "\ntime.sleep(20)")
		req.Limits = small
		if res, err := runner.Run(t.Context(), req); err != nil || res.Status != brig.MemoryLimit {
			t.Errorf("%s: want memory_limit, got %+v, %v", way, res, err)
		}
	}
}

// unwaited burns CPU time in one child after another, none of which is waited for.
const unwaited = `
import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for _ in range(40):
    r, w = os.pipe()
    if os.fork() == 0:
        start = time.process_time()
        while time.process_time() < start + 0.1: sum(range(100_000))
        os._exit(0)
    os.close(w); os.read(r, 1)
`

// UnwaitedChildrenCount requires 4 s in such children to meet a limit of 1 s.
func UnwaitedChildrenCount(t *testing.T, runner brig.Runner) {
	t.Helper()
	req := conformance.Python(unwaited)
	req.Limits = brig.Limits{CPU: time.Second, Wall: 2 * time.Minute}
	if res, err := runner.Run(t.Context(), req); err != nil || res.Status != brig.CPULimit {
		t.Errorf("want cpu_limit, got %+v, %v", res, err)
	}
}

// KeptBoxIsGoverned requires a kept box to say what it holds, and to yield as seen from outside by yields.
func KeptBoxIsGoverned(t *testing.T, p provider.Provider, yields func() bool) {
	t.Helper()
	defer func() { testenv.Check(t, p.Close()) }()
	box, err := p.Start(t.Context(), provider.Spec{Kept: true, Limits: brig.Limits{MemoryBytes: 128 * mib, Processes: 16, DiskBytes: 64 * mib}})
	testenv.Check(t, err)
	defer box.Close()
	before, err := box.Read()
	testenv.Check(t, err)
	testenv.Check(t, box.WriteFile(t.Context(), "file", strings.NewReader(strings.Repeat("x", 32*mib)), 0o644))
	if after, err := box.Read(); err != nil || before.HeldBytes <= 0 || after.HeldBytes < before.HeldBytes+16*mib {
		t.Errorf("a file of 32 MiB took the box from %+v to %+v: %v", before, after, err)
	}
	for _, yield := range []bool{false, true, false} {
		box.Yield(yield)
		testenv.Eventually(t, fmt.Sprint("yielding is ", yield), func() bool { return yields() == yield })
	}
	process, err := box.Start(t.Context(), provider.Command{Argv: []string{"/bin/sleep", "999"}, Stdout: io.Discard, Stderr: io.Discard})
	testenv.Check(t, err)
	const terminate = 15
	testenv.Check(t, box.SignalAll(t.Context(), terminate))
	if exit, err := process.Wait(); err != nil || exit.Signal != terminate {
		t.Errorf("after a signal to all: %+v, %v", exit, err)
	}
}

// Idle reports whether one of the cgroups has been told to let the others go first.
func Idle(cgroups []string) bool {
	return slices.ContainsFunc(cgroups, func(dir string) bool {
		return below(dir+"/cpu.weight", 10) || below(dir+"/cpu.shares", 100)
	})
}

func below(file string, bound int) bool {
	text, _ := os.ReadFile(file)
	n, err := strconv.Atoi(strings.TrimSpace(string(text)))
	return err == nil && n < bound
}
