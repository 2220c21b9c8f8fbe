package snapshot

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
)

// A Summary is what one caller has in the store. It is shared, and never changed.
type Summary struct {
	Who caller.Identity
	// Count and Bytes are as the quotas count them.
	Count  int
	Bytes  int64
	Paused []brig.SessionInfo
	Made   time.Time

	changes uint64
}

// A Survey says which summaries are wanted.
type Survey struct {
	// Only, if set, is the one caller.
	Only *caller.Identity
	// MaxAge is how long another process's change may go unseen. This one's own are seen at once.
	MaxAge time.Duration
	// Describe, if set, makes an entry of Paused. It must be the same in all of a store's surveys.
	Describe func(*Record) (brig.SessionInfo, bool)
}

type summaries struct {
	mu    sync.Mutex
	byKey map[string]*Summary
}

// Summarize may include summaries of nothing, which name nobody.
func (s *Store) Summarize(ctx context.Context, survey Survey) (all []*Summary, err error) {
	var keys []string
	if survey.Only != nil {
		keys = []string{keyOf(*survey.Only)}
	} else if keys, err = s.index.Callers(ctx); err != nil {
		return nil, err
	}
	for _, key := range keys {
		s.summaries.mu.Lock()
		last := s.summaries.byKey[key]
		s.summaries.mu.Unlock()
		if last == nil || last.changes != s.changes.Load() || time.Since(last.Made) >= survey.MaxAge {
			if last, err = s.summarize(ctx, key, survey); err != nil {
				return nil, err
			}
		}
		all = append(all, last)
	}
	return all, nil
}

func (s *Store) summarize(ctx context.Context, key string, survey Survey) (*Summary, error) {
	made := &Summary{Made: time.Now(), changes: s.changes.Load()}
	sh, err := s.shelf(ctx, key)
	if err != nil {
		return nil, err
	}
	sizes := map[string]int64{}
	for _, r := range sh.records {
		made.Who, made.Count = r.Caller, made.Count+1
		if maps.Copy(sizes, r.sizes()); r.Session != "" && survey.Describe != nil {
			if info, ok := survey.Describe(r); ok {
				made.Paused = append(made.Paused, info)
			}
		}
	}
	for _, size := range sizes {
		made.Bytes += size
	}
	s.summaries.mu.Lock()
	defer s.summaries.mu.Unlock()
	if s.summaries.byKey == nil {
		s.summaries.byKey = map[string]*Summary{}
	}
	s.summaries.byKey[key] = made
	return made, nil
}

// FindAnyPaused returns the pause of a session, whoever's it is, or not_found.
func (s *Store) FindAnyPaused(ctx context.Context, session string) (*Record, error) {
	keys, err := s.index.Callers(ctx)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		if r, err := s.follow(ctx, key, sessionPointer(session)); !errors.Is(err, brig.ErrNotFound) {
			return r, err
		}
	}
	return nil, notPaused()
}

// QuotaOf bounds a caller's bytes.
func (s *Store) QuotaOf(name string) int64 {
	return cmp.Or(s.config.Quotas[name], s.config.Quotas["*"], s.config.Quota)
}

// OnLoss has report called for each pause that expires, or is revoked with its caller. Call it before any other use.
func (s *Store) OnLoss(report func(r *Record, revoked bool)) { s.lost = report }
