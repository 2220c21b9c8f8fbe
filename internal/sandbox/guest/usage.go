package guest

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/jail/meter"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// A gauge keeps the latest reading, so that a sandbox that has died can still say what it used.
type gauge struct {
	mu      sync.Mutex
	last    meter.Reading
	retired bool
	// yields is set while the caller wants it and no answer of the agent's is overdue.
	yields, wantsYield bool
	overdue            int
	// unseen is the memory that files of input hold.
	unseen int64
	// kills counts the kills for memory that the meter knows nothing of.
	kills int64
	// inside holds the limits met inside the sandbox, as Inspect last found them.
	inside wire.Usage
	// inspectedAt is the CPU time used by then, and wasQuiet says that none was used before that look either.
	inspectedAt time.Duration
	wasQuiet    bool
}

// note takes in a reading, of which only the memory may fall. It needs mu.
func (g *gauge) note(r meter.Reading) {
	g.last = meter.Reading{
		CPU: max(g.last.CPU, r.CPU), MemoryBytes: max(0, r.MemoryBytes), HeldBytes: r.HeldBytes, Evicted: max(g.last.Evicted, r.Evicted),
		OutOfMemory: max(g.last.OutOfMemory, r.OutOfMemory), OutOfProcesses: max(g.last.OutOfProcesses, r.OutOfProcesses),
	}
}

// retireMeter reads the outside meter for the last time.
func (b *Box) retireMeter() {
	g := &b.gauge
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.retired = true; b.options.Meter != nil {
		if r, err := b.options.Meter.Read(); err == nil {
			g.note(r)
		}
	}
	if g.last.HeldBytes = 0; g.yields {
		b.options.Yield(false) // a process needs the CPU to die
	}
}

// outside reports whether a reading owes nothing to the agent.
func (b *Box) outside() bool { return b.options.Meter != nil }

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
			r, err = b.options.Meter.Read()
		}
		if err != nil {
			return r, err
		}
		g.note(r)
	}
	r = g.last
	r.MemoryBytes = max(0, r.MemoryBytes-g.unseen)
	r.OutOfMemory += g.kills + g.inside.OutOfMemory
	r.OutOfProcesses += g.inside.OutOfProcesses
	if layer := b.options.Layer; layer != nil && !g.retired {
		if free, err := layer.Free(); err == nil {
			r.WrittenBytes = max(0, b.options.Spec.Limits.DiskBytes-free)
		}
	}
	return r, nil
}

// resident is the memory in use, with the files of input.
func (b *Box) resident() int64 {
	_, _ = b.Read() // without a new reading, the last one serves
	b.gauge.mu.Lock()
	defer b.gauge.mu.Unlock()
	return b.gauge.last.MemoryBytes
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
	return meter.Reading{CPU: reply.Usage.CPU, MemoryBytes: reply.Usage.MemoryBytes}, nil
}

// Inspect has the agent look at the limits that hold inside the sandbox, which no meter outside can see.
// A cgroup keeps count by itself, so it is asked only at the end.
func (b *Box) Inspect(final bool) {
	if o := b.options; !o.LimitProcesses && !o.SampleDisk && (o.Cgroup == "" || !final) {
		return
	}
	// Looking costs CPU time that counts against the code, and code that sleeps changes nothing. But what it did
	// during the last look is taken for that look's own work, so it gets one more after it has stirred.
	const stirred = 4 * time.Millisecond
	g := &b.gauge
	g.mu.Lock()
	quiet := g.last.CPU-g.inspectedAt < stirred
	asleep := quiet && g.wasQuiet
	g.wasQuiet = quiet
	g.mu.Unlock()
	if asleep && !final && b.outside() {
		return
	}
	reply, err := b.ask(context.Background(), wire.Request{Op: wire.Inspect}, b.options.Patience)
	if err != nil || reply.Usage == nil {
		return
	}
	const most = 1 << 40 // so that no sum overflows
	if b.outside() && !final {
		_, _ = b.Read() // so that the look is not taken for the code's work
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inspectedAt = g.last.CPU
	g.inside.OutOfMemory = max(g.inside.OutOfMemory, min(reply.Usage.OutOfMemory, most))
	g.inside.OutOfProcesses = max(g.inside.OutOfProcesses, min(reply.Usage.OutOfProcesses, most))
}

// Pace is the least time that a watcher should leave between two readings.
func (b *Box) Pace() time.Duration { return b.options.Pace }

// sampledLimit returns the reading of memory that the code must not pass, and whether a sampler holds it to that.
func (b *Box) sampledLimit() (limit int64, sampled bool) {
	if limit = b.options.Spec.Limits.MemoryBytes; b.outside() {
		limit += MemoryBytes
	}
	return limit, b.options.SampleMemory
}

var errOverCeiling = errors.New("it passed its memory limit")

// holdMemory samples for the whole life of the box, because a background process may grow at any time.
func (b *Box) holdMemory() {
	limit, _ := b.sampledLimit()
	busy := max(10*time.Millisecond, b.options.Pace)
	idle := 10 * busy
	var before meter.Reading
	var shedding atomic.Bool
	for pause := busy; ; {
		select {
		case <-b.gone:
			return
		case <-time.After(pause):
		}
		now, err := b.Read()
		if pause = min(2*pause, idle); now.CPU != before.CPU || !b.options.Spec.Kept {
			pause = busy
		}
		switch before = now; {
		case err != nil:
		case b.options.Ceiling > 0 && now.MemoryBytes > b.options.Ceiling:
			_ = b.end(errOverCeiling)
		case now.MemoryBytes > limit && !shedding.Swap(true):
			b.gauge.killedFor(brig.LimitMemory) // first, or the exit could be read before its cause
			go func() {
				_, _ = b.ask(context.Background(), wire.Request{Op: wire.Shed}, b.options.Patience)
				time.Sleep(idle) // the memory takes a moment to go
				shedding.Store(false)
			}()
		}
	}
}
