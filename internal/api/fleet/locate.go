package fleet

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/remote"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// A session is live on one worker or paused in the store, whose claims see to that. So a gateway's idea of
// where it is can be wrong, at the cost of a search.

var (
	errMoving = errors.New("the session's worker is shutting down")
	errUnsure = errors.New("a worker that may have the session is not answering")
)

// inSession makes a call to the worker that last had a session, or else looks for it.
func (g *Gateway) inSession(ctx context.Context, c *call) error {
	id := c.Session
	if len(id) <= idLength || len(id) > 8*idLength || !isID(id[:idLength]) {
		return fault.Refuse(brig.ErrNotFound, "no session %.80q", id)
	}
	refusal := g.visit(ctx, g.moves.workerOf(id), c)
	if !passedOver(refusal) {
		return refusal
	}
	missed := false
	return g.persist(ctx, func() (bool, error) {
		switch s, again, err := g.search(ctx, server.Sought{ID: id, Owner: c.Owner}); {
		case err != nil:
			return again, err
		case s.id != "":
			return g.reach(ctx, s, c)
		case !missed: // it may have moved from a worker that answered late to one that answered early
			missed = true
			return true, errUnsure
		}
		if d, declined := errors.AsType[*decline](refusal); declined && !d.full {
			return false, d.problem
		}
		return false, fault.Hint(fault.Refuse(brig.ErrNotFound, "session %.80q is lost: its worker is not in the fleet", id), "open another")
	})
}

// openByKey goes to the session that has the key. If none has, every gateway tries the workers in the same
// order, and waits for a full one, so that two opens at once meet in one engine.
func (g *Gateway) openByKey(ctx context.Context, c *call) error {
	req, _ := c.In.(brig.SessionRequest)
	open := c.Path
	return g.persist(ctx, func() (bool, error) {
		s, again, err := g.search(ctx, server.Sought{Key: req.Key, Owner: req.Owner})
		if err != nil {
			return again, err
		}
		if c.Path = open; s.id != "" {
			c.Path = server.ReopenPath
			return g.reach(ctx, s, c)
		}
		if len(s.staying) == 0 {
			return true, errNoOne
		}
		var r refusals
		for _, worker := range s.staying {
			if err := unfit(g.visit(ctx, worker, c)); isLeaving(err) || errors.Is(err, errAbsent) {
				return true, errUnsure
			} else if !r.add(err) {
				return false, err
			}
		}
		return r.verdict(max(c.Needs.Floor, g.Floor), true)
	})
}

// visit makes a call to one worker, and waits while that is full.
func (g *Gateway) visit(ctx context.Context, worker string, c *call) error {
	return g.persist(ctx, func() (bool, error) {
		err := g.attempt(ctx, worker, "", c)
		d, declined := errors.AsType[*decline](err)
		return declined && d.full && !isLeaving(err) || errors.Is(err, errOffline), err
	})
}

// passedOver reports whether a visit has left the call free to go elsewhere.
func passedOver(err error) bool {
	_, declined := errors.AsType[*decline](err)
	return declined || errors.Is(err, errAbsent)
}

// A sighting is what all the workers together know of a session.
type sighting struct {
	// id is empty if there is no such session, and worker if it is paused.
	id, worker string
	// staying are the workers that are not draining, in the order in which every gateway tries them.
	staying []string
}

// search asks every worker. It says that there is no such session only if each has answered.
func (g *Gateway) search(ctx context.Context, sought server.Sought) (s sighting, again bool, err error) {
	workers, settled := g.roster.workers()
	rank := func(worker string) []byte {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q%q%q", worker, caller.Who(ctx), sought))
		return sum[:]
	}
	slices.SortFunc(workers, func(a, b string) int { return bytes.Compare(rank(a), rank(b)) })
	question := remote.Call{Method: "POST", Path: server.LocatePath, In: sought, Needs: remote.Needs{Session: true}}
	answers, errs := ask[server.Whereabouts](ctx, g, workers, question, g.once)
	var unsure, failed, unfit error
	for i, answer := range answers {
		switch d, declined := errors.AsType[*decline](errs[i]); {
		case declined && !d.full:
			unfit = d.problem
		case errors.Is(errs[i], errOffline):
			unsure = errOffline
		case passedOver(errs[i]) || errors.Is(errs[i], brig.ErrDisabled):
			unsure = errUnsure
		case errs[i] != nil:
			failed = fault.Before(errs[i])
		case !answer.Leaving:
			s.staying = append(s.staying, workers[i])
		}
		if answer.ID != "" && !answer.Paused {
			s.id, s.worker = answer.ID, workers[i]
		}
		s.id = cmp.Or(s.id, answer.ID)
	}
	switch {
	case s.id != "":
		return s, false, nil
	case failed != nil:
		return s, false, failed
	case !g.link.conn.IsConnected():
		return s, true, errOffline
	case len(workers) == 0: // it may be in the store
		return s, true, errNoOne
	case unsure != nil || !settled:
		return s, true, cmp.Or(unsure, errUnsure)
	case len(s.staying) == 0:
		return s, false, unfit
	}
	return s, false, nil
}

// reach makes a call where a session was seen. A paused one goes to the first worker that can resume it.
func (g *Gateway) reach(ctx context.Context, s sighting, c *call) (again bool, err error) {
	workers := s.staying
	if s.worker != "" {
		workers = []string{s.worker}
	}
	var r refusals
	for _, worker := range workers {
		switch err := g.visit(ctx, worker, c); {
		case !passedOver(err):
			g.moves.note(s.id, worker)
			return false, err
		case isLeaving(err):
			return true, errMoving
		case s.worker != "" || errors.Is(err, errAbsent) || errors.Is(err, brig.ErrNotFound):
			return true, errUnsure // it has moved since
		default:
			r.add(err)
		}
	}
	if r.unfit == nil {
		return true, errors.New("the session is paused, and no worker is there to resume it")
	}
	return false, r.unfit.problem
}

// moves remembers the workers of the sessions that have lately been found away from the one in their id.
type moves struct {
	mu            sync.Mutex
	recent, older map[string]string
}

const mostRecentMoves = 1 << 15

func (m *moves) workerOf(id string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return cmp.Or(m.recent[id], m.older[id], id[:idLength])
}

func (m *moves) note(id, worker string) {
	if len(id) <= idLength || m.workerOf(id) == worker {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.recent == nil || len(m.recent) >= mostRecentMoves {
		m.recent, m.older = map[string]string{}, m.recent
	}
	m.recent[id] = worker
}
