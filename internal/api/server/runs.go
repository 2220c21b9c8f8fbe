package server

import (
	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
)

const streamSummary = " With Accept: text/event-stream, the reply is stdout, stderr and display events, then one result or error." +
	" A body of type " + wire.Duplex + " is the JSON on one line and then live stdin, to be sent after the ready event."

func (s *Server) runRoutes() []Route {
	return []Route{{
		Method: "POST", Path: "/v1/runs", ID: "run", Summary: "Run code or a command in a fresh sandbox." + streamSummary,
		In: brig.Request{}, Out: OneOf{brig.Result{}, Media(wire.Events)},
		Handler: func(c *Call) (any, error) { return c.run("", s.runner.Run) },
	}, {
		Method: "GET", Path: "/v1/info", ID: "info", Summary: "Report providers, tiers, languages, networks, images, limits and public keys.",
		Out:     brig.Info{},
		Handler: s.info,
	}}
}

// run answers a request to run code, with do unless this is a gateway. session is empty for a fresh sandbox.
func (c *Call) run(session string, do runFunc) (any, error) {
	var req brig.Request
	stdin := c.splitOffStdin()
	if err := c.Decode(&req); err != nil {
		return nil, err
	}
	if err := c.server.needsStore(req.Snapshot != ""); err != nil {
		return nil, err
	}
	req.MinimumIsolation = max(req.MinimumIsolation, c.floor())
	switch {
	case c.server.fleet != nil:
		req.Live.Stdin = stdin
		_, err := c.RunInTurn(session, c.relayRun, req)
		return nil, err
	case stdin == nil && !c.WantsEvents():
		req.Live.Spool = c.spool
		return c.RunInTurn(session, do, req)
	}
	events := newEvents(c)
	defer events.stop()
	if req.Live = events.live(); stdin != nil {
		req.Live.Stdin = events.asking(stdin)
	}
	return nil, events.finish(c.RunInTurn(session, do, req))
}
