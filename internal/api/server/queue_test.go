package server

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/config"
)

var patient = units.Time{Duration: time.Minute}

func TestAFloodDoesNotKeepAnotherCallerOut(t *testing.T) {
	open, held := gate()
	f := start(t, Settings{Runs: 1, Queue: new(uint16(3)), QueueWait: patient}, held)
	var flood []<-chan answer
	for i := range 4 {
		flood = append(flood, f.later("flood"))
		f.awaitLoad(1, i)
	}
	full := f.ask("flood", "POST /v1/runs", hello)
	if f.refused(full, 429, "at_capacity"); full.header.Get("Retry-After") != "1" {
		t.Errorf("Retry-After is %q", full.header.Get("Retry-After"))
	}

	other := f.later("other")
	f.refused(<-flood[3], 429, "at_capacity") // gives up its place in the queue
	open <- struct{}{}
	f.want(<-flood[0], 200, "")
	open <- struct{}{}
	f.want(<-other, 200, "") // ahead of two that came earlier
	close(open)
	f.want(<-flood[1], 200, "")
	f.want(<-flood[2], 200, "")
}

func TestACallersCeilingLeavesRoom(t *testing.T) {
	open, held := gate()
	f := start(t, Settings{
		Runs: 4, RunsPerCaller: 1, Callers: map[string]config.Caller{"big": {Runs: 2}}, QueueWait: units.Time{Duration: 20 * time.Millisecond},
	}, held)
	running := []<-chan answer{f.later("a"), f.later("big"), f.later("big")}
	f.awaitLoad(3, 0)
	f.refused(f.ask("a", "POST /v1/runs", hello), 429, "no place came free")
	f.refused(f.ask("big", "POST /v1/runs", hello), 429, "no place came free")
	running = append(running, f.later("b"))
	f.awaitLoad(4, 0)
	close(open)
	for _, done := range running {
		f.want(<-done, 200, "")
	}
}

func TestQueueKeepsItsBoundsUnderCancellation(t *testing.T) {
	q := newQueue(Settings{Runs: 3, RunsPerCaller: 2, Queue: new(uint16(4))}.withDefaults())
	var total atomic.Int64
	var each [3]atomic.Int64
	var group sync.WaitGroup
	for worker := range 12 {
		group.Go(func() {
			random, caller := rand.New(rand.NewPCG(1, uint64(worker))), worker%len(each)
			for range 200 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(300))*time.Microsecond)
				leave, err := q.enter(ctx, string(rune('a'+caller)))
				if cancel(); err != nil {
					if !brig.NothingRan(err) || !errors.Is(err, brig.ErrAtCapacity) && !errors.Is(err, context.DeadlineExceeded) {
						t.Errorf("got %v", err)
					}
					continue
				}
				if all, own := total.Add(1), each[caller].Add(1); all > 3 || own > 2 {
					t.Errorf("%d run, %d of one caller", all, own)
				}
				time.Sleep(time.Duration(random.IntN(100)) * time.Microsecond)
				total.Add(-1)
				each[caller].Add(-1)
				leave()
			}
		})
	}
	group.Wait()
	if running, waiting := q.load(); running != 0 || waiting != 0 {
		t.Errorf("%d places and %d waiters were lost", running, waiting)
	}
}

func TestDrainFinishesRunsAndRefusesNewOnes(t *testing.T) {
	open, held := gate()
	f := start(t, Settings{Runs: 1, QueueWait: patient, Drain: patient}, held)
	running := f.later("a")
	f.awaitLoad(1, 0)
	waiting := f.later("a")
	f.awaitLoad(1, 1)
	f.want(f.ask("", "GET /readyz", ""), 200, "ready")
	f.drain()
	f.refused(<-waiting, 503, "shutting down")
	f.refused(f.ask("b", "POST /v1/runs", hello), 503, "retry_after_ms")
	f.want(f.ask("", "GET /readyz", ""), 503, "shutting down")
	f.want(f.ask("", "GET /healthz", ""), 200, "ok")
	close(open)
	f.want(<-running, 200, "hello")
	if err := f.served(); err != nil {
		t.Error(err)
	}
}

func TestDrainHasAnEnd(t *testing.T) {
	_, held := gate()
	f := start(t, Settings{Drain: units.Time{Duration: 20 * time.Millisecond}}, held)
	running := f.later("a")
	f.awaitLoad(1, 0)
	f.drain()
	a := <-running
	if f.want(a, 503, "shut down during the call"); a.problem.NothingRan {
		t.Error("a run that was stopped is said not to have run")
	}
}
