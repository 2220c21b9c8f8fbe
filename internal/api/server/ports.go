package server

import (
	"bufio"
	"context"
	"io"
	"net"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/tunnel"
)

func (s *Server) portRoutes() []Route {
	return []Route{{
		Method: "POST", Path: sessionPath + "/connections", ID: "connectToPort", In: Media(wire.Duplex), Out: Media(wire.Bytes), Handler: connectToPort,
		Summary: `Connect to a TCP port. The body is {"port": N} on one line. Once the reply has begun, both hold frames, and the client sends the first: ` +
			"a 32-bit big-endian length, which may be zero, and so many bytes. The length 0xFFFFFFFF says that no more will be sent, and 0xFFFFFFFE " +
			"that the port takes no more. The end of the body closes the connection.",
	}, {
		Method: "POST", Path: sessionPath + "/links", ID: "linkToPort", In: wire.LinkRequest{}, Out: brig.PortLink{}, Handler: linkToPort,
		Summary: "Make a URL by which a browser reaches the HTTP server on a port, until it expires.",
	}}
}

// untilDrain is for calls that have no end of their own, and would otherwise hold up the daemon's.
func (s *Server) untilDrain(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-s.draining:
			cancel(fault.New(brig.ErrDisabled, "the daemon is shutting down"))
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

// connectToPort is the same on a gateway, whose sessions dial through their workers.
func connectToPort(c *Call) (any, error) {
	rest := c.splitOffStdin()
	session, err := c.session()
	if err != nil {
		return nil, err
	}
	if rest == nil {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "a connection's body has the type %s", wire.Duplex)
	}
	var asked wire.Connection
	if err := c.Decode(&asked); err != nil {
		return nil, err
	}
	c.spool.Release()
	conn, err := session.Dial(c.Context(), asked.Port)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cut := c.server.untilDrain(c.Context())
	defer cut()
	c.setType(wire.Bytes)
	c.Writer.Header().Set("X-Accel-Buffering", "no")
	out := &frameWriter{reply: &c.reply}
	defer out.close()
	if err := tunnel.Beat(out); err != nil {
		return nil, err
	}
	served := make(chan struct{})
	go func() {
		defer close(served)
		// A worker asks for the body by its first read, and that question must not wait behind the port's bytes.
		in := bufio.NewReader(rest)
		_, _ = in.Peek(1)
		tunnel.Serve(struct {
			io.Reader
			io.Writer
		}{in, out}, conn.(tunnel.Socket), cut)
	}()
	for pulse := time.NewTicker(heartbeat); ; {
		select {
		case <-served:
			return nil, nil
		case <-pulse.C:
			if tunnel.Beat(out) != nil {
				cut()
			}
		case <-ctx.Done():
			_ = c.reply.control.SetReadDeadline(time.Now()) // a worker's read ends with its call
			return nil, nil
		}
	}
}

// A frameWriter sends each write at once, and none after its handler has returned.
type frameWriter struct {
	mu    sync.Mutex
	reply *reply
}

func (w *frameWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.reply == nil {
		return 0, net.ErrClosed
	}
	n, _ := w.reply.Write(p) // the reply keeps its first error
	return n, w.reply.FlushError()
}

func (w *frameWriter) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reply = nil
}
