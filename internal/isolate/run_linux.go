//go:build amd64 || arm64

package isolate

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/brig-sandbox/brig/internal/jail"
	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"golang.org/x/sys/unix"
)

// run runs one program. However it ends, short of SIGKILL, the box goes back to its creator.
func (b *box) run(o *options) (report, error) {
	w, err := b.open()
	if err != nil {
		return report{}, err
	}
	spec, program, err := w.plan(o)
	if err != nil {
		return report{}, err
	}
	if o.cg {
		spec.Cgroups = findCgroups(b.caller, b.config)
		defer spec.Cgroups.Close()
	}
	if o.verbose > 0 { // now, because a write can block and nothing may while the program runs
		_ = b.caller.write(unix.Stderr, w.narrate(spec, program))
	}
	sandbox, err := b.start(spec)
	if err != nil {
		return report{}, o.explain(err)
	}
	// The sandbox builds itself meanwhile.
	caught := killOnSignal(sandbox)
	var exit jail.Exit
	if err = w.lend(o.specialFiles); err == nil {
		exit, err = supervise(sandbox, program, o)
	}
	// Close comes first: no process of the run may be alive when the files change hands.
	undoErr := cmp.Or(sandbox.Close(), w.reclaim(o.specialFiles))

	var r report
	if err == nil {
		r = o.verdict(exit)
		r.usage.sampled = !spec.Cgroups.Memory()
	}
	if sig := unix.Signal(caught.Load()); sig != 0 && (err != nil || exit.Killed) {
		r, err = interrupted(sig, r.usage), nil
	}
	if err = cmp.Or(o.explain(err), undoErr); err != nil {
		return report{status: "XX", message: err.Error(), usage: r.usage}, nil
	}
	return r, nil
}

func (w *workspace) plan(o *options) (spec jail.Spec, program jail.Program, err error) {
	spec = jail.Spec{
		HostUID: int(w.record.guest.uid), HostGID: int(w.record.guest.gid),
		Limits:       cgroup.Limits{MemoryBytes: o.cgMem.bytes(), Processes: int64(o.processes)},
		ShareNetwork: o.shareNet, ShareSession: o.ttyHack,
	}
	policy, err := w.policy(o)
	if err != nil {
		return spec, program, err
	}
	spec.Filter = policy.Compile()
	if spec.Mounts, err = w.mounts(o); err == nil {
		program, err = o.program(w.caller)
	}
	return spec, program, err
}

func supervise(sandbox *jail.Sandbox, program jail.Program, o *options) (jail.Exit, error) {
	if o.cpu > 0 || o.cgMem > 0 {
		if err := stayAwake(); err != nil {
			return jail.Exit{}, err
		}
	}
	if o.ttyHack {
		undo, err := lendTerminal(sandbox)
		if err != nil {
			return jail.Exit{}, err
		}
		defer undo()
	}
	if err := sandbox.Exec(program); err != nil {
		return jail.Exit{}, err
	}
	return sandbox.Wait()
}

// verdict follows isolate's order: a program that was out of time is TO, however it then ended.
func (o *options) verdict(exit jail.Exit) report {
	r := report{usage: &usage{
		cpu: exit.CPU, wall: exit.Wall, maxRSS: jail.PeakBytes(exit.Rusage),
		voluntary: exit.Rusage.Nvcsw, forced: exit.Rusage.Nivcsw,
		cg: o.cg, cgMem: exit.MemoryBytes, outOfMemory: exit.OutOfMemory,
	}}
	const overCPU, overWall = "Time limit exceeded", "Time limit exceeded (wall clock)"
	switch status := exit.Status; {
	case exit.OutOfCPU && exit.Killed:
		r.status, r.message, r.killed = "TO", overCPU, true
	case exit.OutOfWall && exit.Killed:
		r.status, r.message, r.killed = "TO", overWall, true
	case o.cpu > 0 && exit.CPU > o.cpu:
		r.status, r.message = "TO", overCPU
	case exit.OutOfWall:
		r.status, r.message = "TO", overWall
	case status.Signaled():
		r.signal = int(status.Signal())
		r.status, r.message = "SG", "Caught fatal signal "+strconv.Itoa(r.signal)
	case status.ExitStatus() != 0:
		r.exited, r.code = true, status.ExitStatus()
		r.status, r.message = "RE", "Exited with error status "+strconv.Itoa(r.code)
	default:
		r.exited = true
	}
	return r
}

func interrupted(sig unix.Signal, u *usage) report {
	if interrupts(sig) {
		return report{status: "SG", message: "Interrupted", signal: int(sig), killed: true, usage: u}
	}
	return report{status: "XX", message: "Sandbox keeper received fatal signal " + strconv.Itoa(int(sig)), killed: true, usage: u}
}

// narrate describes a run for --verbose.
func (w *workspace) narrate(spec jail.Spec, program jail.Program) string {
	var b strings.Builder
	say := func(format string, args ...any) { b.WriteString(oneLine(fmt.Sprintf(format, args...)) + "\n") }
	say("Box %d is %s, with uid %d and gid %d; cgroups: %s", w.id, w.path(), spec.HostUID, spec.HostGID, spec.Cgroups.Version())
	for _, m := range spec.Mounts {
		access := "read-only"
		if m.Writable {
			access = "writable"
		}
		if m.Kind == jail.Bind || m.Kind == jail.FileSystem {
			say("%s is %s, %s", m.Target, m.Source, access)
		}
	}
	for _, variable := range program.Env {
		say("Environment: %s", variable)
	}
	return b.String()
}
