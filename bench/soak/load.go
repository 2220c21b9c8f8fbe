//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/receipt"
)

const (
	flooder = "flood"
	// patience bounds every wait. Nothing here should come near it.
	patience = 2 * time.Minute
)

var callers = []string{"ada", "bob"}

// A door leads to wherever a server listens now.
type door struct {
	*http.Transport
	server *server
}

func (d door) RoundTrip(r *http.Request) (*http.Response, error) {
	now, _ := url.Parse(d.server.Load().URL)
	r = r.Clone(r.Context())
	r.URL.Host = now.Host
	return d.Transport.RoundTrip(r)
}

// client verifies each receipt against pinned keys, and repeats nothing.
func (s *soak) client(v *server, caller string) *client.Client {
	c, err := v.Load().Client(client.WithToken(s.tokens[v][caller]), client.WithRetries(0),
		client.WithHTTPClient(&http.Client{Transport: door{&http.Transport{MaxIdleConnsPerHost: 256}, v}}))
	if err != nil {
		panic(err) // the soak made the URL, the token and the keys
	}
	return c
}

func (s *soak) newID() string { return fmt.Sprint("run-", s.serial.Add(1)) }

// try returns an error of brig's. A wrong answer ends the soak.
func (s *soak) try(ctx context.Context, run func(context.Context, brig.Request) (*brig.Result, error), id string, t trial) error {
	t.req.Nonce = id // the client holds the receipt to it, so no answer can stand for another
	res, err := run(ctx, t.req)
	if err != nil {
		if t.witnessed && brig.NothingRan(err) {
			s.unstarted.Store(id, true)
		}
		return err
	}
	if err = t.check(res); err == nil && t.witnessed && s.startsOf(id).Load() != 1 {
		err = errors.New("the witness did not see it begin exactly once")
	}
	if err != nil {
		s.fail(fmt.Errorf("%s: %w", id, err))
	}
	s.answers.Add(1)
	return nil
}

func (s *soak) session(ctx context.Context, c *client.Client, id string) error {
	session, err := c.OpenSession(ctx, brig.SessionRequest{})
	if err != nil {
		return err
	}
	for _, want := range []string{id + "\n", id + "\n" + id + "\n"} {
		if err := s.try(ctx, session.Run, s.newID(), trial{req: shell("echo "+id+" >> f; cat f", brig.Limits{}), status: brig.OK, stdout: want}); err != nil {
			return err
		}
	}
	_, err = session.Close(ctx)
	return err
}

// tolerate allows an error only to a call that a kill overlapped, and only of a kind that a kill explains.
func (s *soak) tolerate(v *server, call func(context.Context) error) {
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	before := s.upset.Load()
	err := call(ctx)
	explained := errors.Is(err, brig.ErrInternal) || errors.Is(err, brig.ErrDisabled) || errors.Is(err, brig.ErrNotFound)
	switch {
	case err == nil:
		return
	case before%2 == 0 && before == s.upset.Load() || !explained || ctx.Err() != nil || errors.Is(err, receipt.ErrInvalid):
		s.fail(fmt.Errorf("through %s: %w", v.name, err))
	case brig.NothingRan(err):
		s.refused.Add(1)
	default:
		s.interrupted.Add(1)
	}
	time.Sleep(50 * time.Millisecond)
}

// load has each caller send the mix to the daemon and the gateways, until n more answers have been
// checked and meanwhile has returned.
func (s *soak) load(n int, meanwhile func() error) error {
	goal := s.answers.Load() + int64(n)
	var done atomic.Bool
	var places atomic.Int64
	var senders sync.WaitGroup
	for _, v := range []*server{s.daemon, s.gateways[0], s.gateways[1]} {
		for _, caller := range callers {
			senders.Go(func() {
				c := s.client(v, caller)
				defer c.Close()
				for s.ctx.Err() == nil && (!done.Load() || s.answers.Load() < goal) {
					id, place := s.newID(), int(places.Add(1)*77%200) // a stride that visits every place
					s.tolerate(v, func(ctx context.Context) error {
						if place == 199 {
							return s.session(ctx, c, id)
						}
						return s.try(ctx, c.Run, id, draw(place, id))
					})
				}
			})
		}
	}
	if meanwhile != nil {
		if err := meanwhile(); err != nil {
			s.fail(err)
		}
	}
	done.Store(true)
	senders.Wait()
	return context.Cause(s.ctx)
}

// until waits for check to pass, and returns its last complaint if it never does.
func (s *soak) until(check func() error) error {
	for start := time.Now(); s.ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if err := check(); err == nil || time.Since(start) > patience {
			return err
		}
	}
	return context.Cause(s.ctx)
}

// flood has one caller send more than the daemon, and then the fleet, can hold. Once it is being turned
// away, every run of another caller must complete.
func (s *soak) flood() error {
	const senders, runs = 96, 50
	for _, v := range []*server{s.daemon, s.gateways[0]} {
		ctx, stop := context.WithCancel(s.ctx)
		greedy, modest := s.client(v, flooder), s.client(v, callers[0])
		var turnedAway atomic.Int64
		var flooding sync.WaitGroup
		for i := range senders {
			flooding.Go(func() {
				for ctx.Err() == nil {
					t := trial{req: shell("sleep 0.5", brig.Limits{}), status: brig.OK}
					if i%4 == 0 {
						t = spin(20 * time.Millisecond)
					}
					if err := s.try(ctx, greedy.Run, s.newID(), t); errors.Is(err, brig.ErrAtCapacity) && brig.NothingRan(err) {
						turnedAway.Add(1)
						time.Sleep(500 * time.Millisecond)
					} else if err != nil && ctx.Err() == nil {
						s.fail(fmt.Errorf("flooding %s: %w", v.name, err))
					}
				}
			})
		}
		err := s.until(func() error { return unless(turnedAway.Load() > 0, "the flood did not fill the queue") })
		var slowest time.Duration
		for i := 0; i < runs && err == nil; i++ {
			id, start := s.newID(), time.Now()
			err = s.try(ctx, modest.Run, id, echo(id))
			slowest = max(slowest, time.Since(start))
		}
		stop()
		flooding.Wait()
		if err = errors.Join(err, greedy.Close(), modest.Close()); err != nil {
			return fmt.Errorf("beside a flood of %s: %w", v.name, err)
		}
		log.Printf("flooded %s: %d requests were turned away, and another caller's %d runs all completed, the slowest in %s",
			v.name, turnedAway.Load(), runs, slowest.Round(time.Millisecond))
	}
	return context.Cause(s.ctx)
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}
