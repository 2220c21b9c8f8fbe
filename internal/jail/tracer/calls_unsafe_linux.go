//go:build amd64 || arm64

package tracer

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// An event is the siginfo_t that waitid fills in.
type event struct {
	_, _, code, _     int32
	thread, _, status int32
	_                 [100]byte
}

// The values of si_code for a thread that has ended.
const (
	exited = iota + 1
	killed
	dumped
)

func (e event) ended() bool  { return e.code == exited || e.code == killed || e.code == dumped }
func (e event) killed() bool { return e.code == killed && e.status == int32(unix.SIGKILL) }

// wait waits for what this thread, and no other, traces.
func wait(kind, id, options int) (event, error) {
	for {
		var info unix.Siginfo
		if err := unix.Waitid(kind, id, &info, int(int32(options|unix.WNOTHREAD)), nil); err != unix.EINTR {
			return *(*event)(unsafe.Pointer(&info)), err
		}
	}
}

func ptrace(request, thread, data int) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(thread), 0, uintptr(data), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// A syscallInfo is struct ptrace_syscall_info. value is the call's number before it, and its result after.
type syscallInfo struct {
	_     [3]uint64
	value uint64
	args  [6]uint64
	_     uint64
}

// failed reads is_error, which after a call lies where the arguments did.
func (i syscallInfo) failed() bool { return i.args[0]&0xff != 0 }

func syscallOf(thread int) (info syscallInfo, err error) {
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	if errno != 0 {
		return info, errno
	}
	return info, nil
}
