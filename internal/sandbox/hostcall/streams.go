package hostcall

import (
	"cmp"
	"io"
	"sync"
)

// maxStreams bounds a program's connections, each of which costs the broker a goroutine and buffers.
const maxStreams = 64

// Streams answers the calls on streams.
type Streams struct {
	dial func(grant string) (io.ReadWriteCloser, error)

	mu     sync.Mutex
	open   map[int64]*openStream
	next   int64
	closed bool
}

type openStream struct {
	io.Reader
	io.Writer
	closer io.Closer

	reading sync.Mutex
	buffer  []byte
}

// NewStreams returns a program's first streams. Stdin and channel may be nil.
func NewStreams(stdin io.Reader, stdout, stderr io.Writer, channel io.ReadWriteCloser, dial func(grant string) (io.ReadWriteCloser, error)) *Streams {
	s := &Streams{dial: dial, next: Channel + 1, open: map[int64]*openStream{
		Stdin: {Reader: cmp.Or(stdin, io.MultiReader())}, Stdout: {Writer: stdout}, Stderr: {Writer: stderr},
	}}
	if channel != nil {
		s.open[Channel] = &openStream{Reader: channel, Writer: channel, closer: channel}
	}
	return s
}

// OnStream reports whether Streams answers an op.
func (op Op) OnStream() bool { return op >= Read && op <= Close }

// Do answers a call whose op is OnStream.
func (s *Streams) Do(c Call) (Reply, error) {
	if c.Op == Dial {
		return s.connect(c.Name)
	}
	s.mu.Lock()
	stream := s.open[c.At]
	if c.Op == Close {
		delete(s.open, c.At)
	}
	s.mu.Unlock()
	switch {
	case stream == nil:
	case c.Op == Read && stream.Reader != nil:
		return stream.read(c.Size)
	case c.Op == Write && stream.Writer != nil:
		if _, err := stream.Write(c.Data); err != nil {
			return Reply{}, Errno("EPIPE")
		}
		return Reply{}, nil
	case c.Op == Close:
		stream.close()
		return Reply{}, nil
	}
	return Reply{}, Errno("EBADF")
}

func (o *openStream) read(size int64) (Reply, error) {
	o.reading.Lock()
	defer o.reading.Unlock()
	if o.buffer == nil {
		o.buffer = make([]byte, 64<<10)
	}
	n, err := io.ReadAtLeast(o, o.buffer[:min(max(size, 1), int64(len(o.buffer)))], 1)
	if err != nil && err != io.EOF {
		return Reply{}, Errno("EIO")
	}
	return Reply{Data: append([]byte(nil), o.buffer[:n]...)}, nil
}

func (o *openStream) close() {
	if o.closer != nil {
		o.closer.Close()
	}
}

func (s *Streams) connect(grant string) (Reply, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || len(s.open) >= maxStreams {
		return Reply{}, Errno("EMFILE")
	}
	conn, err := s.dial(grant)
	if err != nil {
		return Reply{}, Errno("ECONNREFUSED")
	}
	s.open[s.next] = &openStream{Reader: conn, Writer: conn, closer: conn}
	s.next++
	return Reply{N: s.next - 1}, nil
}

// CloseAll closes the channel and the connections, which ends the calls that wait on them.
func (s *Streams) CloseAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, stream := range s.open {
		stream.close()
	}
	s.open, s.closed = nil, true
}
