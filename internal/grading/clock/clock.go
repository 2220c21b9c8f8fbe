// Package clock holds a solution to a wall limit that does not depend on the machine's load.
//
// A Clock stands still while the solution waits for a core, for brig, or for its turn in a dialogue. What is
// left is the time that it computes or sleeps.
package clock

import (
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dialogue"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

const (
	tick = 100 * time.Millisecond
	// stalled is a lateness that shows brig itself to have been stopped, as by a suspended machine.
	stalled = time.Second
	// slice is about how long each program ahead in a core's queue keeps brig waiting.
	slice = 5 * time.Millisecond
	// patience and crowd give the real time after which a run is abandoned: so much more than its wall limit,
	// or as long as its CPU time takes with so many programs to a core.
	patience, crowd = 5 * time.Minute, 30
)

// Backstop is the limit in real time of a run whose own time a Clock keeps.
func Backstop(l brig.Limits, ceiling time.Duration) time.Duration {
	return max(l.Wall, min(l.Wall+max(patience, crowd*min(l.CPU, ceiling)), ceiling))
}

// A Clock serves one run. It is safe for concurrent use.
type Clock struct {
	wall time.Duration

	mu      sync.Mutex
	meter   dialogue.Meter
	kill    func()
	killed  bool
	stopped bool
	timer   *time.Timer
	due     time.Time
	// since is when the solution's turn began, or zero outside its turn.
	since  time.Time
	paused bool
	// elapsed is the sum of its turns, and excused is the part of that which was not its own.
	elapsed, excused time.Duration
	// cpu and waited are the last readings, and handoffs are those since then.
	cpu, waited time.Duration
	handoffs    int
	// owed is what is left of the excuse for a handoff that may still be under way.
	owed time.Duration
	// cpuLimit, if set, is the reading at which the run ends.
	cpuLimit time.Duration
	passed   brig.Status
}

// On gives a request's wall limit to a new Clock, which starts with the program.
func On(req *brig.Request, ceiling time.Duration) *Clock {
	c := &Clock{wall: req.Limits.Wall}
	req.Limits.Wall = Backstop(req.Limits, ceiling)
	req.Live.Peer.Metered = func(m dialogue.Meter) { c.change(func() { c.meter = m }) }
	req.Live.Peer.Started = func(kill func()) {
		c.change(func() {
			if c.kill = kill; c.killed {
				kill()
			}
			if !c.paused {
				c.since = time.Now()
			}
			c.timer = time.AfterFunc(c.next(), c.look)
		})
	}
	return c
}

func (c *Clock) change(update func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	update()
}

// Pause ends the solution's turn.
func (c *Clock) Pause() { c.change(func() { c.count(); c.since, c.paused = time.Time{}, true }) }

// Resume begins the turn of a solution that has started.
func (c *Clock) Resume() { c.change(func() { c.count(); c.since, c.paused = time.Now(), false }) }

// Handoff says that bytes have passed between the solution and brig, so that one may have waited for the other.
func (c *Clock) Handoff() { c.change(func() { c.handoffs++ }) }

// LimitCPU ends the run soon after CPU has passed this.
func (c *Clock) LimitCPU(reading time.Duration) { c.change(func() { c.cpuLimit = reading }) }

// Kill ends the program, now or as soon as it has started.
func (c *Clock) Kill() { c.change(c.end) }

func (c *Clock) end() {
	if c.killed = true; c.kill != nil && !c.stopped {
		c.kill()
	}
}

// CPU reads the time that the solution's sandbox has used. It is zero where that is not known.
func (c *Clock) CPU() (used time.Duration) {
	var meter dialogue.Meter
	if c.change(func() { meter = c.meter }); meter.CPU != nil {
		used, _ = meter.CPU()
	}
	return used
}

// Own is the solution's time so far.
func (c *Clock) Own() (own time.Duration) {
	c.change(func() { c.count(); own = c.elapsed - c.excused })
	return own
}

func (c *Clock) count() {
	if !c.since.IsZero() {
		now := time.Now()
		c.elapsed, c.since = c.elapsed+now.Sub(c.since), now
	}
}

func (c *Clock) next() time.Duration {
	pause := tick
	if !c.paused {
		pause = min(tick, max(c.wall-(c.elapsed-c.excused), time.Millisecond))
	}
	c.due = time.Now().Add(pause)
	return pause
}

// look reads the meter without the lock, since that may cross a network. Only one look runs at a time.
func (c *Clock) look() {
	var late time.Duration
	var meter dialogue.Meter
	c.change(func() { late, meter = time.Since(c.due), c.meter })
	cpu, waited, measured := max(c.cpu, c.CPU()), c.waited, false
	if meter.Waited != nil {
		waited, measured = meter.Waited()
	}
	lost, crowded := waited-c.waited, crowding()
	if !measured {
		lost = time.Duration(float64(cpu-c.cpu) * crowded)
	}
	c.change(func() {
		if c.stopped {
			return
		}
		// This call's lateness, or the queue for a core, shows how long brig now takes to get to anything.
		delay := max(late, time.Duration(float64(slice)*crowded))
		if lost += c.owed + delay*time.Duration(c.handoffs); late > stalled {
			lost += late
		}
		c.count()
		if c.handoffs > 0 {
			c.owed = delay
		}
		c.owed = min(c.owed, max(0, c.excused+lost-c.elapsed))
		// Threads that wait side by side must not earn time for later.
		c.excused, c.cpu, c.waited, c.handoffs = min(c.excused+lost, c.elapsed), cpu, waited, 0
		switch {
		case c.cpuLimit > 0 && cpu > c.cpuLimit:
			c.passed = brig.CPULimit
			c.end()
		case c.elapsed-c.excused >= c.wall:
			c.passed = brig.WallLimit
			c.end()
		default:
			c.timer.Reset(c.next())
		}
	})
}

// Stop takes what the run returned, and puts the Clock's findings in the result. A solution that was given too
// little of the machine to finish has no result.
func (c *Clock) Stop(res *brig.Result, err error) (*brig.Result, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.count()
	if c.stopped, c.since = true, (time.Time{}); c.timer != nil {
		c.timer.Stop()
	}
	if err != nil {
		return nil, err
	}
	switch {
	case c.passed != "" && res.Status == brig.Signaled:
		res.Status = c.passed
	case res.Status == brig.WallLimit && c.elapsed-c.excused < c.wall && c.excused > c.wall/10:
		return nil, fault.Hint(fault.New(brig.ErrAtCapacity, "the machine is so busy that the solution had only %v of its time in %v",
			(c.elapsed-c.excused).Round(time.Millisecond), res.Usage.Wall.Round(time.Second)), "judge it again later")
	}
	if c.paused {
		res.Usage.Wall = c.elapsed
	}
	res.Usage.Wall = max(0, res.Usage.Wall-c.excused)
	return res, nil
}
