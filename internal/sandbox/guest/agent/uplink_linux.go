package agent

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/xtaci/smux"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// errRestored ends the streams of the host that this agent had before it was restored from a checkpoint.
var errRestored = errors.New("the sandbox has another host now")

// An uplink holds the streams to the host, or in a restored sandbox to the latest host.
type uplink struct {
	in      *bufio.Reader
	out     io.WriteCloser
	session atomic.Pointer[smux.Session]
}

// connect starts on the first host, or on the next.
func (u *uplink) connect() error {
	session, err := wire.AgentMux(&era{uplink: u})
	if err != nil {
		return err
	}
	if old := u.session.Swap(session); old != nil {
		// A failed write wakes all that wait to write. Close would too, but would drop input that has arrived.
		_, _ = old.OpenStream()
	}
	return nil
}

func (u *uplink) OpenStream() (*smux.Stream, error)   { return u.session.Load().OpenStream() }
func (u *uplink) AcceptStream() (*smux.Stream, error) { return u.session.Load().AcceptStream() }

// An era is the link for as long as one host has it. It keeps the marks from smux.
type era struct {
	*uplink
	// left is the part of the current frame that smux has not taken.
	left int

	// writing is held for each frame, and during a pause.
	writing sync.Mutex
	over    bool
}

func (e *era) Read(p []byte) (int, error) {
	for e.left == 0 {
		header, err := e.in.Peek(wire.MuxHeaderBytes)
		if err != nil {
			return 0, err
		}
		if wire.MarkIn(header) != wire.Pause {
			e.left = wire.MuxHeaderBytes + int(binary.LittleEndian.Uint16(header[2:]))
		} else if err := e.pause(); err != nil {
			return 0, err
		}
	}
	n, err := e.in.Read(p[:min(len(p), e.left)])
	e.left -= n
	return n, err
}

// pause is where the sandbox is saved, and so where each copy of it begins.
func (e *era) pause() error {
	e.writing.Lock()
	defer e.writing.Unlock()
	_, _ = e.in.Discard(wire.MuxHeaderBytes) // it has been peeked at
	if _, err := e.out.Write(wire.Paused.Bytes()); err != nil {
		return err
	}
	next := make([]byte, wire.MuxHeaderBytes)
	if _, err := io.ReadFull(e.in, next); err != nil {
		return err
	}
	if e.over = wire.MarkIn(next) == wire.Restart; e.over {
		return errRestored
	}
	return nil
}

func (e *era) Write(frame []byte) (int, error) {
	e.writing.Lock()
	defer e.writing.Unlock()
	if e.over {
		return 0, errRestored
	}
	return e.out.Write(frame)
}

func (e *era) Close() error { return e.out.Close() }

// A lasting reads a stream to its last byte. smux reports, with the bytes, that it could not acknowledge them.
type lasting struct{ io.Reader }

func (l lasting) Read(p []byte) (int, error) {
	n, err := l.Reader.Read(p)
	if n > 0 {
		err = nil
	}
	return n, err
}
