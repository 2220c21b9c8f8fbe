package agent

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

const (
	// stopTime is how long the code may take to stop, and drainTime how long its output may take to leave.
	stopTime, drainTime = 10 * time.Second, 200 * time.Millisecond
	// callTime is the wait for a thread in a call that nothing interrupts. The parent of a vfork never leaves its call.
	callTime = 250 * time.Millisecond
)

// A freezer holds the code's threads as a debugger does. SIGSTOP would not serve: the code can see it and undo it,
// and gVisor hangs up on a process group in which one process is reaped while another is stopped.
//
// The agent's mu guards it.
type freezer struct {
	// tracer runs functions on the one thread that the kernel takes orders from.
	tracer  chan func()
	threads map[int]*thread
}

type thread struct {
	stopped bool
	// signal was on its way to the thread when that stopped.
	signal unix.Signal
}

func newFreezer() *freezer {
	f := &freezer{tracer: make(chan func()), threads: map[int]*thread{}}
	go func() {
		runtime.LockOSThread() // so the thread ends with this function, and the kernel frees whatever it still traces
		for do := range f.tracer {
			do()
		}
	}()
	return f
}

func (f *freezer) trace(do func()) {
	done := make(chan struct{})
	f.tracer <- func() { do(); close(done) }
	<-done
}

// seize reports whether there was nothing left to stop.
func (f *freezer) seize(sparingCalls bool) (still bool) {
	still = true
	for _, p := range descendants(everyone) {
		for id, state := range p.threadStates() {
			t := f.threads[id]
			if t == nil && unix.PtraceSeize(id) == nil {
				_ = unix.PtraceInterrupt(id) // it fails only if the thread has ended
				f.threads[id], still = &thread{}, false
			}
			// A thread that one of the code's own traces cannot be seized, and counts only while that holds it.
			held := t != nil && t.stopped || t == nil && state == 't'
			still = still && (held || state == 'Z' || state == 'X' || state == 'D' && t != nil && sparingCalls)
		}
	}
	return still
}

// threadStates has the letter of each thread's state, by its id.
func (p process) threadStates() map[int]byte {
	states := map[int]byte{p.pid: p.state}
	dir := "/proc/" + strconv.Itoa(p.pid) + "/task/"
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if id, _ := strconv.Atoi(entry.Name()); id != p.pid {
			stat, _ := os.ReadFile(dir + entry.Name() + "/stat")
			thread, _ := parseStat(id, stat)
			states[id] = thread.state
		}
	}
	return states
}

// notice takes in what a wait has said of a thread. A nil freezer holds none.
func (f *freezer) notice(id int, status unix.WaitStatus) {
	if f == nil {
		return
	}
	if delete(f.threads, id); status.Stopped() {
		t := &thread{stopped: true}
		if event := status >> 16; event == 0 {
			t.signal = status.StopSignal()
		}
		f.threads[id] = t
	}
}

// pass lets a stopped thread go, by a request that takes the signal which it was about to get.
func (t *thread) pass(request, id int) bool {
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(id), 0, uintptr(t.signal), 0, 0)
	return errno == 0
}

// release ends the freezer. It needs mu.
func (a *agent) release() {
	f := a.freezer
	if a.onGVisor() {
		a.stopAgain()
	}
	f.trace(func() {
		for id, t := range f.threads {
			t.pass(unix.PTRACE_DETACH, id)
		}
	})
	close(f.tracer)
	a.freezer = nil
}

// stopAgain takes each thread through one more stop, in which it runs none of its code. Under gVisor a thread that
// gets SIGCONT while it is held owes its tracer that stop, and with no tracer would stay in it for good.
func (a *agent) stopAgain() {
	f := a.freezer
	var owing []int
	f.trace(func() {
		for id, t := range f.threads {
			if t.stopped && unix.PtraceInterrupt(id) == nil && t.pass(unix.PTRACE_CONT, id) {
				*t, owing = thread{}, append(owing, id)
			}
		}
	})
	running := func(id int) bool { return f.threads[id] != nil && !f.threads[id].stopped }
	for began := time.Now(); slices.ContainsFunc(owing, running) && time.Since(began) < stopTime/4; {
		if !a.reapOne() {
			time.Sleep(100 * time.Microsecond)
		}
	}
}

// freeze stops the code until thaw, which must follow even an error.
func (a *agent) freeze() error {
	a.freezing.Lock()
	defer a.freezing.Unlock()
	if !a.holdWithin(stopTime) {
		return errors.New("one of the sandbox's processes cannot be stopped, perhaps because a debugger runs it")
	}
	// What has been printed belongs to this host alone, unless that is slow to take it.
	for began := time.Now(); !a.drained() && time.Since(began) < drainTime; {
		time.Sleep(time.Millisecond)
	}
	return a.checkAddresses()
}

func (a *agent) holdWithin(most time.Duration) bool {
	for began := time.Now(); !a.holdAll(time.Since(began) > callTime); time.Sleep(time.Millisecond) {
		if time.Since(began) > most {
			return false
		}
	}
	return true
}

func (a *agent) holdAll(sparingCalls bool) (still bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.freezer == nil {
		a.freezer = newFreezer()
	}
	for a.reapOne() {
	}
	a.freezer.trace(func() { still = a.freezer.seize(sparingCalls) })
	return still
}

func (a *agent) drained() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, c := range a.commands {
		if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(c.relay.epoll), Events: unix.POLLIN}}, 0); ready != 0 {
			return false
		}
	}
	return true
}

func (a *agent) thaw(machine *wire.Machine) (err error) {
	if machine != nil {
		err = Refresh(*machine)
	}
	a.freezing.Lock()
	defer a.freezing.Unlock()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.abandon()
	if a.freezer != nil {
		a.release()
	}
	return err
}

// spreadAtOnce stops or continues the code while that is held, so that under gVisor no process reaps a child while
// another of its group is stopped.
func (a *agent) spreadAtOnce(signal unix.Signal) {
	a.freezing.Lock()
	defer a.freezing.Unlock()
	a.mu.Lock()
	frozen := a.freezer != nil
	a.mu.Unlock()
	if !frozen {
		a.holdWithin(2 * callTime) // what it misses gets the signal all the same
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.reapOne() {
	}
	_ = unix.Kill(-1, signal)
	if signal == unix.SIGSTOP { // or a process's other threads would run until one has taken the signal
		for _, p := range descendants(func(p process) bool { return p.threads > 1 }) {
			for id := range p.threadStates() {
				_ = unix.Tgkill(p.pid, id, signal)
			}
		}
	}
	if !frozen {
		a.release()
	}
}
