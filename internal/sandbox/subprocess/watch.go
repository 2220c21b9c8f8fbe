package subprocess

import (
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
)

// Limits end a worker. A zero time is no limit.
type Limits struct {
	CPU, Wall time.Duration
	// MemoryBytes is compared with samples, so whatever the worker allocates for untrusted code should
	// also be bounded where it is allocated.
	MemoryBytes int64
	// Shared, if set, returns how much of MemoryBytes others hold.
	Shared func() int64
}

// A Sample is consumption at one moment. Memory leaves out the pages of brig's executable.
type Sample struct {
	CPU                    time.Duration
	MemoryBytes, PeakBytes int64
}

// A Watch measures something from outside, and kills it at its limits.
type Watch struct {
	limits   Limits
	sample   func() Sample
	kill     func()
	start    time.Time
	startCPU time.Duration

	mu         sync.Mutex
	last       Sample
	exit       Exit
	over       bool
	checkedCPU time.Duration
	pause      time.Duration
	timer      *time.Timer
}

const (
	shortestPause = 250 * time.Microsecond
	busyPause     = 5 * time.Millisecond
	idlePause     = 100 * time.Millisecond
)

// NewWatch starts to watch. Neither function is called after Stop; sample returns zero when it cannot tell.
func NewWatch(limits Limits, sample func() Sample, kill func()) *Watch {
	w := &Watch{limits: limits, sample: sample, kill: kill, start: time.Now(), startCPU: sample().CPU, pause: busyPause}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(w.untilNext(), w.check)
	return w
}

func (w *Watch) check() {
	var shared int64
	if w.limits.Shared != nil {
		shared = w.limits.Shared()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.over {
		return
	}
	now, before := w.measure(), w.checkedCPU
	w.checkedCPU = now.CPU
	switch {
	case now.MemoryBytes+shared > w.limits.MemoryBytes && now.CPU > before: // of those that share, one that is growing
		w.end(brig.LimitMemory)
	case w.limits.CPU > 0 && now.CPU >= w.limits.CPU:
		w.end(brig.LimitCPU)
	case w.limits.Wall > 0 && time.Since(w.start) >= w.limits.Wall:
		w.end(brig.LimitWall)
	default:
		if w.pause = min(2*w.pause, idlePause); now.CPU > before {
			w.pause = busyPause
		}
		w.timer.Reset(w.untilNext())
	}
}

func (w *Watch) untilNext() time.Duration {
	pause := w.pause
	if w.limits.CPU > 0 {
		pause = min(pause, (w.limits.CPU-w.last.CPU)/2)
	}
	if w.limits.Wall > 0 {
		pause = min(pause, w.limits.Wall-time.Since(w.start))
	}
	return max(pause, shortestPause)
}

func (w *Watch) measure() Sample {
	if !w.over {
		now := w.sample()
		w.last = Sample{max(w.last.CPU, now.CPU-w.startCPU), now.MemoryBytes, max(w.last.PeakBytes, now.PeakBytes, now.MemoryBytes)}
		w.exit.Usage = brig.Usage{CPU: w.last.CPU, Wall: time.Since(w.start), MemoryBytes: w.last.PeakBytes, Source: brig.FromSandbox}
	}
	return w.last
}

func (w *Watch) end(hit brig.Limit) {
	if !w.over {
		w.over, w.exit.Killed, w.exit.Hit, w.last.MemoryBytes = true, true, hit, 0
		w.kill()
	}
}

// Sample measures now.
func (w *Watch) Sample() Sample {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.measure()
}

// Kill takes a last measurement, and kills.
func (w *Watch) Kill() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.measure()
	w.end("")
}

// Stop ends the watch, and kills nothing.
func (w *Watch) Stop() Exit {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.measure()
	w.over, w.last.MemoryBytes = true, 0
	w.timer.Stop()
	return w.exit
}
