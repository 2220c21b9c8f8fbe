//go:build linux && (amd64 || arm64)

package jail

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A polled descriptor is waited for in Go's poller. A goroutine that waits in a system call keeps its processor
// until the runtime notices, and a busy supervisor would spend a tenth of its time on that.
type polled struct {
	file *os.File
	raw  syscall.RawConn
}

// poll takes charge of a descriptor, which goes on blocking for those who use it directly.
func poll(fd int) *polled {
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_NONBLOCK) // what makes os.NewFile use the poller
	p := &polled{file: os.NewFile(uintptr(fd), "sandbox")}
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, 0)
	p.raw, _ = p.file.SyscallConn()
	return p
}

// await returns once there is something to read, or the deadline, which may be zero, has passed. It may
// return sooner, and does for a nil descriptor, so it only ever comes before a call that waits too.
func (p *polled) await(deadline time.Time) {
	if p == nil || p.file.SetReadDeadline(deadline) != nil {
		return
	}
	_ = p.raw.Read(func(fd uintptr) bool {
		n, err := unix.Ppoll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, new(unix.Timespec), nil)
		return n != 0 || err != nil
	})
}
