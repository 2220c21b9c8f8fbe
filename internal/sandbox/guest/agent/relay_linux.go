package agent

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/base/quick"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// A relay sends what a command writes to the host, in order of arrival.
//
// Its descriptors sit in an epoll set of their own, whose ready list keeps that order. The runtime's poller
// waits on the set, so a command costs no thread.
type relay struct {
	epoll   int
	poller  *os.File
	raw     syscall.RawConn
	sources map[int]wire.Kind
	events  [3]unix.EpollEvent
	// hangUp is set where the host wants to know when stdout closes.
	hangUp bool
	// terminal is set where stdout is one, which gives a little at each read.
	terminal bool
}

// A batch is frames that leave in one write. Idle commands hold none.
type batch struct{ frames, chunk, channel []byte }

var batches = sync.Pool{New: func() any {
	return &batch{chunk: make([]byte, wire.Chunk), channel: make([]byte, wire.Chunk)}
}}

func newRelay() (*relay, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	r := &relay{epoll: epoll, sources: map[int]wire.Kind{}}
	if r.poller, err = pollable(epoll); err == nil {
		r.raw, err = r.poller.SyscallConn()
	}
	if err != nil {
		r.poller.Close()
		return nil, err
	}
	return r, nil
}

// watch takes over fd.
func (r *relay) watch(fd int, kind wire.Kind) error {
	err := errors.Join(unix.SetNonblock(fd, true),
		unix.EpollCtl(r.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)}))
	if err != nil {
		unix.Close(fd)
		return err
	}
	r.sources[fd] = kind
	return nil
}

// exited makes untilExit return.
func (r *relay) exited() { _ = r.poller.SetReadDeadline(time.Unix(1, 0)) }

func (r *relay) untilExit(w io.Writer) error {
	for {
		ready, err := r.wait()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return nil
		}
		if err == nil {
			err = r.send(w, ready, false)
		}
		if err != nil {
			return err
		}
	}
}

// flush sends what has been written so far. It ends even if the writers go on.
func (r *relay) flush(w io.Writer) error {
	ready := r.ready()
	// A kernel thread passes on a terminal's output. A read waits for that thread, and epoll does not.
	for fd, kind := range r.sources {
		if r.terminal && kind == wire.Stdout {
			ready = append(ready, unix.EpollEvent{Fd: int32(fd)})
		}
	}
	return r.send(w, ready, true)
}

// discard reads until the last writer has gone, and closes the relay.
func (r *relay) discard() {
	defer r.poller.Close()
	_ = r.poller.SetReadDeadline(time.Time{})
	for len(r.sources) > 0 {
		ready, err := r.wait()
		if err != nil {
			return
		}
		_ = r.send(io.Discard, ready, false)
		time.Sleep(time.Millisecond) // a writer that never stops must not hold the agent's one processor
	}
}

func (r *relay) wait() (ready []unix.EpollEvent, err error) {
	err = r.raw.Read(func(uintptr) bool {
		ready = r.ready()
		return len(ready) > 0
	})
	return ready, err
}

func (r *relay) ready() []unix.EpollEvent { return quick.Poll(r.epoll, r.events[:]) }

// send passes on a chunk from each ready descriptor, or with all set, everything that they hold.
func (r *relay) send(w io.Writer, ready []unix.EpollEvent, all bool) error {
	b := batches.Get().(*batch)
	defer batches.Put(b)
	b.frames = b.frames[:0]
	channel := -1
	for _, event := range ready {
		if r.sources[int(event.Fd)] == wire.Data {
			channel = int(event.Fd)
		}
	}
	var said []byte
	if channel >= 0 {
		// Whatever was printed before these bytes must reach the host before them.
		said = r.read(channel, b.channel)
		ready = r.ready()
	}
	for _, event := range ready {
		fd := int(event.Fd)
		if kind, open := r.sources[fd]; open && kind != wire.Data {
			if err := r.take(w, b, fd, all || len(said) > 0); err != nil {
				return err
			}
		}
	}
	if len(said) > 0 {
		b.frames = wire.Append(b.frames, wire.Data, said)
		if all {
			if err := r.take(w, b, channel, true); err != nil {
				return err
			}
		}
	}
	_, err := w.Write(b.frames)
	return err
}

// take adds fd's bytes to the batch, and sends the batch whenever it is full.
func (r *relay) take(w io.Writer, b *batch, fd int, all bool) error {
	kind := r.sources[fd]
	for left := -1; ; {
		data := r.read(fd, b.chunk)
		if len(data) > 0 {
			b.frames = wire.Append(b.frames, kind, data)
		}
		if _, open := r.sources[fd]; !open && kind == wire.Stdout && r.hangUp {
			b.frames = wire.Append(b.frames, kind, nil)
		}
		if !all || len(data) == 0 || len(data) < len(b.chunk) && !r.terminal {
			return nil
		}
		if _, err := w.Write(b.frames); err != nil {
			return err
		}
		b.frames = b.frames[:0]
		if left < 0 && r.terminal {
			left = mostInTerminal
		} else if left < 0 {
			left, _ = unix.IoctlGetInt(fd, unix.TIOCINQ)
		} else {
			left -= len(data)
		}
		if left <= 0 {
			return nil
		}
	}
}

// read returns what fd has now, and closes it at its end.
func (r *relay) read(fd int, buf []byte) []byte {
	n, err := quick.Read(fd, buf)
	if n == 0 && !errors.Is(err, unix.EAGAIN) {
		_ = unix.EpollCtl(r.epoll, unix.EPOLL_CTL_DEL, fd, nil)
		unix.Close(fd)
		delete(r.sources, fd)
	}
	return buf[:n]
}
