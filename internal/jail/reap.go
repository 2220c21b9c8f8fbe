//go:build linux && (amd64 || arm64)

package jail

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/script"
)

// programPID is not 1, because process 1 ignores signals that it has no handler for, even from abort().
const programPID = 2

// Linger is how long an ended sandbox waits before it takes itself apart, unless it is closed.
const Linger = time.Millisecond

// prepareToWait makes what process 1 sleeps on, and returns the descriptor that tells of a child's death.
func (l *launch) prepareToWait() (children uintptr) {
	sigchld := l.Words(1 << (unix.SIGCHLD - 1))
	l.Call("restore SIGCHLD", "", unix.SYS_RT_SIGACTION, uintptr(unix.SIGCHLD), l.Space(32), 0, 8)
	l.Call("block SIGCHLD", "", unix.SYS_RT_SIGPROCMASK, unix.SIG_BLOCK, sigchld, 0, 8)
	children = l.opened(l.Call("watch children", "", unix.SYS_SIGNALFD4, everyone, sigchld, 8, unix.SFD_CLOEXEC|unix.SFD_NONBLOCK))
	l.timer = l.opened(l.Call("make a timer", "", unix.SYS_TIMERFD_CREATE, unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC))
	l.ended = script.Value(l.Script, note{kind: noteEnded, watched: [3]unix.PollFd{
		{Fd: control, Events: unix.POLLRDHUP}, {Fd: int32(l.timer), Events: unix.POLLIN}, {Fd: int32(children), Events: unix.POLLIN},
	}})
	return children
}

// reap is the rest of process 1's life. It reads nothing that the program wrote, and keeps only the right
// to kill. That one capability also keeps a program of the same uid from tracing or rescheduling it.
func (l *launch) reap(children uintptr, doors []uintptr) {
	var n note
	status, usage, watched := l.ended+unsafe.Offsetof(n.status), l.ended+unsafe.Offsetof(n.program), l.ended+unsafe.Offsetof(n.watched)
	reap, check, ended, rest, report := new(script.Label), new(script.Label), new(script.Label), new(script.Label), new(script.Label)
	killAll := func() {
		l.Call("kill", "", unix.SYS_KILL, everyone, uintptr(unix.SIGKILL)).OnErrno(unix.ESRCH, script.Next)
	}
	first := len(l.Steps())
	for _, door := range doors {
		l.Call("close", "", unix.SYS_CLOSE, door) // process 2 still has it, so the plan's table stays
	}
	l.setCapabilities(1<<unix.CAP_KILL, 0)

	l.Mark(reap)
	l.Call("wait", "", unix.SYS_WAIT4, everyone, status, unix.WNOHANG|unix.WALL, usage).On(programPID, ended).OnMore(check)
	l.Call("sleep", "", unix.SYS_PPOLL, watched, 3, 0, 0).OnErrno(unix.EINTR, script.Next)
	l.Call("read SIGCHLD", "", unix.SYS_READ, children, l.Space(128), 128).OnErrno(unix.EAGAIN, script.Next)
	l.Mark(check)
	l.Call("look for a reason to stop", "", unix.SYS_PPOLL, watched, 2, l.Words(0, 0), 0).OnZero(reap).OnErrno(unix.EINTR, reap)
	killAll()
	l.Call("wait", "", unix.SYS_WAIT4, programPID, status, unix.WALL, usage)

	l.Mark(ended)
	l.Call("read the clock", "", unix.SYS_CLOCK_GETTIME, unix.CLOCK_MONOTONIC, l.ended+unsafe.Offsetof(n.end))
	killAll()
	l.Mark(rest)
	l.Call("wait", "", unix.SYS_WAIT4, everyone, 0, unix.WALL, 0).OnMore(rest).OnErrno(unix.ECHILD, report)
	l.Mark(report)
	l.Call("read the usage", "", unix.SYS_GETRUSAGE, everyone, l.ended+unsafe.Offsetof(n.rusage)) // RUSAGE_CHILDREN
	l.send(l.ended, noteSize)
	// Exiting tears the namespaces down, which should not compete with the supervisor's reply.
	l.Call("linger", "", unix.SYS_NANOSLEEP, script.Value(l.Script, unix.NsecToTimespec(int64(Linger))), 0).OnError(script.Next)
	last := l.Call("exit", "", unix.SYS_EXIT_GROUP, 0)
	l.reapFrom, l.reapTo = l.Steps()[first].ID(), last.ID()
}
