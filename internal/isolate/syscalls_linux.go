//go:build amd64 || arm64

package isolate

import (
	"errors"

	"github.com/brig-sandbox/brig/internal/jail/seccomp"
	"golang.org/x/sys/unix"
)

// The bits of syscall_flags. Each forbids something; 16, for foreign architectures, always holds.
const (
	noKeyrings = 1 << iota
	noVsock
	noFileLocks
	noIOUring
)

// A creation is a call that gives a file its mode. flags is the argument that says whether it does, or -1.
type creation struct {
	call        uint32
	mode, flags int
}

// policy adjusts brig's allow-list to the configuration and the caller.
func (b *box) policy(o *options) (seccomp.Policy, error) {
	flags := b.config.syscallFlags
	if o.syscalls != nil {
		if b.caller.restrained() && flags&^*o.syscalls&(noKeyrings|noVsock|noFileLocks|noIOUring) != 0 {
			return nil, errors.New("only root may use --syscalls to lift a restriction: set syscall_flags in the configuration")
		}
		flags = *o.syscalls
	}
	p := seccomp.Default()
	if flags&noKeyrings == 0 {
		p.Allow(unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY)
	}
	if flags&noVsock == 0 {
		socket := p[unix.SYS_SOCKET]
		socket.Unless = append(socket.Unless, seccomp.All{{Arg: 0, Values: []uint32{unix.AF_VSOCK}}})
		p[unix.SYS_SOCKET] = socket
	}
	if flags&noFileLocks != 0 {
		delete(p, unix.SYS_FLOCK)
		locks := []uint32{unix.F_SETLK, unix.F_SETLKW, unix.F_OFD_SETLK, unix.F_OFD_SETLKW, unix.F_SETLEASE, unix.F_NOTIFY}
		p[unix.SYS_FCNTL] = seccomp.Rule{
			Errno: unix.EPERM, Unless: []seccomp.All{{{Arg: 1, Values: locks, Not: true}}},
			Why: "a lock on a file in /usr can be seen from another box",
		}
	}
	if flags&noIOUring == 0 {
		p.Allow(unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER)
	}
	if _, pinned := b.config.cpus[b.id]; pinned {
		p[unix.SYS_SCHED_SETAFFINITY] = seccomp.Rule{Errno: unix.EPERM, Why: "the box is pinned"}
	}
	if b.caller.restrained() {
		forbidSetuidFiles(p)
	}
	return p, nil
}

func forbidSetuidFiles(p seccomp.Policy) {
	delete(p, unix.SYS_OPENAT2) // its mode is behind a pointer
	for _, c := range append([]creation{
		{unix.SYS_FCHMOD, 1, -1}, {unix.SYS_FCHMODAT, 2, -1}, {unix.SYS_FCHMODAT2, 2, -1},
		{unix.SYS_MKNODAT, 2, -1}, {unix.SYS_OPENAT, 3, 2},
	}, olderCreations...) {
		none := []uint32{0}
		harmless := []seccomp.All{{{Arg: c.mode, Mask: unix.S_ISUID | unix.S_ISGID, Values: none}}}
		if c.flags >= 0 {
			harmless = append(harmless, seccomp.All{{Arg: c.flags, Mask: unix.O_CREAT | unix.O_TMPFILE&^unix.O_DIRECTORY, Values: none}})
		}
		p[c.call] = seccomp.Rule{
			Errno: unix.EPERM, Unless: harmless,
			Why: "a setuid file would keep the box's uid for the caller, after another user's box has been given it",
		}
	}
}
