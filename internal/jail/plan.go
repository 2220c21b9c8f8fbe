//go:build linux && (amd64 || arm64)

package jail

import (
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/script"
)

const (
	// control is the descriptor of the socket to the supervisor, until the program's own are put in place.
	control = 0
	// cwd is AT_FDCWD as an argument.
	cwd = uintptr(1<<64 + unix.AT_FDCWD)
	// everyone is -1 as an argument.
	everyone = ^uintptr(0)
	// maxPassed is how many descriptors fit in one message.
	maxPassed = 253
)

// A plan is a script, with the descriptor table that its process will have. The kernel always gives out
// the lowest free descriptor, so later steps can name one that an earlier step has yet to open.
type plan struct {
	*script.Script
	open map[int]bool
}

func newPlan(s *script.Script) *plan { return &plan{s, map[int]bool{control: true}} }

func (p *plan) nextFD() int {
	fd := 0
	for p.open[fd] {
		fd++
	}
	p.open[fd] = true
	return fd
}

// opened takes the descriptor that a step returns, and makes sure that it is the one foreseen.
func (p *plan) opened(step *script.Step) uintptr {
	fd := p.nextFD()
	step.Expect(fd)
	return uintptr(fd)
}

func (p *plan) openFile(path string, flags, mode uintptr) uintptr {
	return p.opened(p.Call("open", path, unix.SYS_OPENAT, cwd, p.String(path), flags|unix.O_CLOEXEC|unix.O_NOCTTY, mode))
}

func (p *plan) close(fds ...uintptr) {
	for _, fd := range fds {
		p.Call("close", "", unix.SYS_CLOSE, fd)
		delete(p.open, int(fd))
	}
}

func (p *plan) dup(from, to int, flags uintptr) {
	p.Call("arrange descriptors", "", unix.SYS_DUP3, uintptr(from), uintptr(to), flags)
	p.open[to] = true
}

// writeFile returns the address of the text.
func (p *plan) writeFile(path, text string, flags uintptr) uintptr {
	fd, at := p.openFile(path, unix.O_WRONLY|flags, 0o444), p.String(text)
	p.Call("write", path, unix.SYS_WRITE, fd, at, uintptr(len(text))).Expect(len(text))
	p.close(fd)
	return at
}

func (p *plan) prctl(what string, option uintptr, args ...uintptr) *script.Step {
	return p.Call(what, "", unix.SYS_PRCTL, append([]uintptr{option}, args...)...)
}

// setCapabilities leaves exactly the capabilities in the mask, which covers the first 32.
func (p *plan) setCapabilities(mask, inheritable uint32) {
	header := script.Value(p.Script, unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3})
	data := script.Value(p.Script, [2]unix.CapUserData{{Effective: mask, Permitted: mask, Inheritable: inheritable}})
	p.Call("set capabilities", "", unix.SYS_CAPSET, header, data)
}

// message lays out a struct msghdr.
func (p *plan) message(data, size, rights, rightsSize uintptr) uintptr {
	return p.Words(0, 0, p.Words(data, size), 1, rights, rightsSize, 0)
}

// receiveInto reads a message from the supervisor, with up to n descriptors.
func (p *plan) receiveInto(what string, data, size uintptr, n int) *script.Step {
	space := uintptr(unix.CmsgSpace(4 * n))
	header := p.message(data, size, p.Space(space), space)
	return p.Call(what, "", unix.SYS_RECVMSG, uintptr(p.ReportFD), header, unix.MSG_CMSG_CLOEXEC).OnZero(script.Fail)
}

// receive takes n descriptors from the supervisor.
func (p *plan) receive(what string, n int) []uintptr {
	fds := make([]uintptr, n)
	if n > 0 {
		p.receiveInto(what, p.Space(1), 1, n)
	}
	for i := range fds {
		fds[i] = uintptr(p.nextFD())
	}
	return fds
}

// send gives the supervisor a note, with descriptors.
func (p *plan) send(note uintptr, size uintptr, fds ...uintptr) *script.Step {
	var rights []byte
	if len(fds) > 0 {
		numbers := make([]int, len(fds))
		for i, fd := range fds {
			numbers[i] = int(fd)
		}
		rights = unix.UnixRights(numbers...)
	}
	header := p.message(note, size, p.Bytes(rights), uintptr(len(rights)))
	return p.Call("write to the supervisor", "", unix.SYS_SENDMSG, uintptr(p.ReportFD), header, unix.MSG_NOSIGNAL)
}

// A note is a message from the sandbox. A script.Report has the same first two fields, with an address as
// its kind. Only steps from before execve, and process 1, hold the socket that notes travel on.
type note struct {
	kind   uint64
	result int64

	setupCPU unix.Timespec // from noteParked on

	start, end unix.Timespec // these and the rest only in noteEnded
	status     int32
	_          int32
	watched    [3]unix.PollFd // the supervisor, the wall timer, SIGCHLD
	rusage     unix.Rusage
	program    unix.Rusage // of process 2, and those that it waited for
}

const (
	noteMounted = iota + 1 // carries the directories that the supervisor asked for
	noteParked
	noteEnded
	noteHeld // carries the wall-time limit's timer

	noteSize = unsafe.Sizeof(note{})
)

func hasNUL(texts ...string) bool {
	for _, text := range texts {
		if strings.IndexByte(text, 0) >= 0 {
			return true
		}
	}
	return false
}

// Privileged reports whether sandboxes get a host uid of their own.
func Privileged() bool { return os.Geteuid() == 0 }
