package server

import (
	"context"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// OnBehalf admits work that outlives its request. The context that it returns carries the caller, and ends if
// the caller is revoked. Call leave once.
func (s *Server) OnBehalf(ctx context.Context, who caller.Identity) (_ context.Context, leave func(), err error) {
	if revoked := s.callers.revoked; revoked != nil && revoked(who) {
		return nil, nil, fault.Refuse(brig.ErrUnauthenticated, "the token was revoked")
	}
	return s.enter(caller.As(ctx, who))
}

// RunInTurn waits for a place in the name of the context's caller, runs, and counts the result.
func (s *Server) RunInTurn(ctx context.Context, do runFunc, req brig.Request) (*brig.Result, error) {
	return s.run(ctx, "", do, req)
}

// Draining reports whether the daemon has begun to shut down.
func (s *Server) Draining() bool { return s.isDraining() }

// Release gives back the call's share of memory, before it waits for such work.
func (c *Call) Release() { c.spool.Release() }
