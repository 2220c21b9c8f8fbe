//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
)

const (
	flooder      = "flood"
	countedFlood = "fault: a flood from one caller"
)

// flood has one caller send more than the steady daemon, and the fleet, can hold. Once it is being turned
// away, every run of another caller must complete.
func (s *soak) flood() {
	var both sync.WaitGroup
	for _, v := range []*server{s.steady, s.gateways[0]} {
		both.Go(func() {
			if err := s.floodOne(v); err != nil {
				s.complain(fmt.Errorf("beside a flood of the %s: %w", v.name, err))
			}
		})
	}
	both.Wait()
}

func (s *soak) floodOne(v *server) error {
	const senders, runs = 96, 30
	ctx, stop := context.WithCancel(s.ctx)
	greedy, modest := s.guest(v, flooder), s.guest(v, callers[0])
	var turnedAway atomic.Int64
	var flooding sync.WaitGroup
	for i := range senders {
		flooding.Go(func() {
			for ctx.Err() == nil {
				t := trial{req: shell("sleep 0.5", brig.Limits{}), status: brig.OK}
				if i%4 == 0 {
					t = spin(20 * time.Millisecond)
				}
				if err := greedy.try(ctx, greedy.Run, s.newID(), t); errors.Is(err, brig.ErrAtCapacity) && brig.NothingRan(err) {
					turnedAway.Add(1)
					sleep(ctx, 500*time.Millisecond)
				} else if err != nil && ctx.Err() == nil {
					s.complain(fmt.Errorf("flooding the %s: %w", v.name, err))
				}
			}
		})
	}
	err := s.until(func() error { return unless(turnedAway.Load() > 0, "the flood did not fill the queue") })
	var slowest time.Duration
	for i := 0; i < runs && err == nil; i++ {
		id, start := s.newID(), time.Now()
		err = modest.try(ctx, modest.Run, id, flip(id))
		slowest = max(slowest, time.Since(start))
	}
	stop()
	flooding.Wait()
	if err = errors.Join(err, greedy.Close(), modest.Close()); err == nil {
		s.count(countedFlood)
		log.Printf("flooded the %s: %d requests were turned away, and another caller's %d runs all completed, the slowest in %s",
			v.name, turnedAway.Load(), runs, slowest.Round(time.Millisecond))
	}
	return err
}
