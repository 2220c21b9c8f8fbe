//go:build linux && (amd64 || arm64)

package jail

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/script"
)

// connect makes the socket, and returns process 1's end.
func (s *Sandbox) connect() (theirs int, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if s.socket = pair[0]; s.launch.spec.Spares != nil {
		s.polled = poll(s.socket)
	}
	if err := unix.SetsockoptInt(s.socket, unix.SOL_SOCKET, unix.SO_PASSCRED, 1); err != nil { // tells process 2's id
		unix.Close(pair[1])
		return -1, err
	}
	return pair[1], nil
}

func (s *Sandbox) sendFDs(fds []int) error {
	if len(fds) == 0 {
		return nil
	}
	return s.send([]byte{0}, fds)
}

// send writes to the sandbox. If that has already given up, the error is the one that it left.
func (s *Sandbox) send(data []byte, fds []int) error {
	s.inUse.Lock()
	defer s.inUse.Unlock()
	err := s.write(data, fds)
	if errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
		if failure := s.until(func() bool { return s.ended != nil }); failure != nil {
			return failure
		}
	}
	if err != nil {
		return &SetupError{Step: "write to the sandbox", Err: err}
	}
	return nil
}

func (s *Sandbox) write(data []byte, fds []int) (err error) {
	if len(data) > lastWordsOffset {
		return unix.E2BIG
	}
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	for err = unix.EINTR; err == unix.EINTR; {
		err = unix.Sendmsg(s.socket, data, rights, nil, unix.MSG_NOSIGNAL)
	}
	return err
}

// until reads notes until the condition holds or the sandbox has failed.
func (s *Sandbox) until(done func() bool) error {
	for s.failure == nil && !done() {
		s.polled.await(time.Time{})
		s.readNote()
	}
	return s.failure
}

func (s *Sandbox) readNote() {
	var n note
	var rights [64 + 4*maxPassed]byte
	size, rightsSize, _, _, err := unix.Recvmsg(s.socket, script.Memory(&n), rights[:], unix.MSG_CMSG_CLOEXEC)
	switch {
	case err == unix.EINTR || err == unix.ECONNRESET: // a reset is reported once, ahead of the notes still queued
	case err != nil || size == 0:
		s.failure = fmt.Errorf("the sandbox's init ended without a report: %w", errors.Join(err, io.ErrUnexpectedEOF))
		if s.execution == nil {
			s.failure = &SetupError{Step: "build the sandbox", Err: s.failure}
		}
	case n.kind == noteMounted:
		s.takeHandles(rights[:rightsSize])
	case n.kind == noteParked:
		s.mu.Lock()
		s.parked, s.setupCPU = true, time.Duration(n.setupCPU.Nano())
		s.program, _ = parseControl(rights[:rightsSize])
		s.mu.Unlock()
	case n.kind == noteHeld:
		_, s.timer = parseControl(rights[:rightsSize])
	case n.kind == noteEnded:
		if s.ended = new(n); !s.parked {
			s.failure = &SetupError{Step: "build the sandbox", Err: errors.New("it was killed before it was ready")}
		}
	case s.execution != nil && s.execution.lastTry != nil && n.kind == s.execution.lastTry.ID():
		s.execFailed(unix.Errno(-n.result))
	default:
		s.failure = s.explain(script.Report{ID: n.kind, Result: n.result})
	}
}

func (s *Sandbox) execFailed(errno unix.Errno) {
	next := s.execution.lastWords(errno)
	if errno == unix.ETXTBSY && s.dir >= 0 { // only files in WorkDir were written by this process
		if next = s.execution.retry(); next == nil {
			s.failure = &SetupError{"execute", s.execution.program.Argv[0], errno}
			return
		}
	}
	_ = s.write(next, nil) // fails only if the sandbox is being killed
}

func (s *Sandbox) explain(r script.Report) error {
	scripts := []*script.Script{s.launch.Script}
	if s.first != nil {
		scripts = append(scripts, s.first)
	}
	if s.execution != nil {
		scripts = append(scripts, s.execution.Script)
	}
	for _, from := range scripts {
		what, object, err := from.Explain(r)
		switch {
		case err != nil && r.ID >= s.launch.reapFrom && r.ID <= s.launch.reapTo: // the program may be running
			return fmt.Errorf("the sandbox's init failed: %s: %w", what, err)
		case err != nil:
			return &SetupError{what, object, err}
		}
	}
	return &SetupError{Step: "start the sandbox's init", Err: fmt.Errorf("result %d", r.Result)}
}

// parseControl returns who sent a note, and the descriptors that came with it.
func parseControl(data []byte) (sender int, fds []int) {
	messages, _ := unix.ParseSocketControlMessage(data)
	for _, m := range messages {
		if credentials, err := unix.ParseUnixCredentials(&m); err == nil {
			sender = int(credentials.Pid)
		} else {
			fds, _ = unix.ParseUnixRights(&m)
		}
	}
	return sender, fds
}

func (s *Sandbox) takeHandles(rights []byte) {
	l := s.launch
	_, fds := parseControl(rights)
	if l.spec.WorkDir == "" {
		fds = slices.Insert(fds, 0, -1)
	}
	if len(fds) != 2+l.tmpfs+l.ipc {
		closeAll(fds...)
		s.failure = &SetupError{Step: "receive the sandbox's directories", Err: unix.EMFILE}
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dir, s.proc, s.tmpfs, s.ipc, s.mounted = fds[0], fds[1], fds[2:2+l.tmpfs], fds[2+l.tmpfs:], true
}
