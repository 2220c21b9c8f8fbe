package server

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

func (s *Server) operationRoutes() []Route {
	const text = Media("text/plain")
	document := sync.OnceValue(s.openAPI)
	return []Route{{
		Method: "GET", Path: "/healthz", ID: "health", Summary: "Answer while the process lives.",
		Public: true, Out: text, Handler: func(c *Call) (any, error) { return c.text("ok\n") },
	}, {
		Method: "GET", Path: "/readyz", ID: "readiness", Summary: "Answer 200 if a provider is ready and the daemon is not draining.",
		Public: true, Out: text, Handler: s.readiness,
	}, {
		Method: "GET", Path: "/metrics", ID: "metrics", Summary: "Report metrics in Prometheus's text format. A token adds its caller's usage, and an admin's token every caller's.",
		Public: true, Out: text, Handler: func(c *Call) (any, error) { return c.text(s.exposition() + s.callerMetrics(c)) },
	}, {
		Method: "GET", Path: "/openapi.json", ID: "openAPI", Summary: "Return this document.",
		Public: true, Out: map[string]any{}, Handler: func(*Call) (any, error) { return document(), nil },
	}}
}

func (c *Call) text(s string) (any, error) {
	c.Writer.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, err := io.WriteString(c.Writer, s)
	return nil, err
}

func (s *Server) readiness(c *Call) (any, error) {
	if s.isDraining() {
		return nil, errDraining()
	}
	if s.ready != nil {
		if err := s.ready(); err != nil {
			return nil, err
		}
	}
	// A probe that the checker's impatience cancelled would never finish.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.Context()), time.Minute)
	defer cancel()
	if info, err := s.runner.Info(ctx); err != nil || len(info.Providers) == 0 {
		return nil, fault.Refuse(brig.ErrDisabled, "no provider is ready")
	}
	return c.text("ready\n")
}
