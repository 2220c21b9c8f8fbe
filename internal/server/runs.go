package server

import (
	"context"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/httpapi"
)

const streamSummary = " With Accept: text/event-stream, the reply is stdout, stderr and display events, then one result or error."

func (s *Server) runRoutes() []Route {
	return []Route{{
		Method: "POST", Path: "/v1/runs", ID: "run", Summary: "Run code or a command in a fresh sandbox." + streamSummary,
		In: brig.Request{}, Out: OneOf{brig.Result{}, Media(httpapi.Events)},
		Handler: func(c *Call) (any, error) { return c.run(s.Queued().Run) },
	}, {
		Method: "GET", Path: "/v1/info", ID: "info", Summary: "Report providers, tiers, languages, limits and public keys.",
		Out:     brig.Info{},
		Handler: func(c *Call) (any, error) { return s.runner.Info(c.Context()) },
	}}
}

func (c *Call) run(do func(context.Context, brig.Request) (*brig.Result, error)) (_ any, err error) {
	var req brig.Request
	if err := c.Decode(&req); err != nil {
		return nil, err
	}
	if !c.WantsEvents() {
		c.result, err = do(c.Context(), req)
		return c.result, err
	}
	events := newEvents(c)
	defer events.stop()
	req.Live = events.live()
	c.result, err = do(c.Context(), req)
	return nil, events.finish(c.result, err)
}
