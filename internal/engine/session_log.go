package engine

import (
	"context"
	"log/slog"
	"time"

	"github.com/brig-sandbox/brig/internal/base/trace"
	"github.com/brig-sandbox/brig/internal/store/snapshot"
)

// A why is the cause of a session's pause or end: one word, a clause for people, and the admin who did it, if one did.
type why struct{ reason, detail, admin string }

var (
	byClosing    = why{reason: "closed", detail: "it was closed"}
	byRevocation = why{reason: "revoked", detail: "its caller's token was revoked"}
	byLifetime   = why{reason: "lifetime", detail: "it reached its lifetime"}
)

func byAdmin(name string) why { return why{"killed", `the admin "` + name + `" ended it`, name} }

func (s *session) byIdling() why {
	return why{reason: "idle", detail: "it was idle for " + s.idle.String()}
}

func (s *session) explain(o occasion) why {
	switch o {
	case byIdleness:
		return s.byIdling()
	case byShutdown:
		return why{reason: "shutdown", detail: "the runner was closed"}
	case byDeadline:
		return byLifetime
	}
	return why{reason: "requested", detail: "its caller paused it"}
}

// logSession writes nothing that the caller wrote. ctx is that of the request which was the cause, if one was.
func (e *Engine) logSession(ctx context.Context, message, id, caller string, w why, more ...slog.Attr) {
	if e.config.Log == nil {
		return
	}
	attrs := []slog.Attr{slog.String("session", id), slog.String("caller", caller), slog.String("reason", w.reason)}
	if w.detail != "" {
		attrs = append(attrs, slog.String("detail", w.detail))
	}
	if w.admin != "" {
		attrs = append(attrs, slog.String("admin", w.admin))
	}
	e.config.Log.LogAttrs(ctx, slog.LevelInfo, message, trace.Attach(ctx, append(attrs, more...))...)
}

func (s *session) logStart(ctx context.Context) {
	w := why{reason: "opened"}
	switch held := s.ground.held; {
	case held != nil && held.Session != "":
		w.reason = "resumed"
	case held != nil:
		w.reason = "forked"
	}
	s.e.logSession(ctx, "session started", s.id, s.caller, w, slog.String("provider", s.provider.Name()), slog.String("tier", s.Tier().String()))
}

func (s *session) logStop(ctx context.Context, message string, w why) {
	_, cpu := s.tab.spent()
	s.e.logSession(ctx, message, s.id, s.caller, w, slog.Float64("cpu_ms", float64(cpu/time.Microsecond)/1000))
}

// logLoss is for a paused session that the store has dropped.
func (e *Engine) logLoss(r *snapshot.Record, revoked bool) {
	w := byLifetime
	if revoked {
		w = byRevocation
	}
	e.logSession(context.Background(), "session ended", r.Session, r.Caller.Name, w)
}
