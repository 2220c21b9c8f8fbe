package grading

import (
	"context"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/spool"
)

// A Share is what judgements that overlap have in common. The zero Share bounds nothing.
type Share struct {
	// Slots make them take turns: each test holds one while it runs. Without that they would crowd the
	// cores, and the clock would fail sound solutions.
	Slots chan struct{}
	// Spools, if set, bound the memory of the tests that are running.
	Spools *spool.Store
}

// On returns a Runner whose judgements have this share.
func (s Share) On(runner brig.Runner) brig.Runner { return sharing{runner, s} }

type sharing struct {
	brig.Runner
	share Share
}

func (s sharing) Grade(ctx context.Context, g brig.Grading) error {
	t, err := Of(g)
	if err != nil {
		return err
	}
	t.Share = s.share
	return s.Runner.Grade(ctx, t)
}

// Room waits for the memory of work that needs no slot. The spool may be nil.
func (s Share) Room(ctx context.Context, bytes int64) (_ *spool.Spool, done func(), err error) {
	step, err := s.Spools.Step(ctx, caller.From(ctx), bytes)
	return step, func() { step.Close() }, err
}

// Turn waits for a slot, and then for a test's memory. The spool may be nil.
func (s Share) Turn(ctx context.Context, bytes int64) (_ *spool.Spool, done func(), err error) {
	if s.Slots == nil {
		return nil, func() {}, context.Cause(ctx)
	}
	select {
	case s.Slots <- struct{}{}:
	case <-ctx.Done():
		return nil, nil, context.Cause(ctx)
	}
	step, err := s.Spools.Step(ctx, caller.From(ctx), bytes)
	if err != nil {
		<-s.Slots
		return nil, nil, err
	}
	return step, func() { step.Close(); <-s.Slots }, nil
}
