package remote

import (
	"context"
	"io"
	"sync"
)

// HoldBack returns a reader that leaves stdin untouched until the call is accepted, so that a call which is
// refused can be made again. Only the first decision counts.
func HoldBack(ctx context.Context, stdin io.Reader) (_ io.Reader, decide func(accepted bool)) {
	h := &heldBack{ctx: ctx, stdin: stdin, decided: make(chan struct{})}
	var once sync.Once
	return h, func(accepted bool) { once.Do(func() { h.accepted = accepted; close(h.decided) }) }
}

type heldBack struct {
	ctx      context.Context
	stdin    io.Reader
	decided  chan struct{}
	accepted bool
}

func (h *heldBack) Read(p []byte) (int, error) {
	select {
	case <-h.decided:
		if h.accepted {
			return h.stdin.Read(p)
		}
		return 0, io.EOF
	case <-h.ctx.Done():
		return 0, context.Cause(h.ctx)
	}
}
