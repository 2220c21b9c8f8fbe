//go:build amd64 || arm64

package isolate

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A caller is the user on whose behalf the command works.
type caller struct {
	uid, gid uint32
	// privileged says that this process is root, whoever the caller is.
	privileged bool
	// setuid says that an ordinary user started it, and chose its environment.
	setuid bool
	// delegated says that root started it with --as-uid.
	delegated bool
}

func identify() (caller, error) {
	c := caller{uid: uint32(os.Getuid()), gid: uint32(os.Getgid()), privileged: os.Geteuid() == 0}
	c.setuid = c.privileged && c.uid != 0
	if c.privileged {
		return c, nil
	}
	// An ordinary user's isolate obeys its environment, which is safe only if it has gained nothing.
	const atSecure = 23
	if auxv, err := unix.Auxv(); err != nil || slices.Contains(auxv, [2]uintptr{atSecure, 1}) {
		return c, errors.New("isolate is installed with privileges other than setuid root: use mode 4755 and owner root, or mode 755")
	}
	return c, nil
}

func (c *caller) delegate(uid, gid uint32) error {
	if !c.root() {
		return errors.New("only root may use --as-uid and --as-gid")
	}
	c.uid, c.gid, c.delegated = uid, gid, true
	return nil
}

// root says that the caller needs no restraint.
func (c caller) root() bool { return c.privileged && c.uid == 0 }

// restrained says that this process has rights which its caller lacks.
func (c caller) restrained() bool { return c.privileged && c.uid != 0 }

// act calls f with the caller's rights and no others.
//
// Changing the file system uid would not do: it leaves capabilities such as CAP_SYS_PTRACE, which opens
// /proc/PID/root. Only this thread changes, and the runtime never clones a locked thread.
func (c caller) act(f func() error) error {
	if !c.setuid && !c.delegated {
		return f()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	const keep = ^uintptr(0)
	egid := os.Getegid()
	if c.delegated {
		mustSwitch(unix.SYS_SETGROUPS, 0, 0, 0)
	}
	mustSwitch(unix.SYS_SETRESGID, keep, uintptr(c.gid), keep)
	mustSwitch(unix.SYS_SETRESUID, keep, uintptr(c.uid), keep)
	defer mustSwitch(unix.SYS_SETRESGID, keep, uintptr(egid), keep)
	defer mustSwitch(unix.SYS_SETRESUID, keep, 0, keep)
	return f()
}

// mustSwitch ends the process if its credentials are not what the next step counts on. The sandbox dies with it.
func mustSwitch(call, a, b, c uintptr) {
	if _, _, errno := unix.RawSyscall(call, a, b, c); errno != 0 {
		os.Stderr.WriteString(because(errno, "Cannot take the caller's uid and gid").Error() + "\n")
		os.Exit(exitInternal)
	}
}

// write writes as the caller, who chose the file and some of the text. Parts of /proc, and disk quotas,
// go by who writes and not by who opened.
func (c caller) write(fd int, text string) error {
	if text == "" {
		return nil
	}
	return c.act(func() error {
		for rest := []byte(text); len(rest) > 0; {
			n, err := unix.Write(fd, rest)
			if err == unix.EAGAIN {
				_, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, -1)
			}
			if err != nil && err != unix.EINTR {
				return err
			}
			rest = rest[max(n, 0):]
		}
		return nil
	})
}

// environ returns the caller's variables. In a setuid program the Go runtime sets GOTRACEBACK among them.
func (c caller) environ() ([]string, error) {
	if !c.setuid {
		return os.Environ(), nil
	}
	text, err := readFile("/proc/self/environ")
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == 0 }), err
}
