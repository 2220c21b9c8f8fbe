//go:build amd64 || arm64

// Package tracer follows a process and all that descend from it, where no cgroup does.
//
// The kernel forgets the CPU time of a child whose parent ignores SIGCHLD, and no filter can tell that a
// parent does. A tracer sees every process end before anyone else, so none goes uncounted.
package tracer

import (
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A Call is a system call for which a seccomp filter said SECCOMP_RET_TRACE. Its thread waits meanwhile.
type Call struct {
	Thread int
	Number uint64
	Args   [6]uint64
}

// A Hook sees a Call before it is made. If it returns a function, that is given the result of a call that succeeds.
type Hook func(Call) func(result uint64)

// A Tracer follows one tree of processes, until the last has ended. It names them by their ids on the host.
type Tracer struct {
	root int

	// A process in live has not been reaped, so while mu is held its id is its own.
	mu     sync.Mutex
	live   map[int]bool // true once Kill was called for it
	ended  time.Duration
	killed int64
	hold   bool
	// ancestors has an entry for each thread.
	ancestors map[int]int

	// The rest belongs to the tracing thread.
	hook    Hook
	after   map[int]func(uint64)
	holding bool
	held    map[int]resumption
}

// A resumption is how a stopped thread is to go on.
type resumption struct{ request, signal int }

// Follow starts to trace a process that has one thread and no children yet, under a filter that refuses
// CLONE_UNTRACED. newHook is called first. The processes die if this one does.
func Follow(pid int, newHook func(*Tracer) Hook) (*Tracer, error) {
	const options = unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE |
		unix.PTRACE_O_TRACESECCOMP | unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_EXITKILL
	t := &Tracer{root: pid, live: map[int]bool{pid: false}, ancestors: map[int]int{}, after: map[int]func(uint64){}, held: map[int]resumption{}}
	t.hook = newHook(t)
	seized := make(chan error)
	go func() {
		runtime.LockOSThread() // only the thread that seized may make requests
		defer runtime.UnlockOSThread()
		err := ptrace(unix.PTRACE_SEIZE, pid, options)
		if seized <- err; err == nil {
			t.serve()
		}
	}()
	return t, <-seized
}

func (t *Tracer) serve() {
	for {
		// A traced thread counts as a clone, and the ordinary children that this thread may have do not.
		e, err := wait(unix.P_ALL, 0, unix.WEXITED|unix.WSTOPPED|unix.WNOWAIT|unix.WCLONE)
		switch {
		case err != nil: // none is left
			return
		case e.ended():
			t.bury(e)
		default:
			_, _ = wait(unix.P_PID, int(e.thread), unix.WSTOPPED|unix.WNOHANG|unix.WALL) // it may have been killed since
			t.resume(int(e.thread), t.handle(int(e.thread), int(e.status)))
		}
		t.applyHold()
	}
}

// bury counts a thread's process if that has ended with it, and then leaves it to its parent.
func (t *Tracer) bury(e event) {
	id := int(e.thread)
	delete(t.after, id)
	delete(t.held, id)
	t.mu.Lock()
	defer t.mu.Unlock()
	if cpu, ok := ProcessCPU(id); ok {
		if t.ended += cpu; e.killed() && !t.live[id] {
			t.killed++
		}
	}
	delete(t.live, id)
	delete(t.ancestors, id)
	_, _ = wait(unix.P_PID, id, unix.WEXITED|unix.WNOHANG|unix.WALL)
}

func (t *Tracer) handle(thread, status int) resumption {
	const returning = unix.SIGTRAP | 0x80
	switch why, signal := status>>8, unix.Signal(status&0xff); {
	case why == unix.PTRACE_EVENT_STOP && signal != unix.SIGTRAP: // job control
		t.meet(thread)
		return resumption{request: unix.PTRACE_LISTEN}
	case why == unix.PTRACE_EVENT_STOP: // new, interrupted or continued
		t.meet(thread)
	case why == unix.PTRACE_EVENT_FORK || why == unix.PTRACE_EVENT_VFORK || why == unix.PTRACE_EVENT_CLONE:
		t.descend(thread)
	case why == unix.PTRACE_EVENT_SECCOMP:
		if info, err := syscallOf(thread); err == nil {
			if after := t.hook(Call{thread, info.value, info.args}); after != nil {
				t.after[thread] = after
				return resumption{request: unix.PTRACE_SYSCALL}
			}
		}
	case why == 0 && signal == returning:
		if info, err := syscallOf(thread); err == nil && !info.failed() && t.after[thread] != nil {
			t.after[thread](info.value)
		}
		delete(t.after, thread)
	case why == 0:
		return resumption{unix.PTRACE_CONT, int(signal)}
	}
	return resumption{request: unix.PTRACE_CONT}
}

func (t *Tracer) meet(thread int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, isProcess := ProcessCPU(thread); isProcess && !t.live[thread] {
		t.live[thread] = false
	}
}

// descend notes the child that a thread has just made, unless that has ended already.
func (t *Tracer) descend(thread int) {
	message, err := unix.PtraceGetEventMsg(thread)
	child := int(message)
	if err != nil || unix.Kill(child, 0) == unix.ESRCH {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ancestors[child] = t.ancestors[thread]
	if _, isProcess := ProcessCPU(child); isProcess {
		t.ancestors[child]++
	}
}

// Ancestors counts the forks between the first process and another, also those of processes that have ended.
func (t *Tracer) Ancestors(pid int) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.ancestors[pid]
}

func (t *Tracer) resume(thread int, r resumption) {
	if t.holding && unix.Tgkill(t.root, thread, 0) != nil {
		t.held[thread] = r
		return
	}
	_ = ptrace(r.request, thread, r.signal) // fails if it has been killed
}

// Hold stops every process but the first, or lets them go on. Unlike with SIGSTOP, their parents are not
// told, and no signal of theirs can undo it. It does not wait.
func (t *Tracer) Hold(hold bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.hold = hold
	if _, ok := t.live[t.root]; ok {
		_ = unix.Kill(t.root, unix.SIGCONT) // harmless, and it always wakes the tracing thread
	}
}

func (t *Tracer) applyHold() {
	t.mu.Lock()
	changed := t.hold != t.holding
	t.holding = t.hold
	t.mu.Unlock()
	switch {
	case changed && t.holding:
		for _, pid := range t.Processes() {
			if pid != t.root {
				for _, thread := range Threads(pid) {
					_ = ptrace(unix.PTRACE_INTERRUPT, thread, 0)
				}
			}
		}
	case changed:
		for thread, r := range t.held {
			t.resume(thread, r)
		}
		clear(t.held)
	}
}

// Processes lists those that have neither ended nor been given to Kill.
func (t *Tracer) Processes() []int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(t.live)), func(pid int) bool { return t.live[pid] })
}

// CPU returns the time used by all the processes that there have been.
func (t *Tracer) CPU() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	total := t.ended
	for pid := range t.live {
		cpu, _ := ProcessCPU(pid)
		total += cpu
	}
	return total
}

// Kill kills one of the Processes, if it still is one.
func (t *Tracer) Kill(pid int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, ok := t.live[pid]; ok {
		t.live[pid] = true
		_ = unix.Kill(pid, unix.SIGKILL)
	}
}

// Killed counts the processes that died of a SIGKILL that was not Kill's.
func (t *Tracer) Killed() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.killed
}

// ProcessCPU returns the time that a process's own threads have used. It is false for another thread's id.
func ProcessCPU(pid int) (time.Duration, bool) {
	const scheduler = 2 // CPUCLOCK_SCHED
	var now unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|scheduler), &now)
	return time.Duration(now.Nano()), err == nil
}

// Threads lists the threads of a process.
func Threads(pid int) (ids []int) {
	entries, _ := os.ReadDir("/proc/" + strconv.Itoa(pid) + "/task")
	for _, entry := range entries {
		if id, err := strconv.Atoi(entry.Name()); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}
