package mcp

import (
	"context"
	"sync"
)

// maxEnded bounds the memory of connections that were ended. One that is forgotten would get a fresh sandbox.
const maxEnded = 1 << 15

// connections holds what a sealed id cannot tell: that it has ended, and which of its calls are in progress.
type connections struct {
	mu    sync.Mutex
	ended map[string]bool
	order []string
	calls map[callKey]*context.CancelFunc
}

type callKey struct{ connection, request string }

func (all *connections) end(id string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.ended == nil {
		all.ended = map[string]bool{}
	}
	if len(all.order) == maxEnded {
		delete(all.ended, all.order[0])
		all.order = all.order[1:]
	}
	all.ended[id], all.order = true, append(all.order, id)
}

func (all *connections) hasEnded(id string) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.ended[id]
}

// follow returns the context for a message. A later one on the same connection can cancel a tool's call.
func (all *connections) follow(ctx context.Context, id string, m message) (_ context.Context, done func()) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if cancel := all.calls[callKey{id, string(m.Params.RequestID)}]; cancel != nil && m.Method == "notifications/cancelled" {
		(*cancel)()
	}
	if id == "" || m.Method != "tools/call" {
		return ctx, func() {}
	}
	if all.calls == nil {
		all.calls = map[callKey]*context.CancelFunc{}
	}
	ctx, cancel := context.WithCancel(ctx)
	key := callKey{id, string(m.ID)}
	all.calls[key] = &cancel
	return ctx, func() {
		cancel()
		all.mu.Lock()
		defer all.mu.Unlock()
		if all.calls[key] == &cancel {
			delete(all.calls, key)
		}
	}
}
