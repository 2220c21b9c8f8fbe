package agent

import (
	"io"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An ordinary system call wakes the runtime's monitor thread, in case it blocks. The agent is idle between
// any two messages, so that would double the cost of each. These calls cannot block, and go unannounced.

func quickIO(trap, fd uintptr, p []byte) (int, syscall.Errno) {
	for {
		n, _, errno := unix.RawSyscall(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
		if errno == 0 {
			return int(n), 0
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}

func quickPoll(epoll int, events []unix.EpollEvent) []unix.EpollEvent {
	for {
		n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
		if errno == 0 {
			return events[:n]
		}
		if errno != unix.EINTR {
			return nil
		}
	}
}

// A quick reads and writes a file or connection that is in non-blocking mode.
type quick struct{ syscall.Conn }

func (q quick) Read(p []byte) (int, error) {
	n, err := q.once(unix.SYS_READ, syscall.RawConn.Read, p)
	if n == 0 && err == nil && len(p) > 0 {
		err = io.EOF
	}
	return n, err
}

func (q quick) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = q.once(unix.SYS_WRITE, syscall.RawConn.Write, p[written:])
		written += n
	}
	return written, err
}

func (q quick) once(trap uintptr, whenReady func(syscall.RawConn, func(uintptr) bool) error, p []byte) (n int, err error) {
	raw, err := q.SyscallConn()
	if err != nil {
		return 0, err
	}
	var errno syscall.Errno
	err = whenReady(raw, func(fd uintptr) bool {
		n, errno = quickIO(trap, fd, p)
		return errno != unix.EAGAIN
	})
	if err == nil && errno != 0 {
		err = errno
	}
	return n, err
}
