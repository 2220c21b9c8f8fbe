package provider

import (
	"slices"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/jail/meter"
)

const inspectEvery = 100 * time.Millisecond

// A Watch measures a stretch of a sandbox's life, and holds it to a budget of CPU and wall time.
// One that ends quickly costs two readings and wakes nobody.
type Watch struct {
	gauge   meter.Gauge
	cpu     time.Duration
	onLimit func()
	first   meter.Reading
	started time.Time

	mu               sync.Mutex
	last             meter.Reading
	peak             int64
	hit              []brig.Limit
	poll, wall, look *time.Timer
	stopped          bool
}

// StartWatch calls onLimit, which must not block, when the first of the two budgets is spent. Zero is no limit.
func StartWatch(m meter.Gauge, cpu, wall time.Duration, onLimit func()) (*Watch, error) {
	first, err := m.Read()
	if err != nil {
		return nil, err
	}
	w := &Watch{gauge: m, cpu: cpu, onLimit: onLimit, first: first, last: first, peak: first.MemoryBytes, started: time.Now()}
	w.mu.Lock()
	defer w.mu.Unlock()
	if cpu > 0 {
		w.poll = time.AfterFunc(w.pause(cpu), w.check)
		w.look = time.AfterFunc(inspectEvery, func() {
			m.Inspect(false)
			w.mu.Lock()
			defer w.mu.Unlock()
			if !w.stopped {
				w.look.Reset(inspectEvery)
			}
		})
	}
	if wall > 0 {
		w.wall = time.AfterFunc(wall, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.spent(brig.LimitWall)
		})
	}
	return w, nil
}

func (w *Watch) pause(left time.Duration) time.Duration {
	return max(meter.Pause(left), w.gauge.Pace())
}

func (w *Watch) spent(limit brig.Limit) {
	if !w.stopped && len(w.hit) == 0 {
		w.hit = append(w.hit, limit)
		w.onLimit()
	}
}

// sample reads without the lock, so that a slow meter cannot put off the wall limit. It returns holding it.
func (w *Watch) sample() {
	now, err := w.gauge.Read()
	w.mu.Lock()
	if err == nil {
		w.peak = max(w.peak, now.MemoryBytes)
		w.last = meter.Reading{
			CPU: max(w.last.CPU, now.CPU), OutOfMemory: max(w.last.OutOfMemory, now.OutOfMemory),
			OutOfProcesses: max(w.last.OutOfProcesses, now.OutOfProcesses), Evicted: max(w.last.Evicted, now.Evicted),
		}
	}
}

func (w *Watch) check() {
	w.sample()
	defer w.mu.Unlock()
	if left := w.cpu - (w.last.CPU - w.first.CPU); left <= 0 {
		w.spent(brig.LimitCPU)
	} else if !w.stopped {
		w.poll.Reset(w.pause(left))
	}
}

// Stop returns what was used, without its Source, and the limits that were reached.
func (w *Watch) Stop() (brig.Usage, []brig.Limit) {
	wall := time.Since(w.started)
	w.mu.Lock()
	w.stopped = true
	for _, timer := range []*time.Timer{w.poll, w.wall, w.look} {
		if timer != nil {
			timer.Stop()
		}
	}
	w.mu.Unlock()
	w.gauge.Inspect(true)
	w.sample()
	defer w.mu.Unlock()
	hit := slices.Clone(w.hit)
	if w.last.OutOfMemory > w.first.OutOfMemory {
		hit = append(hit, brig.LimitMemory)
	}
	if w.last.OutOfProcesses > w.first.OutOfProcesses {
		hit = append(hit, brig.LimitProcesses)
	}
	return brig.Usage{CPU: w.last.CPU - w.first.CPU, Wall: wall, MemoryBytes: w.peak}, hit
}

// Evicted reports, after Stop, whether Reading.Evicted grew.
func (w *Watch) Evicted() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.last.Evicted > w.first.Evicted
}
