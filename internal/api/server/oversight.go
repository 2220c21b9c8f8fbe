package server

import (
	"context"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/caller"
)

// An Overseer lists and ends what the context's caller has, or for an admin what anyone has. It is an engine or a gateway.
type Overseer interface {
	Report(ctx context.Context) (*wire.Report, error)
	KillSession(ctx context.Context, id string) (*brig.Receipt, error)
	KillRun(ctx context.Context, id string) error
}

const activityRoute = "GET " + wire.ActivityPath

func (s *Server) oversightRoutes() []Route {
	return []Route{{
		Method: "GET", Path: wire.ActivityPath, ID: "activity",
		Summary: "Report sessions, runs, the latest results, the queue and usage: for an admin every caller's, and else the caller's own.",
		Out:     brig.Activity{}, Handler: s.activity,
	}, {
		Method: "DELETE", Path: wire.RunsPath + "/{run}", ID: "killRun", Summary: "End a run that has a sandbox of its own. An admin may end any caller's.",
		Out: struct{}{}, Handler: func(c *Call) (any, error) {
			return struct{}{}, s.overseer.KillRun(c.overseeing(), c.Request.PathValue("run"))
		},
	}}
}

// overseeing is the only way to an admin's rights. On every other route an admin is a caller like any.
func (c *Call) overseeing() context.Context {
	if c.carried != nil && c.carried.Admin {
		return caller.AsAdmin(c.Context())
	} else if c.carried != nil {
		return c.Context()
	}
	return c.server.withRights(c.Context())
}

func (s *Server) withRights(ctx context.Context) context.Context {
	if s.isAdmin != nil && s.isAdmin(caller.Who(ctx)) {
		return caller.AsAdmin(ctx)
	}
	return ctx
}

func (s *Server) activity(c *Call) (any, error) {
	ctx := c.overseeing()
	r, err := s.overseer.Report(ctx)
	if err != nil {
		return nil, err
	}
	a := &r.Activity
	a.Caller, a.Admin, a.Queue = c.Caller, caller.IsAdmin(ctx), s.queue.describe(ctx)
	a.Sessions, a.Runs, a.Ended, a.Results, a.Callers = orEmpty(a.Sessions), orEmpty(a.Runs), orEmpty(a.Ended), orEmpty(a.Results), orEmpty(a.Callers)
	if c.carried != nil {
		return r, nil
	}
	return a, nil
}

// describe gives a caller who is no admin its own lane.
func (q *queue) describe(ctx context.Context) brig.Queue {
	q.mu.Lock()
	defer q.mu.Unlock()
	if caller.IsAdmin(ctx) {
		return brig.Queue{Running: q.running, Waiting: q.waiting, Capacity: int(q.settings.Runs)}
	}
	own := brig.Queue{Capacity: min(int(q.settings.Runs), q.settings.runsOf(caller.From(ctx)))}
	if l := q.lanes[caller.From(ctx)]; l != nil {
		own.Running, own.Waiting = l.running, len(l.waiters)
	}
	return own
}

// closingRoute lets an admin close any session, whoever its caller and owner are.
func (s *Server) closingRoute() Route {
	route := s.inSession([]sessionRoute{{Route{
		Method: "DELETE", ID: "closeSession", Out: wire.Signed{},
		Summary: "Destroy a session, and return the receipt that ends its chain. An admin may destroy another caller's, and gets no receipt.",
	}, closeSession}})[0]
	closeOwn := route.Handler
	route.Handler = func(c *Call) (any, error) {
		ctx := c.overseeing()
		if !caller.IsAdmin(ctx) {
			return closeOwn(c)
		}
		closing, err := s.overseer.KillSession(ctx, c.Request.PathValue("id"))
		return wire.Signed{Receipt: closing}, err
	}
	return route
}
