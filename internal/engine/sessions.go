package engine

import (
	"context"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
)

// SessionConfig bounds sessions.
type SessionConfig struct{}

// sessions holds the live sessions. Its zero value is ready.
type sessions struct{}

// OpenSession starts a session, or finds it by its key.
func (e *Engine) OpenSession(context.Context, brig.SessionRequest) (brig.Session, error) {
	return nil, fault.Refuse(brig.ErrUnsupported, "no provider has sessions")
}

// Session finds a session of this caller and owner.
func (e *Engine) Session(_ context.Context, id, _ string) (brig.Session, error) {
	return nil, fault.Refuse(brig.ErrNotFound, "no session %q", id)
}

func (e *Engine) closeSessions() error { return nil }
