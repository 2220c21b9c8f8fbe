package tunnel

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Linger is how long what has been written may take to arrive, once a connection is closed.
const Linger = 5 * time.Second

var errDeaf = errors.New("the other side has closed the connection")

// A Conn is the near end of a tunnel. It holds one buffer for each direction.
type Conn struct {
	// in and out are ends of pipes, which give it deadlines.
	in, out net.Conn
	port    int
	stream  io.ReadWriteCloser
	// readErr and writeErr say why the pipes' other ends were closed.
	readErr, writeErr atomic.Pointer[error]
	sent              chan struct{}
	closed            atomic.Bool
}

// Open returns the connection to a port that a stream carries. Closing the stream must end its reads and writes.
func Open(stream io.ReadWriteCloser, port int) *Conn {
	c := &Conn{port: port, stream: stream, sent: make(chan struct{})}
	var arriving, leaving net.Conn
	c.in, arriving = net.Pipe()
	c.out, leaving = net.Pipe()
	stopReads := func(err error) { c.readErr.CompareAndSwap(nil, &err); arriving.Close() }
	stopWrites := func(err error) { c.writeErr.CompareAndSwap(nil, &err); leaving.Close() }
	go func() {
		defer close(c.sent)
		if send(stream, leaving) != nil {
			stopWrites(ErrCut)
		}
	}()
	go func() {
		err := receive(stream, func(p []byte) { _, _ = arriving.Write(p) }, func(m uint32) {
			if m == markEnd {
				stopReads(io.EOF)
			} else {
				stopWrites(errDeaf)
			}
		})
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = ErrCut
		}
		stopReads(err)
		stopWrites(err)
	}()
	return c
}

func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.in.Read(p)
	return n, c.explain(err, &c.readErr)
}

func (c *Conn) Write(p []byte) (int, error) {
	n, err := c.out.Write(p)
	return n, c.explain(err, &c.writeErr)
}

func (c *Conn) explain(err error, cause *atomic.Pointer[error]) error {
	switch known := cause.Load(); {
	case !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrClosedPipe):
		return err
	case c.closed.Load() || known == nil:
		return net.ErrClosed
	default:
		return *known
	}
}

// CloseWrite ends what the other side reads.
func (c *Conn) CloseWrite() error { return c.out.Close() }

// Close does not wait for what has been written to arrive.
func (c *Conn) Close() error {
	if c.closed.Swap(true) {
		return nil
	}
	c.in.Close()
	c.out.Close()
	end := sync.OnceFunc(func() { c.stream.Close() })
	late := time.AfterFunc(Linger, end)
	go func() {
		<-c.sent
		late.Stop()
		end()
	}()
	return nil
}

// LocalAddr has no port, since the near end is no socket.
func (c *Conn) LocalAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

// RemoteAddr is the port inside the sandbox.
func (c *Conn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: c.port} }

// SetDeadline is as in net.Conn.
func (c *Conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// SetReadDeadline is as in net.Conn.
func (c *Conn) SetReadDeadline(t time.Time) error {
	_ = c.in.SetReadDeadline(t) // it fails only where no read would wait
	return nil
}

// SetWriteDeadline is as in net.Conn.
func (c *Conn) SetWriteDeadline(t time.Time) error {
	_ = c.out.SetWriteDeadline(t) // likewise
	return nil
}
