package agent

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// os/exec cannot set limits between fork and exec, and a helper program would cost a second exec and
// threads of its own. So the child runs a list of system calls that was made before the fork.

// A step is one system call in the child.
type step struct {
	trap uintptr
	args [4]uintptr
	// what names the step in an error. A step without a name may fail.
	what string
}

// A script is the child's steps, with the memory that they point to.
type script struct {
	steps []step
	held  []any
}

func (s *script) add(what string, trap uintptr, args ...uintptr) {
	st := step{trap: trap, what: what}
	copy(st.args[:], args)
	s.steps = append(s.steps, st)
}

// address keeps *p on the heap, where it does not move, for as long as the script.
func address[T any](s *script, p *T) uintptr {
	s.held = append(s.held, p)
	return uintptr(unsafe.Pointer(p))
}

func (s *script) text(text string) uintptr { return address(s, &append([]byte(text), 0)[0]) }

func (s *script) texts(texts []string) uintptr {
	list := make([]uintptr, len(texts)+1)
	for i, text := range texts {
		list[i] = s.text(text)
	}
	return address(s, &list[0])
}

// A failure is what the child reports when a named step fails.
type failure struct{ Step, Errno uint32 }

// fork starts a child that runs the script with every signal blocked. If a step fails, the child writes a
// failure to report and exits.
func (s *script) fork(report int) (pid int, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, before unix.Sigset_t
	all.Val[0] = ^all.Val[0]
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &before); err != nil {
		return 0, err
	}
	failed := new(failure)
	child, errno := forkAndRun(s.steps, uintptr(report), failed, address(s, failed))
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) // it has just worked with the same arguments
	runtime.KeepAlive(s)
	if errno != 0 {
		return 0, errno
	}
	return int(child), nil
}

// The child has no runtime: it must not allocate, grow its stack or be preempted.
//
//go:nosplit
//go:norace
//go:noinline
func forkAndRun(steps []step, report uintptr, failed *failure, failedAt uintptr) (uintptr, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		return pid, errno
	}
	for i := range steps {
		s := &steps[i]
		if _, _, errno = syscall.RawSyscall6(s.trap, s.args[0], s.args[1], s.args[2], s.args[3], 0, 0); errno != 0 && len(s.what) > 0 {
			failed.Step, failed.Errno = uint32(i), uint32(errno)
			break
		}
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, report, failedAt, unsafe.Sizeof(*failed), 0, 0, 0)
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 127, 0, 0, 0, 0, 0)
	}
}
