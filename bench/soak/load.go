//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/receipt"
)

const (
	// patience bounds every wait. Nothing here should come near it.
	patience = 2 * time.Minute
	// leanSenders keep every core busy.
	leanSenders = 6
)

var callers = []string{"ada", "bob"}

var (
	errWrong = errors.New("a wrong answer")
	// errCutOff is of a program that failed to reach the witness or the index.
	errCutOff = errors.New("the program was cut off")
)

func (s *soak) newID() string { return fmt.Sprint("run-", s.serial.Add(1)) }

// try returns an error of brig's, or errWrong.
func (g guest) try(ctx context.Context, run func(context.Context, brig.Request) (*brig.Result, error), id string, t trial) error {
	t.req.Nonce = id // the client holds the receipt to it, so no answer can stand for another
	if t.req.Limits.MemoryBytes == 0 && !t.inSession {
		t.req.Limits.MemoryBytes = modestMemory
	}
	res, err := run(ctx, t.req)
	if err != nil {
		if t.witnessed && brig.NothingRan(err) {
			g.unstarted.Store(id, true)
		}
		return err
	}
	switch {
	case g.at == g.cramped:
		g.logged.Store(receipt.Digest(res.Receipt), true)
	case g.at == g.user && res.Enforced[brig.LimitMemory] == brig.BySampling:
		g.count(countedSampled)
	}
	if err = t.check(res); err == nil && t.witnessed && g.startsOf(id).Load() != 1 {
		err = errors.New("the witness did not see it begin exactly once")
	}
	switch {
	case err != nil && len(t.req.Networks)+len(t.req.Grants) > 0 && res.Status == brig.Failed:
		return fmt.Errorf("%w: %w", errCutOff, err)
	case err != nil:
		return fmt.Errorf("%w to %s: %w", errWrong, id, err)
	}
	g.answers.Add(1)
	return nil
}

// explained reports whether an error is of a kind that a fault may cause.
func explained(err error) bool {
	if errors.Is(err, errWrong) || errors.Is(err, receipt.ErrInvalid) {
		return false
	}
	if errors.Is(err, brig.ErrUnsupported) { // a writable root, where there is no room for its disk
		return strings.Contains(err.Error(), "no space left")
	}
	return slices.ContainsFunc([]error{errCutOff, brig.ErrInternal, brig.ErrDisabled, brig.ErrNotFound, brig.ErrAtCapacity, brig.ErrTooLarge},
		func(kind error) bool { return errors.Is(err, kind) })
}

// tolerate allows an error only to a call that a fault overlapped, and only of a kind that a fault explains.
func (s *soak) tolerate(v *server, what string, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	before, start := v.upset.Load(), time.Now()
	err := call(ctx)
	if took := time.Since(start); took > patience/4 {
		log.Printf("slow: %s through the %s took %s (%v)", what, v.name, took.Round(time.Second), err)
	}
	switch {
	case err == nil:
		s.count(workCounted(what, v))
		return nil
	case before%2 == 0 && before == v.upset.Load():
		s.complain(fmt.Errorf("%s through the %s, with no fault under way: %w", what, v.name, err))
	case !explained(err) || ctx.Err() != nil:
		s.complain(fmt.Errorf("%s through the %s, during a fault: %w", what, v.name, err))
	case brig.NothingRan(err):
		s.count("during faults: calls that were refused")
	default:
		s.count("during faults: calls that may have run")
	}
	time.Sleep(20 * time.Millisecond)
	return err
}

func (g guest) do(k kind) error {
	return g.tolerate(g.at, k.name, func(ctx context.Context) error { return k.do(g, ctx, g.newID()) })
}

// burst does each kind of work once and all at once, the dear ones only if asked. It returns their errors.
func (s *soak) burst(v *server, dear bool) error {
	g := s.guest(v, callers[0])
	defer g.Close()
	errs := make([]error, len(kinds))
	var working sync.WaitGroup
	for i, k := range kinds {
		if dear || k.every < time.Minute {
			working.Go(func() { errs[i] = g.do(k) })
		}
	}
	working.Wait()
	return errors.Join(errs...)
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// load sends the steady daemon the cheapest runs as fast as it takes them, and every server each kind of work at
// that kind's pace. stop returns when the calls under way have ended.
func (s *soak) load() (stop func()) {
	ctx, cancel := context.WithCancel(s.ctx)
	var senders sync.WaitGroup
	senders.Go(func() { s.progress(ctx.Done()) })
	for _, v := range s.servers() {
		senders.Go(func() { v.watchHeap(ctx) })
	}
	for i := range leanSenders {
		senders.Go(func() {
			c := s.lean(s.steady, callers[i%len(callers)])
			defer c.hangUp()
			for ctx.Err() == nil {
				_ = s.tolerate(s.steady, "the cheapest run", c.run)
				if s.answers.Load() >= int64(*runsFlag) {
					sleep(ctx, 50*time.Millisecond) // only the faults remain to be waited for
				}
			}
		})
	}
	for i, v := range s.fronts() {
		for j, k := range kinds {
			senders.Go(func() {
				g := s.guest(v, callers[(i+j)%len(callers)])
				defer g.Close()
				for sleep(ctx, k.every/2+rand.N(k.every)) {
					_ = g.do(k)
				}
			})
		}
	}
	return func() { cancel(); senders.Wait() }
}

// until waits for check to pass, and returns its last complaint if it never does. A wrong answer ends the wait.
func (s *soak) until(check func() error) error { return s.within(patience, check) }

func (s *soak) within(patience time.Duration, check func() error) error {
	for start := time.Now(); s.ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if err := check(); err == nil || errors.Is(err, errWrong) || time.Since(start) > patience {
			return err
		}
	}
	return context.Cause(s.ctx)
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}
