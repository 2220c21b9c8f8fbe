package dialogue

import (
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// pipeBytes is the most that the kernel gives an ordinary user by default.
const pipeBytes = 1 << 20

// Join offers to start the program on descriptors of this kernel, and waits to learn whether the other's
// provider can too. If so it returns a stdin and a stdout, for the caller to close. If not it returns nil, and
// the bytes go through Read and Write.
func (s *Side) Join(ctx context.Context) (files []int, err error) {
	defer context.AfterFunc(ctx, func() { s.change(func() { s.carried = true }) })()
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.Broadcast()
	if s.willing = true; s.other.willing && !s.carried {
		if err := errors.Join(s.makePipe(), s.other.makePipe()); err != nil {
			return nil, err
		}
	}
	for s.r == nil || s.other.r == nil {
		if s.carried {
			return nil, nil
		}
		s.changed.Wait()
	}
	stdin, err := reopen(s.other.r, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	stdout, err := reopen(s.r, unix.O_WRONLY)
	if err != nil {
		unix.Close(stdin)
		return nil, err
	}
	s.probed = time.Now()
	return []int{stdin, stdout}, nil
}

func (s *Side) makePipe() (err error) {
	if s.r, s.w, err = os.Pipe(); err != nil {
		return err
	}
	return control(s.r, func(fd int) error {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, pipeBytes) // a user past its quota keeps a small one
		// The two programs have different uids, and each may open its end again, as /dev/stdin or /dev/stdout.
		return unix.Fchmod(fd, 0o666)
	})
}

// reopen gives an end of a pipe that shares no flags with brig's own.
func reopen(pipe *os.File, mode int) (end int, err error) {
	err = control(pipe, func(fd int) (err error) {
		end, err = unix.Open("/proc/self/fd/"+strconv.Itoa(fd), mode|unix.O_CLOEXEC, 0)
		return err
	})
	return end, err
}

func control(f *os.File, use func(fd int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { err = use(int(fd)) })
	return errors.Join(closed, err)
}

// Observe is for the provider of a joined program, to call often with the totals of what it has written. It
// reports whether that is past the limit.
func (s *Side) Observe(writes, bytes int64) (overflowed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count(writes, bytes)
	if s.running() && s.state.Closed.IsZero() && time.Since(s.probed) >= s.Patience {
		s.probe()
	}
	return s.state.Bytes > s.OutputBytes
}

// probe finds out whether the program has closed its stdout. The kernel tells only of a pipe's last writer,
// so brig lets go of its own end for a moment.
func (s *Side) probe() {
	s.probed = time.Now()
	s.w.Close()
	polled := make([]unix.PollFd, 1)
	_ = control(s.r, func(fd int) error {
		polled[0].Fd = int32(fd)
		_, err := unix.Poll(polled, 0)
		return err
	})
	if polled[0].Revents&unix.POLLHUP != 0 {
		s.endOutput()
	} else if w, err := reopen(s.r, unix.O_WRONLY); err == nil {
		s.w = os.NewFile(uintptr(w), "pipe")
	}
}
