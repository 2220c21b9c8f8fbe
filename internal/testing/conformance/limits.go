package conformance

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
)

const mib = 1 << 20

var limitCases = []Case{
	{Name: "limits/wall", Run: wallLimit},
	{Name: "limits/cpu", Run: cpuLimit},
	{Name: "limits/extra-cpu", Needs: Linux, Run: extraCPU},
	{Name: "limits/memory", Run: memoryLimit},
	{Name: "limits/memory-of-a-tree", Needs: Linux, Run: memoryOfTree},
	{Name: "limits/processes", Needs: Linux, Run: processLimit},
	{Name: "limits/disk", Needs: Linux, Run: diskLimit},
	{Name: "limits/per-process", Needs: Linux, Run: perProcessLimits},
	{Name: "limits/output", Run: outputLimit},
	{Name: "limits/keep", Run: keepLimit},
}

// enforces reports whether the provider claims to hold a limit at all. Where it does not, all that it
// promises is to refuse a strict request.
func (t *T) enforces(limit brig.Limit) bool {
	t.Helper()
	if t.Offered.Enforced[limit] != brig.NotEnforced {
		return true
	}
	req := t.marked()
	req.Strict = true
	t.Refused(req, brig.ErrUnsupported)
	return false
}

func (t *T) sampled(limit brig.Limit) bool { return t.Offered.Enforced[limit] == brig.BySampling }

func wallLimit(t *T) {
	req := t.Either(`print("hi"); `+sleepPython, `console.log("hi"); `+sleepJavaScript)
	// On a loaded machine the interpreter may need longer than the limit to start.
	for req.Limits.Wall = t.Scale(time.Second); ; req.Limits.Wall *= 3 {
		res := t.Want(req, brig.WallLimit)
		t.WantHit(res, brig.LimitWall)
		if res.Usage.Wall < req.Limits.Wall*9/10 || res.Usage.Wall > req.Limits.Wall+patience/2 {
			t.Errorf("with a limit of %v the run took %v", req.Limits.Wall, res.Usage.Wall)
		}
		if res.Stdout != "" || req.Limits.Wall > patience/4 {
			t.Equal("stdout", res.Stdout, "hi\n")
			return
		}
	}
}

// cpuLimit spins where a careless provider does not look: in a child of a sleeping parent, or in a
// built-in function that ignores the JavaScript engine's interrupt.
func cpuLimit(t *T) {
	if !t.enforces(brig.LimitCPU) {
		return
	}
	req := JavaScript("Array.prototype.reverse.call({length: 2 ** 50})")
	if t.Has(Linux) {
		req = Bash("(while :; do :; done) & sleep 999")
	}
	req.Limits.CPU = t.Scale(300 * time.Millisecond)
	res := t.Want(req, brig.CPULimit)
	t.Equal("the limits hit", res.LimitsHit, []brig.Limit{brig.LimitCPU})
	if res.Usage.CPU < req.Limits.CPU*9/10 || res.Usage.CPU > req.Limits.CPU+t.Scale(10*time.Second) {
		t.Errorf("with a limit of %v the run used %v", req.Limits.CPU, res.Usage.CPU)
	}
}

func extraCPU(t *T) {
	if !t.enforces(brig.LimitCPU) {
		return
	}
	req := Python("import time\nsum(range(5_000_000))\nwhile time.process_time() < 0.2: pass\nprint('done')")
	req.Limits.CPU, req.Limits.ExtraCPU = 10*time.Millisecond, time.Minute
	res := t.Want(req, brig.CPULimit)
	t.Equal("stdout", res.Stdout, "done\n")
	t.Equal("exit code", res.ExitCode, 0)
}

func memoryLimit(t *T) {
	if !t.enforces(brig.LimitMemory) {
		return
	}
	// It pauses, so that a sampler sees the peak.
	within := t.Either(`import time; held = b"x" * (32 << 20); time.sleep(0.3); print("held")`,
		`const held = new Uint8Array(32 << 20).fill(1); setTimeout(() => console.log("held", held.length), 300)`)
	within.Limits.MemoryBytes = 192 * mib
	res := t.Want(within, brig.OK)
	t.Contains("stdout", res.Stdout, "held")
	if res.Usage.MemoryBytes < 30*mib || len(res.LimitsHit) > 0 {
		t.Errorf("want 32 MiB or more reported and no limit hit, got %s", Describe(res))
	}

	// It stops short of harming a host that fails to stop it.
	greedy := t.Either(`held = [b"x" * (4 << 20) + bytes([i]) for i in range(250)]; `+sleepPython,
		`const held = []; while (held.length < 250) held.push(new Uint8Array(4 << 20).fill(1)); `+sleepJavaScript)
	greedy.Limits.MemoryBytes = 128 * mib
	t.WantHit(t.Want(greedy, brig.MemoryLimit), brig.LimitMemory)
}

