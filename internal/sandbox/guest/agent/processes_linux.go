package agent

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// A process is a line of /proc/PID/stat.
type process struct {
	pid, parent, session int
	state                byte
	// cpu includes the children that the process has waited for.
	cpu           time.Duration
	residentBytes int64
	tag           int64
	threads       int64
}

func parseStat(pid int, stat []byte) (p process, ok bool) {
	// The name comes second, in brackets, and may hold anything.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 23 {
		return p, false
	}
	field := func(number int) int64 { // as proc(5) counts them
		n, _ := strconv.ParseInt(fields[number-3], 10, 64)
		return n
	}
	const tick = 10 * time.Millisecond
	return process{
		pid: pid, state: fields[0][0], parent: int(field(4)), session: int(field(6)),
		cpu:           time.Duration(field(14)+field(15)+field(16)+field(17)) * tick,
		residentBytes: field(24) * int64(os.Getpagesize()), tag: field(25), threads: field(20),
	}, true
}

func everyone(process) bool { return true }

// descendants returns those of the agent's that match, with all of theirs, parents first.
func descendants(match func(process) bool) (found []process) {
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil // this /proc numbers another namespace's processes
	}
	entries, _ := os.ReadDir("/proc")
	children := map[int][]process{}
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
			if p, ok := parseStat(pid, stat); ok {
				children[p.parent] = append(children[p.parent], p)
			}
		}
	}
	var visit func(parent int, matched bool)
	visit = func(parent int, matched bool) {
		family := children[parent]
		delete(children, parent) // pids that were used again during the scan could form a loop
		for _, p := range family {
			matched := matched || match(p)
			if matched {
				found = append(found, p)
			}
			visit(p.pid, matched)
		}
	}
	visit(os.Getpid(), false)
	return found
}

func childless() bool {
	return errors.Is(unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil), unix.ECHILD)
}

// killDescendants stops them all before it kills any, so that the dead make no room for a fork bomb.
func killDescendants(match func(process) bool) {
	for pid := range stopDescendants(match) {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
}

func stopDescendants(match func(process) bool) map[int]bool {
	if childless() {
		return nil
	}
	stopped := map[int]bool{}
	for round, before := 0, -1; round < 100 && len(stopped) > before; round++ {
		before = len(stopped)
		for _, p := range descendants(match) {
			_ = unix.Kill(p.pid, unix.SIGSTOP)
			stopped[p.pid] = true
		}
	}
	return stopped
}

// spread signals all the code's processes. For process 1 the kernel does it in one step, which no fork can
// slip past.
func (a *agent) spread(signal unix.Signal) {
	if a.onGVisor() && os.Getpid() == 1 && (signal == unix.SIGSTOP || signal == unix.SIGCONT) {
		a.spreadAtOnce(signal)
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case os.Getpid() == 1:
		_ = unix.Kill(-1, signal)
	case signal == unix.SIGKILL:
		killDescendants(everyone)
	case signal == unix.SIGSTOP:
		stopDescendants(everyone)
	default:
		for _, p := range descendants(everyone) {
			_ = unix.Kill(p.pid, signal)
		}
	}
}

func (a *agent) measure() *wire.Usage {
	a.mu.Lock() // a child that is reaped meanwhile would be counted twice, or not at all
	defer a.mu.Unlock()
	var reaped unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &reaped)
	usage := &wire.Usage{CPU: time.Duration(reaped.Utime.Nano() + reaped.Stime.Nano())}
	for _, p := range descendants(everyone) {
		usage.CPU += p.cpu
		usage.MemoryBytes += p.residentBytes
	}
	if a.setup.Container {
		a.measureContainer(usage)
	}
	return usage
}

// shed does what the kernel does when a cgroup runs out of memory.
func (a *agent) shed() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	all := descendants(everyone)
	if len(all) == 0 {
		return unix.ESRCH
	}
	largest := slices.MaxFunc(all, func(p, q process) int { return cmp.Compare(p.residentBytes, q.residentBytes) })
	return unix.Kill(largest.pid, unix.SIGKILL)
}
