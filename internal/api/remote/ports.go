package remote

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/tunnel"
)

func (s *session) Dial(ctx context.Context, port int) (net.Conn, error) {
	life, end := context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { end(context.Cause(ctx)) })()
	var first bytes.Buffer
	_ = tunnel.Beat(&first) // the daemon sends nothing before it has had a frame
	body, frames := io.Pipe()
	context.AfterFunc(life, func() { body.Close() })
	call := s.call("POST", "/connections", wire.Connection{Port: port})
	call.Accept, call.Stdin = wire.Bytes, io.MultiReader(&first, body)
	reply, err := s.runner.Do(life, call)
	if err != nil {
		end(err)
		return nil, err
	}
	return tunnel.Open(&portStream{bufio.NewReader(reply), frames, reply, end}, port), nil
}

// A portStream is both bodies of a call. It must be read until that fails.
type portStream struct {
	in *bufio.Reader
	*io.PipeWriter
	reply io.Closer
	end   context.CancelCauseFunc
}

func (p *portStream) Read(b []byte) (int, error) {
	n, err := p.in.Read(b)
	if err != nil {
		p.reply.Close()
		p.end(err)
	}
	return n, err
}

// Close ends the request, which the daemon answers by ending the reply. To cancel it at once could lose its last bytes.
func (p *portStream) Close() error {
	time.AfterFunc(tunnel.Linger, func() { p.end(net.ErrClosed) })
	return p.PipeWriter.Close()
}

func (s *session) Link(ctx context.Context, port int, lifetime time.Duration) (*brig.PortLink, error) {
	req := wire.LinkRequest{Port: port, Milliseconds: lifetime.Milliseconds()}
	if req.Milliseconds == 0 && lifetime != 0 { // which would mean the default
		req.Milliseconds = int64(max(-1, min(1, lifetime)))
	}
	return ask[brig.PortLink](ctx, s, s.call("POST", "/links", req))
}
