package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/store/snapshot"
)

// Sessions lists the caller's, and for an admin the others' too, without their labels. It leaves out a pause that
// is damaged, which says so when it is asked for.
func (e *Engine) Sessions(ctx context.Context) ([]brig.SessionInfo, error) {
	before := e.sessions.list()
	records, err := e.config.Snapshots.Paused(ctx, caller.Who(ctx))
	var others []*snapshot.Summary
	if err == nil && caller.IsAdmin(ctx) {
		others, err = e.config.Snapshots.Summarize(ctx, snapshot.Survey{Describe: describePause})
	}
	if err != nil {
		return nil, fault.Before(err)
	}
	var paused []brig.SessionInfo
	for _, record := range records {
		if p, err := readPause(record); err == nil {
			paused = append(paused, p.info)
		}
	}
	for _, other := range others {
		if other.Who != caller.Who(ctx) {
			paused = append(paused, other.Paused...)
		}
	}
	return e.listSessions(ctx, before, paused, true), nil
}

func describePause(record *snapshot.Record) (brig.SessionInfo, bool) {
	p, err := readPause(record)
	if err != nil {
		return brig.SessionInfo{}, false
	}
	p.info.Labels = nil
	return p.info, true
}

// listSessions joins what was in the store to the sessions that were here before it was read, and those here now.
// One that paused or resumed meanwhile is in one of the three.
func (e *Engine) listSessions(ctx context.Context, before []*session, paused []brig.SessionInfo, ownLabels bool) []brig.SessionInfo {
	who, visible := caller.Who(ctx), sees(ctx)
	here := make(map[string]*session, len(before))
	for _, s := range append(before, e.sessions.list()...) {
		if visible(s.who()) && closed(s.settled) && !s.failedToOpen {
			here[s.id] = s
		}
	}
	all := make([]brig.SessionInfo, 0, len(here)+len(paused))
	for _, info := range paused {
		if s := here[info.ID]; s == nil || s.isPaused() {
			all = append(all, info)
			delete(here, info.ID)
		}
	}
	for _, s := range here {
		info := s.describe(s.tab.recent(s.lastCall()), ownLabels && s.who() == who)
		if s.isPaused() {
			info.State = brig.Paused
		}
		if info.State != brig.Ended {
			all = append(all, info)
		}
	}
	return oldestFirst(all)
}

// oldestFirst sorts pointers, since the values are large.
func oldestFirst(all []brig.SessionInfo) []brig.SessionInfo {
	order, sorted := make([]*brig.SessionInfo, len(all)), make([]brig.SessionInfo, len(all))
	for i := range all {
		order[i] = &all[i]
	}
	slices.SortFunc(order, func(a, b *brig.SessionInfo) int {
		if by := a.Opened.Compare(b.Opened); by != 0 {
			return by
		}
		return cmp.Compare(a.ID, b.ID)
	})
	for i, info := range order {
		sorted[i] = *info
	}
	return sorted
}

// lastCall is zero during one.
func (s *session) lastCall() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.busy > 0 {
		return time.Time{}
	}
	return s.lastUse
}
