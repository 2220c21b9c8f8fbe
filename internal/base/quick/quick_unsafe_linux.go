package quick

import (
	"io"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func transfer(trap, fd uintptr, p []byte) (int, error) {
	for {
		n, _, errno := unix.RawSyscall6(trap, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), 0, 0, 0)
		if errno == 0 {
			return int(n), nil
		}
		if errno != unix.EINTR {
			return 0, errno
		}
	}
}

// Read reads a descriptor that is in non-blocking mode.
func Read(fd int, p []byte) (int, error) { return transfer(unix.SYS_READ, uintptr(fd), p) }

// Reread reads, from its start, one of the kernel's own files of counters.
func Reread(fd int, p []byte) (int, error) { return transfer(unix.SYS_PREAD64, uintptr(fd), p) }

// Poll returns the events that an epoll set has now.
func Poll(epoll int, events []unix.EpollEvent) []unix.EpollEvent {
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

// A File is a pipe or a connection.
type File interface {
	syscall.Conn
	io.Closer
}

// A Stream reads and writes a File that is in non-blocking mode, and waits in the runtime's poller.
type Stream struct{ File }

// On returns the Stream of f.
func On(f File) Stream { return Stream{f} }

func (s Stream) Read(p []byte) (int, error) {
	n, err := s.once(unix.SYS_READ, syscall.RawConn.Read, p)
	if n == 0 && err == nil && len(p) > 0 {
		err = io.EOF
	}
	return n, err
}

func (s Stream) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = s.once(unix.SYS_WRITE, syscall.RawConn.Write, p[written:])
		written += n
	}
	return written, err
}

func (s Stream) once(trap uintptr, whenReady func(syscall.RawConn, func(uintptr) bool) error, p []byte) (int, error) {
	raw, err := s.SyscallConn()
	if err != nil {
		return 0, err
	}
	var done struct {
		n   int
		err error
	}
	err = whenReady(raw, func(fd uintptr) bool {
		done.n, done.err = transfer(trap, fd, p)
		return done.err != unix.EAGAIN //nolint:errorlint // a bare errno
	})
	if err != nil {
		return 0, err
	}
	return done.n, done.err
}
