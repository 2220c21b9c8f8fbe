package engine

import (
	"context"
	"errors"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/store/snapshot"
	"github.com/brig-sandbox/brig/receipt"
)

// errPaused is in the error of a call that met a pause. Where nothing ran, its reference makes it again.
var errPaused = errors.New("the session was paused")

// A savedTenure is what a paused session needs to be the same one again.
type savedTenure struct {
	Info    brig.SessionInfo `json:"info"`
	Floor   brig.Tier        `json:"floor"`
	Strict  bool             `json:"strict,omitempty"`
	Idle    time.Duration    `json:"idle_ns"`
	Sliding bool             `json:"sliding,omitempty"`
	// Lifetime starts again when a retained session resumes.
	Lifetime time.Duration `json:"lifetime_ns,omitempty"`

	Origin       *receipt.SnapshotRef `json:"origin,omitempty"`
	OriginLayers []string             `json:"origin_layers,omitempty"`
	Workspace    string               `json:"workspace,omitempty"`
	Since        time.Time            `json:"workspace_since,omitzero"`
}

// An occasion is why a session is paused.
type occasion int

const (
	byCaller   occasion = iota // it waits for the run in progress
	byIdleness                 // it gives way to any call
	byShutdown                 // it interrupts the run, and no quota stops it
	byDeadline                 // it interrupts the run
)

func (s *session) isPaused() bool { return errors.Is(context.Cause(s.life), errPaused) }

// pauseIdle leaves a session that cannot be saved as it is, and tries again when it has been idle as long again.
func (s *session) pauseIdle() { _ = s.pause(s.e.life, byIdleness) }

// shutDown saves the session if it is to outlast the engine, and else ends it.
func (s *session) shutDown() {
	ctx := s.e.sessions.savingAll
	if s.persist {
		ctx = context.Background()
	}
	var failed error
	if (s.persist || s.config.SaveAll) && take(ctx, s.e.sessions.saving) == nil {
		failed = s.pause(ctx, byShutdown)
		<-s.e.sessions.saving
	}
	if s.lockAwake(context.Background()) == nil {
		defer s.mu.Unlock()
		if failed != nil && ctx.Err() == nil {
			s.config.Saved(s.id, s.caller, failed)
			s.saveErr = fault.New(brig.ErrInternal, "session %s could not be saved: %w", s.id, failed)
		}
		s.end(context.Background(), s.explain(byShutdown))
	}
}

// pause saves the session and destroys its sandbox. If it fails, the session goes on.
func (s *session) pause(ctx context.Context, why occasion) (err error) {
	if why == byCaller && s.life.Err() == nil {
		if info, _ := s.Info(ctx); info.Pauses.Kept == brig.KeptMemory && info.Keeps != brig.KeptMemory {
			return s.lacks(`keeps only files in a pause here, and "memory" was asked for`)
		}
		if err := take(ctx, s.turn); err != nil {
			return err
		}
		defer func() { <-s.turn }()
	}
	if err := s.lockAwake(ctx); err != nil {
		return err
	}
	if why == byIdleness && (s.busy > 0 || time.Since(s.lastUse) < s.idle) || why == byDeadline && time.Now().Before(s.deadline) {
		s.alarm.Reset(0)
		s.mu.Unlock()
		return nil
	}
	pausing, cause := make(chan struct{}), fault.New(brig.ErrDisabled, "%w", errPaused)
	s.pausing = pausing
	s.lull(cause)
	for left := s.left.listen(); s.busy > 0; left = s.left.listen() {
		s.mu.Unlock()
		<-left
		s.mu.Lock()
	}
	s.mu.Unlock()

	info, _ := s.Info(ctx)
	explained := s.explain(why)
	info.Reason, info.Detail = explained.reason, explained.detail
	how := saving{
		record: snapshot.Record{Snapshot: brig.Snapshot{Expires: info.Deadline}, Session: s.id, SessionKey: s.key},
		tenure: &savedTenure{
			Info: *info, Floor: s.floor, Strict: s.strict, Idle: s.idle, Sliding: s.sliding, Lifetime: s.lifetime,
			Origin: s.ground.origin, OriginLayers: s.ground.originLayers, Workspace: s.ground.workspace, Since: s.ground.since,
		},
	}
	s.followPolicy(&how, why)
	if why == byShutdown {
		how.options = []snapshot.Option{snapshot.BeyondQuota}
	}
	if _, err = s.save(ctx, how); err == nil {
		if s.e.sessions.paused.Add(1); why == byShutdown {
			s.config.Saved(s.id, s.caller, nil)
		}
		s.chain.freeze()
		s.kill(cause)
		s.unhook()
		s.destroy()
		s.logStop(ctx, "session paused", explained)
		s.e.sessions.retire(s, false)
		close(s.done)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pausing = nil; err != nil {
		s.awake, s.lull = context.WithCancelCause(s.life)
		s.lastUse = time.Now()
		if s.alarm.Reset(0); why == byDeadline {
			s.alarm.Reset(pauseRetry)
		}
	} else {
		s.alarm.Stop()
	}
	close(pausing)
	return err
}
