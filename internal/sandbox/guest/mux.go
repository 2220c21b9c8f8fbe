package guest

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/xtaci/smux"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

const (
	// maxUnreadBytes is a stream's window, and room for a read that is acknowledged before it is counted.
	maxUnreadBytes = wire.Window + 2*(1<<16)
	// maxUnreadFrames is for all streams together. smux spends about 60 bytes on a frame that holds one.
	maxUnreadFrames = 1 << 18
)

// The commands of smux's frames.
const (
	muxOpen = 0
	muxData = 2
)

var errFlood = fmt.Errorf("%w: its agent sent more than it had room for", wire.ErrMalformed)

// A mux is the host's end of the link. It reads the frames on their way to smux, and holds the agent to
// each stream's window. smux has only one bound, on the bytes of all streams together: that misses what
// tiny frames cost, and lets streams that nobody is reading yet stop all the others.
type mux struct {
	session *smux.Session
	in      *bufio.Reader
	out     *gate
	// left is the part of the current frame that smux has not taken.
	left int

	mu     sync.Mutex
	open   map[uint32]*backlog
	frames int
	// offers is how many more streams the agent may open.
	offers int
}

// A backlog is what waits unread on a stream.
type backlog struct {
	bytes  int
	frames []uint16
	// output is set for a command's stream, and wanted while its reader waits for more.
	output, wanted bool
}

func newMux(link io.ReadWriteCloser, offers int) (m *mux, err error) {
	m = &mux{in: bufio.NewReader(link), out: &gate{WriteCloser: link}, open: map[uint32]*backlog{}, offers: offers}
	m.session, err = wire.HostMux(struct {
		io.Reader
		io.WriteCloser
	}{m, m.out})
	return m, err
}

// Read is for smux.
func (m *mux) Read(p []byte) (int, error) {
	for m.left == 0 {
		header, err := m.in.Peek(wire.MuxHeaderBytes)
		if err != nil {
			return 0, err
		}
		size := binary.LittleEndian.Uint16(header[2:])
		wanted := true
		if wire.MarkIn(header) == wire.Paused && m.out.answer() {
			wanted, size = false, 0
		} else if header[0] == wire.MuxVersion { // smux refuses any other
			wanted, err = m.admit(header[1], binary.LittleEndian.Uint32(header[4:]), size)
		}
		if !wanted && err == nil {
			_, err = m.in.Discard(wire.MuxHeaderBytes + int(size))
		}
		if err != nil {
			return 0, err
		}
		if wanted {
			m.left = wire.MuxHeaderBytes + int(size)
		}
	}
	n, err := m.in.Read(p[:min(len(p), m.left)])
	m.left -= n
	return n, err
}

// admit counts a frame. Data for a stream that is not open is not wanted: it may have crossed the closing.
func (m *mux) admit(command byte, id uint32, size uint16) (wanted bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch b := m.open[id]; {
	case command == muxOpen:
		if b != nil || !isAgents(id) || m.offers == 0 {
			return false, fmt.Errorf("%w: its agent opened a stream unasked", wire.ErrMalformed)
		}
		m.open[id] = &backlog{}
		m.offers--
	case command != muxData:
	case b == nil || size == 0:
		return false, nil
	case b.bytes+int(size) > maxUnreadBytes || m.frames == maxUnreadFrames:
		return false, errFlood
	default:
		b.bytes, b.frames = b.bytes+int(size), append(b.frames, size)
		m.frames++
	}
	return true, nil
}

func isAgents(id uint32) bool { return id%2 == 0 }

func (m *mux) dial() (*stream, error) {
	s, err := m.session.OpenStream()
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.open[s.ID()] = &backlog{}
	return &stream{Conn: s, mux: m, id: s.ID()}, nil
}

func (m *mux) accept() (net.Conn, error) {
	s, err := m.session.AcceptStream()
	if err != nil {
		return nil, err
	}
	return &stream{Conn: s, mux: m, id: s.ID()}, nil
}

// delivered reports whether the commands' writers have taken all the output that has arrived.
func (m *mux) delivered() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, b := range m.open {
		if b.output && (b.bytes > 0 || !b.wanted) {
			return false
		}
	}
	return true
}

// A stream tells its mux what has been read.
type stream struct {
	net.Conn
	mux *mux
	id  uint32

	closed atomic.Bool
}

func (s *stream) note(change func(*backlog)) {
	s.mux.mu.Lock()
	defer s.mux.mu.Unlock()
	if b := s.mux.open[s.id]; b != nil {
		change(b)
	}
}

func (s *stream) Read(p []byte) (int, error) {
	m := s.mux
	s.note(func(b *backlog) { b.wanted = true })
	n, err := s.Conn.Read(p)
	s.note(func(b *backlog) { b.wanted = false })
	m.mu.Lock()
	defer m.mu.Unlock()
	for b, left := m.open[s.id], n; b != nil && left > 0 && len(b.frames) > 0; {
		taken := min(left, int(b.frames[0]))
		left, b.bytes = left-taken, b.bytes-taken
		if b.frames[0] -= uint16(taken); b.frames[0] == 0 {
			b.frames = b.frames[1:]
			m.frames--
		}
	}
	return n, err
}

// Close keeps the stream's backlog on the books until smux has let go of it, which takes a write to the agent.
func (s *stream) Close() error {
	if s.closed.Swap(true) {
		return nil // the agent may have given the id to another
	}
	err := s.Conn.Close()
	m := s.mux
	m.mu.Lock()
	defer m.mu.Unlock()
	if b := m.open[s.id]; b != nil {
		delete(m.open, s.id)
		if m.frames -= len(b.frames); isAgents(s.id) {
			m.offers++
		}
	}
	return err
}
