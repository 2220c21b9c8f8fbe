package portproxy

import (
	"context"
	"sync"
)

// turns bounds the requests that each session is answering.
type turns struct {
	mu    sync.Mutex
	lines map[string]*line
}

type line struct {
	open   chan struct{}
	people int
}

func (t *turns) take(ctx context.Context, key string) (done func(), err error) {
	t.mu.Lock()
	if t.lines == nil {
		t.lines = map[string]*line{}
	}
	l := t.lines[key]
	if l == nil {
		l = &line{open: make(chan struct{}, mostOpen)}
		t.lines[key] = l
	}
	l.people++
	t.mu.Unlock()
	leave := func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if l.people--; l.people == 0 {
			delete(t.lines, key)
		}
	}
	select {
	case l.open <- struct{}{}:
		return func() { <-l.open; leave() }, nil
	case <-ctx.Done():
		leave()
		return nil, context.Cause(ctx)
	}
}
