package fleet

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/remote"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// persist repeats a round for as long as it says that nothing started and that later may be better.
func (g *Gateway) persist(ctx context.Context, round func() (again bool, err error)) error {
	started := time.Now()
	for pause := 4 * time.Millisecond; ; pause = min(2*pause, beat/2) {
		again, err := round()
		if !again {
			return err
		}
		if errors.Is(err, errMoving) { // for as long as that worker takes to drain
			started = time.Now()
		}
		// Waiting for room has the operator's limit. Waiting for a worker to come back has the roster's.
		if d, ok := errors.AsType[*decline](err); ok && d.full && time.Since(started) >= g.Wait {
			return fault.Hint(d.problem, "no worker had room for %s: add one, or raise max_runs under its [server]", g.Wait)
		} else if time.Since(started) >= g.Wait+g.Settings.Patience.Duration || errors.Is(err, errOffline) && time.Since(started) >= g.Wait {
			return unavailable(err)
		}
		select {
		case <-g.freed:
		case <-time.After(pause/2 + rand.N(pause)):
		case <-ctx.Done():
			return fault.Before(context.Cause(ctx))
		}
	}
}

func unavailable(cause error) error {
	e := fault.Refuse(brig.ErrDisabled, "%v", cause)
	e.RetryAfter = time.Second
	return e
}

// free wakes the call that has waited longest, since a place has just come free.
func (g *Gateway) free() {
	select {
	case g.freed <- struct{}{}:
	default:
	}
}

// place finds a worker for a call. NATS picks one that has the floor and the language. If that one declines,
// the others are asked by name, since a queue group cannot be told to pick another.
func (g *Gateway) place(ctx context.Context, c *call) error {
	const mostFull = 4 // in one round
	floor := max(c.Needs.Floor, g.Floor)
	queue := queueSubject(floor, g.languageOf(c.Needs))
	return g.persist(ctx, func() (bool, error) {
		var r refusals
		if err := g.offer(ctx, "", queue, c); !r.add(err) {
			return false, err
		}
		workers, settled := g.roster.workers()
		for _, i := range rand.Perm(len(workers)) {
			if r.fulls == mostFull {
				break
			}
			err := g.offer(ctx, workers[i], "", c)
			if !r.add(err) {
				return false, err
			}
			r.missing = r.missing || errors.Is(err, errAbsent)
		}
		return r.verdict(floor, settled)
	})
}

func (g *Gateway) languageOf(n remote.Needs) string {
	if n.Session {
		return aSession
	}
	if l, err := g.Languages.Lookup(n.Language); err == nil {
		return l.Name
	}
	return cmp.Or(strings.ToLower(strings.TrimSpace(n.Language)), aCommand)
}

// offer makes a call that another worker could take. What one worker lacks is then no reason to give up: a
// tier, a language, a grant, a network, an image, a writable root, a ceiling, a quota, or room for a session.
func (g *Gateway) offer(ctx context.Context, worker, queue string, c *call) error {
	there := linkFunc(func(ctx context.Context, supply remote.Call) (*remote.Reply, error) {
		return g.do(ctx, supply, func(upload *call) error { return g.attempt(ctx, c.worker, "", upload) })
	})
	_, err := c.Supplied(ctx, there, func() (*remote.Reply, error) {
		err := g.attempt(ctx, worker, queue, c)
		worker = c.worker
		return nil, err
	})
	if c.consumed.Load() {
		return err
	}
	return unfit(err)
}

func unfit(err error) error {
	kinds := []error{brig.ErrInsufficientIsolation, brig.ErrUnsupported, brig.ErrInvalidRequest, brig.ErrForbidden, brig.ErrAtCapacity, brig.ErrOverQuota}
	if _, declined := errors.AsType[*decline](err); !declined && brig.NothingRan(err) &&
		slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) }) {
		return &decline{problem: fault.From(err)}
	}
	return err
}

type linkFunc func(context.Context, remote.Call) (*remote.Reply, error)

func (f linkFunc) Do(ctx context.Context, c remote.Call) (*remote.Reply, error) { return f(ctx, c) }

// at makes a call to one worker. Its error is errAbsent once the fleet has given up on that worker.
func (g *Gateway) at(ctx context.Context, worker string, c *call) error {
	return g.persist(ctx, func() (bool, error) {
		err := g.attempt(ctx, worker, "", c)
		if d, ok := errors.AsType[*decline](err); ok {
			return d.full, err
		}
		return errors.Is(err, errOffline) || errors.Is(err, errAbsent) && g.roster.expects(worker), err
	})
}

// once makes a call to one worker, and does not wait for it to have room or to come back.
func (g *Gateway) once(ctx context.Context, worker string, c *call) error {
	return g.attempt(ctx, worker, "", c)
}

// ask puts one question to each of the workers at once.
func ask[T any](ctx context.Context, g *Gateway, workers []string, question remote.Call, send func(context.Context, string, *call) error) ([]T, []error) {
	answers, errs := make([]T, len(workers)), make([]error, len(workers))
	var asking sync.WaitGroup
	for i, worker := range workers {
		asking.Go(func() {
			errs[i] = remote.JSON(ctx, linkFunc(func(ctx context.Context, c remote.Call) (*remote.Reply, error) {
				return g.do(ctx, c, func(c *call) error { return send(ctx, worker, c) })
			}), question, &answers[i])
		})
	}
	asking.Wait()
	return answers, errs
}

// refusals are the reasons for which a round found no worker.
type refusals struct {
	full, unfit      *decline
	fulls            int
	offline, missing bool
}

// add reports whether err leaves the call free to go elsewhere.
func (r *refusals) add(err error) bool {
	switch d, declined := errors.AsType[*decline](err); {
	case declined && d.full:
		r.full = d
		r.fulls++
	case declined:
		if r.unfit == nil || nearness(d.problem) > nearness(r.unfit.problem) {
			r.unfit = d
		}
	case errors.Is(err, errOffline):
		r.offline = true
	default:
		return errors.Is(err, errAbsent)
	}
	return true
}

// nearness ranks a complaint by how close its worker came to taking the call.
func nearness(problem *brig.Error) int {
	switch {
	case problem.Is(brig.ErrInsufficientIsolation):
		return 0
	case lacksImage(problem):
		return 1
	case problem.Is(brig.ErrAtCapacity):
		return 4
	case problem.Is(brig.ErrOverQuota):
		return 3
	}
	return 2
}

func (r *refusals) verdict(floor brig.Tier, settled bool) (again bool, err error) {
	switch {
	case r.offline:
		return true, errOffline
	case r.full != nil:
		return true, r.full
	case r.missing || !settled:
		return true, errors.New("no worker that could take the request is answering")
	case r.unfit == nil:
		return false, unavailable(errNoOne)
	case r.unfit.problem.Is(brig.ErrInsufficientIsolation):
		return false, fault.Hint(fault.Refuse(brig.ErrInsufficientIsolation, "the floor is %q and no worker meets it", floor),
			"GET /v1/info lists the fleet's providers")
	}
	return false, r.unfit.problem
}
