package engine

import (
	"context"
	"maps"
	"time"

	"github.com/brig-sandbox/brig"
)

// pauseRetry is how long a session that could not be paused at its deadline goes on, before the next try.
const pauseRetry = time.Minute

func (r *reference) Update(ctx context.Context, u brig.SessionUpdate) error {
	if err := u.Validate(); err != nil {
		return err
	}
	return r.do(ctx, func(ctx context.Context, s *session) error {
		if err := s.lockAwake(ctx); err != nil {
			return err
		}
		defer s.mu.Unlock()
		if u.Labels != nil {
			s.labels = maps.Clone(u.Labels)
		}
		if u.Pauses != nil {
			s.pauses = *u.Pauses
		}
		return nil
	})
}

func (s *session) pauseAtDeadline() { _ = s.pause(s.e.life, byDeadline) }

// retainedFrom returns the end of a retention that begins at start. It needs mu.
func (s *session) retainedFrom(start time.Time) time.Time {
	retain := time.Duration(min(s.pauses.RetainMillis, s.config.longest(true).Milliseconds())) * time.Millisecond
	if s.persist && !s.config.bounded {
		return start.Add(retain)
	}
	return sooner(start.Add(retain), s.latest())
}

// followPolicy sets what a pause keeps, and until when.
func (s *session) followPolicy(how *saving, why occasion) {
	s.mu.Lock()
	defer s.mu.Unlock()
	info, asked := &how.tenure.Info, why == byCaller || why == byDeadline
	how.filesOnly = asked && s.pauses.Kept == brig.KeptFiles
	if why == byCaller {
		how.floor = s.pauses.Kept
	}
	if asked && s.pauses.RetainMillis > 0 {
		info.Deadline = time.Now().UTC()
	}
	if s.pauses.RetainMillis > 0 && (asked || s.pauses.AtDeadline) {
		how.record.Expires = s.retainedFrom(info.Deadline)
	}
}

func sooner(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
