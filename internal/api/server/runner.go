package server

import (
	"context"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
)

// Admit waits for one of the places for runs, in the name of the context's caller. Call leave once.
func (s *Server) Admit(ctx context.Context) (leave func(), err error) {
	return s.queue.enter(ctx, caller.From(ctx))
}

// Queued returns a Runner on which whatever starts code first waits for a place. Do not close it.
func (s *Server) Queued() brig.Runner { return queuedRunner{s.runner, s} }

type queuedRunner struct {
	brig.Runner
	server *Server
}

type queuedSession struct {
	brig.Session
	server *Server
}

func admitted[In, Out any](ctx context.Context, s *Server, do func(context.Context, In) (Out, error), in In) (none Out, err error) {
	leave, err := s.Admit(ctx)
	if err != nil {
		return none, err
	}
	defer leave()
	return do(ctx, in)
}

type runFunc = func(context.Context, brig.Request) (*brig.Result, error)

// run takes a place, and counts the result. In a session it first waits until the earlier runs are over.
func (s *Server) run(ctx context.Context, session string, do runFunc, req brig.Request) (*brig.Result, error) {
	if session != "" {
		leave, err := s.turns.take(ctx, turnKey{caller.Who(ctx), session})
		if err != nil {
			return nil, err
		}
		defer leave()
	}
	started := time.Now()
	res, err := admitted(ctx, s, do, req)
	if res != nil {
		s.metrics.ran(res, time.Since(started))
	}
	return res, err
}

func (r queuedRunner) Run(ctx context.Context, req brig.Request) (*brig.Result, error) {
	return r.server.run(ctx, "", r.Runner.Run, req)
}

func (r queuedRunner) OpenSession(ctx context.Context, req brig.SessionRequest) (brig.Session, error) {
	return r.wrap(admitted(ctx, r.server, r.Runner.OpenSession, req))
}

func (r queuedRunner) Session(ctx context.Context, id, owner string) (brig.Session, error) {
	return r.wrap(r.Runner.Session(ctx, id, owner))
}

func (r queuedRunner) wrap(session brig.Session, err error) (brig.Session, error) {
	if err != nil {
		return nil, err
	}
	return queuedSession{session, r.server}, nil
}

func (s queuedSession) Run(ctx context.Context, req brig.Request) (*brig.Result, error) {
	return s.server.run(ctx, s.ID(), s.Session.Run, req)
}

func (s queuedSession) Start(ctx context.Context, req brig.Request) (*brig.Process, error) {
	return admitted(ctx, s.server, s.Session.Start, req)
}

// RunInTurn runs as Queued does, and puts the result in the log.
func (c *Call) RunInTurn(session string, do runFunc, req brig.Request) (*brig.Result, error) {
	return c.ran(c.server.run(c.Context(), session, do, req))
}
