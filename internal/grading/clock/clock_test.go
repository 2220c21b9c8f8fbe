package clock

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dialogue"
)

// run stands for a program that would end after some real time, of which it has waited so much at any moment.
func run(lasts time.Duration, waited func(elapsed time.Duration) time.Duration, during func(*Clock)) (*brig.Result, error) {
	req := brig.Request{Limits: brig.Limits{CPU: time.Second, Wall: 4 * time.Second}}
	c, began, killed := On(&req, time.Hour), time.Now(), make(chan struct{})
	req.Live.Peer.Metered(dialogue.Meter{Waited: func() (time.Duration, bool) { return waited(time.Since(began)), true }})
	req.Live.Peer.Started(func() { close(killed) })
	go during(c)
	res := &brig.Result{Status: brig.OK}
	select {
	case <-time.After(lasts):
	case <-killed:
		res.Status = brig.Signaled
	case <-time.After(req.Limits.Wall):
		res.Status = brig.WallLimit
	}
	res.Usage.Wall = time.Since(began)
	return c.Stop(res, nil)
}

func TestOnlyTheSolutionsOwnTimeCounts(t *testing.T) {
	never := func(time.Duration) time.Duration { return 0 }
	crowded := func(elapsed time.Duration) time.Duration { return elapsed * 9 / 10 }
	burst := func(elapsed time.Duration) time.Duration { return 100 * min(elapsed, time.Second) }
	alone := func(*Clock) {}
	turns := func(c *Clock) { c.Pause(); time.Sleep(time.Minute); c.Resume() }
	for name, c := range map[string]struct {
		lasts  time.Duration
		waited func(time.Duration) time.Duration
		during func(*Clock)
		want   brig.Status
		own    time.Duration
	}{
		"in time":                       {3 * time.Second, never, alone, brig.OK, 3 * time.Second},
		"asleep":                        {5 * time.Second, never, alone, brig.WallLimit, 4 * time.Second},
		"in time on a tenth of a core":  {30 * time.Second, crowded, alone, brig.OK, 3 * time.Second},
		"too slow on a tenth of a core": {50 * time.Second, crowded, alone, brig.WallLimit, 4 * time.Second},
		"many threads earn nothing":     {6 * time.Second, burst, alone, brig.WallLimit, 4 * time.Second},
		"the other's turn":              {63 * time.Second, never, turns, brig.OK, 63 * time.Second},
		"asleep after the other's turn": {65 * time.Second, never, turns, brig.WallLimit, 64 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			res, err := run(c.lasts, c.waited, c.during)
			if err != nil || res.Status != c.want || (res.Usage.Wall-c.own).Abs() > 2*tick {
				t.Errorf("%s: got %+v and %v, want %s after %v", name, res, err, c.want, c.own)
			}
		})
	}
}

func TestAStarvedSolutionHasNoVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		res, err := run(time.Hour, func(elapsed time.Duration) time.Duration { return elapsed * 999 / 1000 }, func(*Clock) {})
		if !errors.Is(err, brig.ErrAtCapacity) {
			t.Errorf("got %+v and %v", res, err)
		}
	})
}
