package guest

import (
	"io"
	"sync"
	"sync/atomic"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// A gate passes smux's frames to the agent. While it is shut it keeps them, as many as the streams' windows
// allow: smux would give up on a write that waited for long.
type gate struct {
	io.WriteCloser
	// asked is closed when the agent says that it has paused.
	asked atomic.Pointer[chan struct{}]

	mu sync.Mutex
	// kept is nil while the gate is open.
	kept []byte
}

func (g *gate) Write(frame []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.kept == nil {
		return g.WriteCloser.Write(frame)
	}
	g.kept = append(g.kept, frame...)
	return len(frame), nil
}

// shut returns a channel that is closed once nothing is on its way in either direction.
func (g *gate) shut() (<-chan struct{}, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	paused := make(chan struct{})
	g.asked.Store(&paused)
	g.kept = wire.Continue.Bytes()
	_, err := g.WriteCloser.Write(wire.Pause.Bytes())
	return paused, err
}

// answer takes the agent's word that it has paused, and reports whether it had been asked to.
func (g *gate) answer() bool {
	paused := g.asked.Swap(nil)
	if paused != nil {
		close(*paused)
	}
	return paused != nil
}

func (g *gate) open() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, err := g.WriteCloser.Write(g.kept)
	g.kept = nil
	return err
}
