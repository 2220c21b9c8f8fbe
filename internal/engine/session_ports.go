package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/tunnel"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/store/usage"
	"github.com/brig-sandbox/brig/receipt"
)

// reachedPorts are those that the chain has recorded since the session was opened or resumed.
type reachedPorts struct {
	mu   sync.Mutex
	seen map[int]bool
}

// Dial counts as a call for as long as the connection is open.
func (s *session) Dial(ctx context.Context, port int) (net.Conn, error) {
	if port < 1 || port > 65535 {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "%d is not a port: use 1 to 65535", port)
	}
	life, end := context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { end(context.Cause(ctx)) })()
	call, leave, err := s.enter(life)
	if err != nil {
		return nil, err
	}
	stream, err := s.openPort(call, port)
	if err != nil {
		err = s.portError(call, port, err)
		leave()
		return nil, err
	}
	context.AfterFunc(call, func() {
		leave()
		stream.Close()
	})
	return tunnel.Open(&portStream{stream, call, end, s.tab.account}, port), nil
}

func (s *session) openPort(ctx context.Context, port int) (io.ReadWriteCloser, error) {
	if !s.provider.Capabilities().Linux {
		return nil, s.lacks("has no ports")
	}
	_, spent := s.tab.account.TakeTraffic(0)
	if spent = cmp.Or(spent, s.tab.account.CheckCPU()); spent != nil {
		return nil, spent
	}
	box, err := s.currentBox(ctx)
	if err != nil {
		return nil, err
	}
	stream, err := box.Dial(ctx, port)
	if err != nil {
		return nil, err
	}
	if err := s.recordPort(port); err != nil {
		stream.Close()
		return nil, err
	}
	return stream, nil
}

// recordPort returns once the chain has the port, so that no byte crosses before that.
func (s *session) recordPort(port int) error {
	s.ports.mu.Lock()
	defer s.ports.mu.Unlock()
	if s.ports.seen[port] {
		return nil
	}
	if err := s.chain.room(); err != nil {
		return err
	}
	if _, err := s.e.link(s.chain, &receipt.Record{Kind: receipt.Port, Detail: fmt.Appendf(nil, `{"port":%d}`, port)}); err != nil {
		return err
	}
	if s.ports.seen == nil {
		s.ports.seen = map[int]bool{}
	}
	s.ports.seen[port] = true
	return nil
}

func (s *session) portError(ctx context.Context, port int, err error) error {
	switch {
	case ctx.Err() != nil:
		return fault.Before(context.Cause(ctx))
	case errors.Is(err, provider.ErrPortClosed):
		return fault.Hint(fault.Refuse(brig.ErrPortClosed, "nothing in the session takes connections on port %d", port),
			"start a server on localhost as a background command, and wait until it listens")
	case errors.Is(err, provider.ErrTooMany):
		return fault.Hint(fault.Refuse(brig.ErrAtCapacity, "%w", err), "close some")
	}
	return fault.Before(s.blame(err))
}

// A portStream names the session's end or pause, where that is what cut it.
type portStream struct {
	io.ReadWriter
	call    context.Context
	end     context.CancelCauseFunc
	account *usage.Account
}

func (p *portStream) Read(b []byte) (int, error) {
	n, err := p.ReadWriter.Read(b)
	if spent := p.charge(n); spent != nil {
		return 0, spent
	}
	if err != nil && p.call.Err() != nil {
		err = fault.After(context.Cause(p.call))
	}
	return n, err
}

func (p *portStream) Write(b []byte) (int, error) {
	if spent := p.charge(len(b)); spent != nil {
		return 0, spent
	}
	return p.ReadWriter.Write(b)
}

func (p *portStream) charge(n int) (spent error) {
	if n > 0 {
		if _, spent = p.account.TakeTraffic(n); spent != nil {
			p.end(spent)
		}
	}
	return spent
}

func (p *portStream) Close() error {
	p.end(net.ErrClosed)
	return nil
}
