package server

import (
	"context"
	"sync"

	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// turns lines up each session's runs, which execute one at a time. Its zero value is ready.
type turns struct {
	mu    sync.Mutex
	lines map[turnKey]*turn
}

// A turnKey has the caller in it because a gateway has not yet checked whose session it is.
type turnKey struct {
	who     caller.Identity
	session string
}

type turn struct {
	held  chan struct{}
	users int
}

func (t *turns) take(ctx context.Context, key turnKey) (leave func(), err error) {
	t.mu.Lock()
	line := t.lines[key]
	if line == nil {
		if t.lines == nil {
			t.lines = map[turnKey]*turn{}
		}
		line = &turn{held: make(chan struct{}, 1)}
		t.lines[key] = line
	}
	line.users++
	t.mu.Unlock()
	depart := func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if line.users--; line.users == 0 {
			delete(t.lines, key)
		}
	}
	select {
	case line.held <- struct{}{}:
		return func() { <-line.held; depart() }, nil
	case <-ctx.Done():
		depart()
		return nil, fault.Before(context.Cause(ctx))
	}
}
