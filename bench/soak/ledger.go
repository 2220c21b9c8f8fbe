//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/brig-sandbox/brig"
)

const (
	countedSnapshots = "checked: acknowledged snapshots, opened again"
	countedPauses    = "checked: paused sessions, resumed"
)

// A ledger has the snapshots and paused sessions that a site has acknowledged.
type ledger struct {
	mu      sync.Mutex
	entries []entry
}

type entry struct {
	// content is that of its file f.
	id, caller, content string
	paused              bool
}

func (l *ledger) add(e ...entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = append(l.entries, e...)
}

func (l *ledger) take() (all []entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	all, l.entries = l.entries, nil
	return all
}

// restore runs from a snapshot, or resumes and closes a session. No fault excuses the loss of a snapshot.
func (g guest) restore(ctx context.Context, e entry) error {
	t := adds("f", e.content, "later")
	if !e.paused {
		t.req.Snapshot, t.req.Limits = e.id, modest
		err := g.try(ctx, g.Run, g.newID(), t)
		if errors.Is(err, brig.ErrNotFound) {
			return fmt.Errorf("%w: an acknowledged snapshot is lost: %w", errWrong, err)
		}
		return err
	}
	session, err := g.Session(ctx, e.id, "")
	if err == nil {
		err = g.try(ctx, session.Run, g.newID(), t)
	}
	if err == nil {
		_, err = session.Close(ctx)
	}
	return err
}

// audit restores all that is in a site's ledger, which must work at the first attempt. It keeps a few of the oldest
// snapshots, so that those live through every fault, and removes the rest.
func (s *soak) audit(v *server, keep int) {
	var kept []entry
	for _, e := range v.ledger.take() {
		g := s.guest(v, e.caller)
		ctx, cancel := context.WithTimeout(s.ctx, patience)
		err := g.restore(ctx, e)
		switch {
		case err != nil:
		case e.paused:
			s.count(countedPauses)
		case len(kept) < keep:
			s.count(countedSnapshots)
			kept = append(kept, e)
		default:
			s.count(countedSnapshots)
			err = g.RemoveSnapshot(ctx, e.id, "")
		}
		if err != nil {
			s.complain(fmt.Errorf("restoring %s through the %s: %w", e.id, v.name, err))
		}
		cancel()
		g.Close()
	}
	v.ledger.add(append(kept, v.ledger.take()...)...)
}

// tidy ends what a site made but never acknowledged, because a fault took the reply. With all, that includes
// snapshots and paused sessions.
func (s *soak) tidy(v *server, all bool) (err error) {
	for _, caller := range callers {
		g := s.guest(v, caller)
		defer g.Close()
		sessions, listing := g.Sessions(s.ctx)
		err = errors.Join(err, listing)
		for _, info := range sessions {
			if all || info.State == brig.Running {
				session, closing := g.Session(s.ctx, info.ID, "")
				if closing == nil {
					_, closing = session.Close(s.ctx)
				}
				err = errors.Join(err, closing)
			}
		}
		if all {
			snapshots, listing := g.Snapshots(s.ctx, "")
			err = errors.Join(err, listing)
			for _, made := range snapshots {
				err = errors.Join(err, g.RemoveSnapshot(s.ctx, made.ID, ""))
			}
		}
	}
	return err
}