// memoryOfTree has six processes, each well within the limit.
func memoryOfTree(t *T) {
	if !t.enforces(brig.LimitMemory) {
		return
	}
	req := Python(Program("share_out.py"))
	req.Limits.MemoryBytes = 128 * mib
	t.WantHit(t.Want(req, brig.MemoryLimit), brig.LimitMemory)
}

func processLimit(t *T) {
	if !t.enforces(brig.LimitProcesses) {
		return
	}
	req := Python(Program("spawn.py"))
	req.Limits.Processes, req.Args = 8, []string{"7", "0"}
	if t.sampled(brig.LimitProcesses) {
		req.Args[0] = "2"
	}
	control := t.Prints(req, req.Args[0]+"\n")
	if t.Offered.Enforced[brig.LimitProcesses] == brig.ByCgroup {
		t.Equal("the limits hit", control.LimitsHit, []brig.Limit{})
	}

	req.Args = []string{"60", fmt.Sprint(t.Scale(300 * time.Millisecond).Seconds())} // the pause is for providers that learn of a full table by looking
	if t.sampled(brig.LimitProcesses) {
		req.Args[1] = "60"
	}
	res := t.Do(req)
	t.WantHit(res, brig.LimitProcesses)
	if !t.sampled(brig.LimitProcesses) {
		t.WantStatus(res, brig.OK)
		t.Equal("children started", res.Stdout, "7\n")
	}
}

func diskLimit(t *T) {
	if !t.enforces(brig.LimitDisk) {
		return
	}
	const limit = 8
	req := Python(Program("fill.py"))
	req.Limits.DiskBytes, req.Args = limit*mib, []string{"6", "0"}
	t.Equal("the limits hit", t.Prints(req, "6\n").LimitsHit, []brig.Limit{})

	req.Args = []string{"60", "60"}
	res := t.Want(req, brig.DiskLimit)
	t.WantHit(res, brig.LimitDisk)
	if written, err := strconv.Atoi(strings.TrimSpace(res.Stdout)); !t.sampled(brig.LimitDisk) && (err != nil || written > limit) {
		t.Errorf("%q MiB were written under a limit of %d", res.Stdout, limit)
	}
}

func perProcessLimits(t *T) {
	req := Bash(`ulimit -s; ulimit -n; ulimit -n 5000 2>&- || echo fixed
head -c 1000000 /dev/zero >small && echo fits; exec head -c 3000000 /dev/zero >large`)
	req.Limits = brig.Limits{StackBytes: 64 * mib, OpenFiles: 100, FileBytes: 2 * mib}
	t.Equal("stdout", t.Want(req, brig.DiskLimit).Stdout, "65536\n100\nfixed\nfits\n")
}

func outputLimit(t *T) {
	req := t.Either(`import sys
while True: print("x" * 999); print("y" * 999, file=sys.stderr)`,
		`for (;;) { console.log("x".repeat(999)); console.error("y".repeat(999)) }`)
	req.Limits.OutputBytes = 100_000
	res := t.Want(req, brig.OutputLimit)
	t.Equal("bytes of output", len(res.Stdout)+len(res.Stderr), 100_000)
	if !slices.Equal(res.LimitsHit, []brig.Limit{brig.LimitOutput}) {
		t.Errorf("want the output limit alone to stop the program, got %s", Describe(res))
	}
}

// keepLimit is also the control of outputLimit: it writes exactly as much as it may.
func keepLimit(t *T) {
	size := 100_000_000
	if t.Target.Slowdown > 1 || !t.Has(Linux) {
		size = 3_000_000
	}
	req := t.Either(fmt.Sprintf(`print("START"); print("x" * %d); print("END")`, size),
		fmt.Sprintf(`console.log("START"); console.log("x".repeat(%d)); console.log("END")`, size))
	req.Limits.OutputBytes = int64(size + len("START\n\nEND\n"))
	res := t.Want(req, brig.OK)
	if len(res.Stdout) != mib || !strings.HasPrefix(res.Stdout, "START\nxxx") || !strings.HasSuffix(res.Stdout, "xxx\nEND\n") {
		t.Errorf("want 1 MiB with both ends, got %d bytes: %.20q", len(res.Stdout), res.Stdout)
	}
	t.Equal("dropped bytes", res.DroppedBytes, req.Limits.OutputBytes-mib)
}
