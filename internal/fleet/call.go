package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/caller"
	"github.com/brig-sandbox/brig/internal/fault"
)

// A call is something that a gateway asks of a worker.
type call struct {
	header
	body []byte
	// file writes what the worker reads as an upload.
	file func(io.Writer) error
	// take receives the messages that come before the result.
	take func(kind, []byte) error
	// result is what the result is decoded into.
	result any
}

// A decline is a worker's word that it started nothing.
type decline struct {
	problem *brig.Error
	full    bool
}

func (d *decline) Error() string { return d.problem.Error() }
func (d *decline) Unwrap() error { return d.problem }

var (
	errOffline = errors.New("the gateway is not connected to NATS") // so the call was not sent
	errNoOne   = errors.New("no worker is in the fleet")
)

func marshal(v any) ([]byte, error) {
	var buf bytes.Buffer
	out := json.NewEncoder(&buf)
	out.SetEscapeHTML(false)
	err := out.Encode(v)
	return buf.Bytes(), err
}

// attempt offers a call once: to a worker by its id, or else to whoever is in a queue.
func (g *Gateway) attempt(ctx context.Context, worker, queue string, c *call) error {
	h := c.header
	h.Caller, h.Floor, h.BodyFollows = caller.From(ctx), g.Floor, len(c.body) > g.link.chunk()/2
	first, err := marshal(h)
	if err != nil || ctx.Err() != nil {
		return fault.Before(errors.Join(err, context.Cause(ctx)))
	}
	if !h.BodyFollows {
		first = append(first, c.body...)
	}
	key := g.id + "." + strconv.FormatUint(g.calls.Add(1), 36)
	subject := queue
	if worker != "" {
		subject = toWorker + worker + "." + key
	}
	s := g.link.newStream(ctx, toGateway+key)
	defer s.close()
	switch err := s.open(subject, first); {
	case errors.Is(err, nats.ErrMaxPayload):
		return fault.Refuse(brig.ErrTooLarge, "the path and owner do not fit in one NATS message")
	case errors.Is(err, nats.ErrReconnectBufExceeded) || errors.Is(err, nats.ErrConnectionClosed):
		return errOffline
	case err != nil: // a write that failed part of the way
		s.fail(errDisconnected)
	}
	for {
		k, data, err := s.receive()
		if err == nil {
			if k == kindResult || k == kindError || k == kindFull || k == kindUnfit {
				return c.conclude(k, data)
			}
			err = c.proceed(s, k, data)
		}
		if errors.Is(err, errAbsent) {
			return err
		} else if err != nil {
			s.abandon()
			return c.broken(err)
		}
	}
}

func (c *call) proceed(s *stream, k kind, data []byte) error {
	switch {
	case k == kindWantBody:
		return s.send(kindBody, c.body)
	case k == kindWantFile && c.file != nil:
		// The worker may answer before the end, while this is blocked in a read.
		go func(write func(io.Writer) error) {
			if err := write(sender{s, kindData}); err != nil {
				s.fail(err)
			}
			_ = s.send(kindEnd, nil)
		}(c.file)
	case c.take != nil:
		return c.take(k, data)
	}
	return nil
}

func (c *call) conclude(k kind, data []byte) error {
	var problem brig.Error
	into := c.result
	if k != kindResult {
		into = &problem
	}
	switch err := json.Unmarshal(data, into); {
	case err != nil:
		return fault.New(brig.ErrInternal, "the worker's answer cannot be read: %w", err)
	case k == kindResult:
		return nil
	case k == kindError || !problem.NothingRan:
		return &problem
	}
	return &decline{&problem, k == kindFull}
}

// broken describes a call that ended with no answer.
func (c *call) broken(cause error) error {
	switch {
	case !slices.Contains([]error{errGone, errSilent, errGap, errDisconnected}, cause):
		return fault.After(cause)
	case c.Op == opDescribe || c.Op == opFind || c.Op == opOpen: // these run none of the caller's code
		return unavailable(fmt.Errorf("the worker was lost during the call (%w)", cause))
	}
	return fault.Hint(fault.New(brig.ErrInternal, "the worker was lost during the call (%v), so it may have run", cause),
		"brig does not send it again: do so yourself if running twice is harmless")
}

// persist repeats a round for as long as it says that nothing started and that later may be better.
func (g *Gateway) persist(ctx context.Context, round func() (again bool, err error)) error {
	started := time.Now()
	for pause := 4 * time.Millisecond; ; pause = min(2*pause, beat/2) {
		again, err := round()
		if !again {
			return err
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
func (g *Gateway) free(c *call) {
	if c.Op.takesPlace() {
		select {
		case g.freed <- struct{}{}:
		default:
		}
	}
}

// place finds a worker for a call. NATS picks one that has the floor and the language. If that one declines,
// the others are asked by name, since a queue group cannot be told to pick another.
func (g *Gateway) place(ctx context.Context, floor brig.Tier, language string, c *call) error {
	const mostFull = 4 // in one round
	floor = max(floor, g.Floor)
	queue := queueSubject(floor, language)
	return g.persist(ctx, func() (bool, error) {
		var r refusals
		if err := g.attempt(ctx, "", queue, c); !r.add(err) {
			g.free(c)
			return false, err
		}
		workers, settled := g.roster.workers()
		for _, i := range rand.Perm(len(workers)) {
			if r.fulls == mostFull {
				break
			}
			err := g.attempt(ctx, workers[i], "", c)
			if !r.add(err) {
				g.free(c)
				return false, err
			}
			r.missing = r.missing || errors.Is(err, errAbsent)
		}
		return r.verdict(floor, settled)
	})
}

// at makes a call to one worker. Its error is errAbsent once the fleet has given up on that worker.
func (g *Gateway) at(ctx context.Context, worker string, c *call) error {
	return g.persist(ctx, func() (bool, error) {
		err := g.attempt(ctx, worker, "", c)
		if d, ok := errors.AsType[*decline](err); ok {
			return d.full, err
		}
		if errors.Is(err, errAbsent) || errors.Is(err, errOffline) {
			return errors.Is(err, errOffline) || g.roster.expects(worker), err
		}
		g.free(c)
		return false, err
	})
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
		// A worker that meets the floor has the more useful complaint, and one that is only crowded more so.
		if r.unfit == nil || r.unfit.problem.Is(brig.ErrInsufficientIsolation) || d.problem.Is(brig.ErrAtCapacity) {
			r.unfit = d
		}
	case errors.Is(err, errOffline):
		r.offline = true
	default:
		return errors.Is(err, errAbsent)
	}
	return true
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
