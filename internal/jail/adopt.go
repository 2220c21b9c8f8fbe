//go:build linux && (amd64 || arm64)

package jail

import (
	"errors"
	"maps"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/jail/script"
)

// An Adoption moves a process that root has forked into a sandbox, in place of a program. The process ends
// up in the namespaces, cgroup, uid and filter that a program would have, by the same steps.
type Adoption struct {
	// Script is for the child to run, in script.Callable.
	Script []byte
	// FDs must be at AdoptionFD, AdoptionFD+1 and so on in the child. The first is the pid namespace,
	// which the parent enters before it forks.
	FDs []int

	own    []int
	script *script.Script
}

// AdoptionFD is where an Adoption's descriptors start.
const AdoptionFD = 200

// Adopt prepares an Adoption whose script will be at base. Of the program it takes Dir, Rlimits, and Files,
// whose highest descriptor is the one that a failure is reported on.
func (s *Sandbox) Adopt(base uintptr, program Program) (_ *Adoption, err error) {
	if err := s.Ready(); err != nil {
		return nil, err
	}
	if groups := s.launch.spec.Cgroups; !s.launch.privileged || s.launch.spec.InnerID == 0 || !groups.Processes() || !groups.Memory() || !groups.CPU() {
		return nil, errors.New("only a sandbox of root's, with a user namespace and cgroups, can adopt a process")
	}
	a := &Adoption{script: script.New(base)}
	defer func() {
		if err != nil {
			a.Close()
		}
	}()
	entered := []string{"pid", "mnt", "net", "ipc", "uts", "cgroup", "user"}
	if a.own, err = s.openNamespaces(entered...); err != nil {
		return nil, err
	}
	doors, err := s.group.SideDoors()
	if a.own = append(a.own, doors...); err != nil {
		return nil, err
	}
	a.FDs = slices.Clone(a.own)
	at := func(i int) uintptr { return uintptr(AdoptionFD + i) }

	l := *s.launch
	l.plan = newPlan(a.script)
	targets := slices.Sorted(maps.Keys(program.Files))
	last := targets[len(targets)-1]
	l.ReportFD = AdoptionFD + len(a.FDs) + len(targets) - 1
	for _, target := range targets {
		l.dup(AdoptionFD+len(a.FDs), target, 0)
		a.FDs = append(a.FDs, program.Files[target])
	}
	l.ReportFD = last
	for i := range doors {
		l.Call("join the cgroup", "", unix.SYS_WRITE, at(len(entered)+i), l.String("0"), 1)
	}
	l.Call("start a session", "", unix.SYS_SETSID)
	for i := 1; i < len(entered)-1; i++ {
		l.Call("enter the namespace", entered[i], unix.SYS_SETNS, at(i), 0)
	}
	l.Call("close descriptors", "", unix.SYS_CLOSE_RANGE, uintptr(last+1), AdoptionFD-1, 0)
	l.offerToKiller()
	l.takeIDs()
	l.Call("enter the namespace", "user", unix.SYS_SETNS, at(len(entered)-1), unix.CLONE_NEWUSER)
	l.Call("close descriptors", "", unix.SYS_CLOSE_RANGE, uintptr(last+1), 1<<32-1, 0)
	l.dropCapabilities()
	l.resetSignals()
	l.loadFilter()
	l.Call("chdir", program.Dir, unix.SYS_CHDIR, l.String(program.Dir))
	(&execution{plan: l.plan, program: program}).limit(&l)
	l.prctl("own /proc/self", unix.PR_SET_DUMPABLE, 1).Then(script.Return) // as execve would
	if tamper != nil {
		tamper(a.script)
	}
	a.Script = a.script.Link()
	return a, nil
}

func (s *Sandbox) openNamespaces(names ...string) (fds []int, err error) {
	for _, name := range names {
		fd, err := unix.Openat(s.proc, strconv.Itoa(programPID)+"/ns/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err != nil {
			return fds, &SetupError{"open the namespace", name, err}
		}
		fds = append(fds, fd)
	}
	return fds, nil
}

// Explain returns the error in what a child that failed wrote.
func (a *Adoption) Explain(written []byte) error {
	var r script.Report
	copy(script.Memory(&r), written)
	if what, object, err := a.script.Explain(r); err != nil {
		return &SetupError{what, object, err}
	}
	return &SetupError{Step: "adopt a process", Err: errors.New("it ended without a report")}
}

// Close closes the descriptors that Adopt opened.
func (a *Adoption) Close() { closeAll(a.own...) }

// Hold is Exec for a sandbox that has adopted its program. Process 2 lets go of its descriptors and
// sleeps, the clocks start, and Wait returns after a limit or Kill. Only the adopted process's parent knows
// how that ended.
func (s *Sandbox) Hold(cpu, wall time.Duration) error {
	before, err := s.group.Totals()
	if err != nil {
		return &SetupError{Step: "read the cgroup", Err: err}
	}
	s.mu.Lock()
	s.setupCPU, s.last.CPU = before.CPU, 0
	s.mu.Unlock()
	e := s.launch.startClocks(Program{CPU: cpu, Wall: wall})
	e.Call("close descriptors", "", unix.SYS_CLOSE_RANGE, 0, 1<<32-1, 0)
	sleep := e.Mark(new(script.Label))
	e.Call("sleep", "", unix.SYS_PPOLL, 0, 0, 0, 0).OnError(sleep)
	s.execution = e
	return s.send(e.Link(), nil)
}

// StartPrivileged starts a command with the sandbox's files and its empty network, but as root, with every
// capability and no limit. It is no wall: run only the operator's code with it.
func (s *Sandbox) StartPrivileged(cmd *exec.Cmd) error {
	if err := s.Ready(); err != nil {
		return err
	}
	s.launch.spec.Spares = nil // the command stays in the network namespace
	fds, err := s.openNamespaces("mnt", "net", "ipc", "uts")
	defer closeAll(fds...)
	if err != nil {
		return err
	}
	return cgroup.OnSpareThread(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return err
		}
		for _, fd := range fds {
			if err := unix.Setns(fd, 0); err != nil {
				return err
			}
		}
		return cmd.Start()
	})
}
