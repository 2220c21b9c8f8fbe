package meter

import (
	"slices"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
)

// An Inspector is a Meter with a part that is too dear for every reading. A Watch calls Inspect now and
// then, and before its final reading.
type Inspector interface {
	Inspect(final bool)
}

const inspectEvery = 100 * time.Millisecond

// A Watch measures a stretch of a sandbox's life, and holds it to a budget of CPU and wall time.
// One that ends quickly costs two readings and wakes nobody.
type Watch struct {
	meter   Meter
	cpu     time.Duration
	onLimit func()
	first   Reading
	started time.Time

	mu               sync.Mutex
	last             Reading
	peak             int64
	hit              []brig.Limit
	poll, wall, look *time.Timer
	stopped          bool
}

// Start calls onLimit, which must not block, when the first of the two budgets is spent. Zero is no limit.
func Start(m Meter, cpu, wall time.Duration, onLimit func()) (*Watch, error) {
	first, err := m.Read()
	if err != nil {
		return nil, err
	}
	w := &Watch{meter: m, cpu: cpu, onLimit: onLimit, first: first, last: first, peak: first.MemoryBytes, started: time.Now()}
	w.mu.Lock()
	defer w.mu.Unlock()
	if cpu > 0 {
		w.poll = time.AfterFunc(w.pause(cpu), w.check)
	}
	if inspector, ok := m.(Inspector); ok && cpu > 0 {
		w.look = time.AfterFunc(inspectEvery, func() {
			inspector.Inspect(false)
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

// pause allows for a meter whose readings cross a network.
func (w *Watch) pause(left time.Duration) time.Duration {
	if far, ok := w.meter.(interface{ Pace() time.Duration }); ok {
		return max(Pause(left), far.Pace())
	}
	return Pause(left)
}

func (w *Watch) spent(limit brig.Limit) {
	if !w.stopped && len(w.hit) == 0 {
		w.hit = append(w.hit, limit)
		w.onLimit()
	}
}

// sample reads without the lock, so that a slow meter cannot put off the wall limit. It returns holding it.
func (w *Watch) sample() {
	now, err := w.meter.Read()
	w.mu.Lock()
	if err == nil {
		w.peak = max(w.peak, now.MemoryBytes)
		w.last = Reading{
			CPU: max(w.last.CPU, now.CPU), OutOfMemory: max(w.last.OutOfMemory, now.OutOfMemory),
			OutOfProcesses: max(w.last.OutOfProcesses, now.OutOfProcesses),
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
	if inspector, ok := w.meter.(Inspector); ok {
		inspector.Inspect(true)
	}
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
