package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// Sessions lists the caller's. It leaves out a pause that is damaged, which says so when it is asked for.
func (e *Engine) Sessions(ctx context.Context) ([]brig.SessionInfo, error) {
	// One that pauses or resumes meanwhile is in the store, or in one of the two looks around it.
	before := e.sessions.list()
	records, err := e.config.Snapshots.Paused(ctx, caller.Who(ctx))
	if err != nil {
		return nil, fault.Before(err)
	}
	found := map[string]brig.SessionInfo{}
	for _, record := range records {
		if p, err := readPause(record); err == nil {
			found[p.info.ID] = p.info
		}
	}
	for _, s := range append(before, e.sessions.list()...) {
		if !s.belongsTo(ctx) || !closed(s.settled) || s.failedToOpen {
			continue
		}
		info, _ := s.Info(ctx)
		if _, stored := found[s.id]; s.isPaused() && !stored {
			info.State = brig.Paused
		}
		if info.State != brig.Ended {
			found[s.id] = *info
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b brig.SessionInfo) int { return a.Opened.Compare(b.Opened) }), nil
}
