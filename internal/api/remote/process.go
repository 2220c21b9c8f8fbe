package remote

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/sealed"
	"github.com/brig-sandbox/brig/receipt"
)

func (s *session) Start(ctx context.Context, req brig.Request) (*brig.Process, error) {
	req, err := forWire(req)
	if err != nil {
		return nil, err
	}
	if l := req.Live; l.Stdin != nil || l.Stdout != nil || l.Stderr != nil || l.Display != nil {
		return nil, fault.Refuse(brig.ErrUnsupported, "a background command has no live streams: set Interactive, and use Attach")
	}
	earliest := s.length()
	p, err := ask[brig.Process](ctx, s, s.call("POST", "/processes", req))
	if err == nil {
		err = s.check(p.Receipt, earliest, receipt.Start, func(r *receipt.Record) bool { return r.Process == p.ID && r.CheckRequest(req) == nil })
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (s *session) Processes(ctx context.Context) ([]brig.Process, error) {
	var list wire.ProcessList
	err := JSON(ctx, s.runner, s.call("GET", "/processes", nil), &list)
	return list.Processes, err
}

func (s *session) processCall(id int, verb string, in any) Call {
	return s.call("POST", fmt.Sprintf("/processes/%d/%s", id, verb), in)
}

func (s *session) ReadProcess(ctx context.Context, id int) (*brig.Process, error) {
	return ask[brig.Process](ctx, s, s.processCall(id, "read", nil))
}

func (s *session) Attach(ctx context.Context, id int) brig.Handle {
	return &handle{ctx: ctx, session: s, id: id}
}

type handle struct {
	sealed.Type
	ctx     context.Context
	session *session
	id      int
}

func (h *handle) input(verb string, p []byte) error {
	call := h.session.processCall(h.id, verb, nil)
	call.Body = bytes.NewReader(bytes.Clone(p)) // a transport may read on after it has answered
	_, err := ask[struct{}](h.ctx, h.session, call)
	return err
}

func (h *handle) Write(p []byte) (int, error) {
	if err := h.input("input", p); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (h *handle) Close() error { return h.input("input?end=true", nil) }

func (h *handle) Signal(signal int) error { return h.session.Signal(h.ctx, h.id, signal) }

func (h *handle) Resize(size brig.Terminal) error {
	_, err := ask[struct{}](h.ctx, h.session, h.session.processCall(h.id, "resize", size))
	return err
}

func (h *handle) Wait(stdout, stderr io.Writer) (*brig.Process, error) {
	var ended brig.Process
	live := &liveOutput{stdout: stream{to: stdout}, stderr: stream{to: stderr}}
	if err := Events(h.ctx, h.session.runner, h.session.processCall(h.id, "wait", nil), live.event, &ended); err != nil {
		return nil, err
	}
	return &ended, nil
}
