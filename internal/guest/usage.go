package guest

import (
	"context"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/guest/wire"
	"github.com/brig-sandbox/brig/internal/meter"
)

// A gauge keeps the latest reading, so that a sandbox that has died can still say what it used.
type gauge struct {
	mu      sync.Mutex
	last    meter.Reading
	retired bool
	// kills counts the kills for memory that the meter knows nothing of.
	kills int64
}

// note takes in a reading, of which only the memory may fall. It needs mu.
func (g *gauge) note(r meter.Reading) {
	g.last = meter.Reading{
		CPU: max(g.last.CPU, r.CPU), MemoryBytes: max(0, r.MemoryBytes),
		OutOfMemory: max(g.last.OutOfMemory, r.OutOfMemory), OutOfProcesses: max(g.last.OutOfProcesses, r.OutOfProcesses),
	}
}

// readOutside needs the gauge's mu. It keeps from inside what the meter cannot see.
func (b *Box) readOutside(inside meter.Reading) (meter.Reading, error) {
	r, err := b.options.Meter.Read()
	if b.options.MeterSeesOnlyCPU {
		inside.CPU = r.CPU
		return inside, err
	}
	return r, err
}

// retireMeter reads the outside meter for the last time.
func (b *Box) retireMeter() {
	g := &b.gauge
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.retired = true; b.options.Meter != nil {
		if r, err := b.readOutside(g.last); err == nil {
			g.note(r)
		}
	}
}

// outside reports whether a reading owes nothing to the agent.
func (b *Box) outside() bool { return b.options.Meter != nil && !b.options.MeterSeesOnlyCPU }

func (g *gauge) killedFor(limit brig.Limit) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch limit {
	case brig.LimitMemory:
		g.kills++
	case brig.LimitProcesses:
		g.last.OutOfProcesses++
	}
}

// Source says whose word Read is.
func (b *Box) Source() brig.UsageSource {
	if !b.outside() {
		return brig.FromGuest
	}
	return brig.FromSandbox
}

// Read measures the sandbox. Once that has ended, it repeats the last reading.
func (b *Box) Read() (meter.Reading, error) {
	var r meter.Reading
	var err error
	if !b.outside() {
		r, err = b.ReadInside()
	}
	g := &b.gauge
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.retired {
		if b.options.Meter != nil {
			r, err = b.readOutside(r)
		}
		if err != nil {
			return r, err
		}
		g.note(r)
	}
	r = g.last
	r.OutOfMemory += g.kills
	return r, nil
}

// ReadInside returns the agent's word on the processes that it has started.
func (b *Box) ReadInside() (meter.Reading, error) {
	reply, err := b.ask(context.Background(), wire.Request{Op: wire.Measure}, b.options.Patience)
	if err != nil {
		return meter.Reading{}, err
	}
	if reply.Usage == nil {
		return meter.Reading{}, b.end(wire.ErrMalformed)
	}
	return meter.Reading(*reply.Usage), nil
}

// holdMemory samples for the whole life of the box, because a background process may grow at any time.
func (b *Box) holdMemory() {
	limit := b.options.Spec.Limits.MemoryBytes
	if b.outside() {
		limit += MemoryBytes
	}
	const busy, idle = 10 * time.Millisecond, 100 * time.Millisecond
	var before meter.Reading
	for pause := busy; ; {
		select {
		case <-b.gone:
			return
		case <-time.After(pause):
		}
		now, err := b.Read()
		if pause = min(2*pause, idle); now.CPU != before.CPU {
			pause = busy
		}
		if before = now; err == nil && now.MemoryBytes > limit {
			b.gauge.killedFor(brig.LimitMemory) // first, or the exit could be read before its cause
			_, _ = b.ask(context.Background(), wire.Request{Op: wire.Shed}, b.options.Patience)
			pause = idle // the memory takes a moment to go
		}
	}
}
