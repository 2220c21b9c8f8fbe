package engine

import (
	"context"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// A viewer is the one handle that is shown a terminal's output. Two would each get a part of every screen.
type viewer struct {
	mu      sync.Mutex
	current *context.CancelCauseFunc
}

// view takes a terminal from its last viewer, whose connection may have died unnoticed. The command waits for a
// slow viewer, and goes on when it has none.
func (b *background) view(ctx context.Context) (_ context.Context, leave func()) {
	ctx, end := context.WithCancelCause(ctx)
	v := &b.viewer
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.current != nil {
		(*v.current)(fault.New(brig.ErrInvalidRequest, "the terminal was attached to elsewhere"))
	}
	v.current = &end
	b.patient.Store(true)
	// At once, and not when a write to a stalled client has returned.
	context.AfterFunc(ctx, func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		if v.current == &end {
			v.current = nil
			b.patient.Store(false)
			b.stirred.ring()
		}
	})
	return ctx, func() { end(nil) }
}

func (h *handle) Resize(size brig.Terminal) error {
	if err := size.Validate(); err != nil {
		return err
	}
	return h.withProcess(func(_ context.Context, s *session, b *background) error {
		switch {
		case b.terminal == nil:
			return fault.Refuse(brig.ErrInvalidRequest, "process %d has no terminal: start it with one", h.id)
		case closed(b.done):
			return nil
		}
		return s.blame(b.process.Resize(size))
	})
}
