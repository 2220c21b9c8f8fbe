package runtimes

import (
	"sync"
	"time"

	"github.com/brig-sandbox/brig/internal/jail/meter"
)

// leftoverBytes is how much more than when idle a runtime may hold for itself, once it has saved or restored a
// sandbox. Any more counts as the code's.
const leftoverBytes = 32 << 20

// An Above meters the memory that a sandbox holds beyond what it held when idle.
type Above struct {
	meter.Meter
	// GVisor takes all that the sandbox holds for its memory. gVisor keeps the code's pages in a file, of which
	// the host shows only a part as mapped.
	GVisor bool

	mu     sync.Mutex
	zeroed bool
	// The runtime's own memory is idle and leftover, and spent is its own CPU time.
	idle, leftover int64
	spent          time.Duration
	// paused stands in for the CPU time and the memory while the sandbox is saved.
	paused *meter.Reading
}

// Levels are what a restored sandbox's meter takes over.
type Levels struct {
	IdleBytes int64 `json:"idle_bytes"`
	CodeBytes int64 `json:"code_bytes"`
}

// Zero takes the present memory as the runtime's own.
func (a *Above) Zero() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if r, err := a.whole(); err == nil {
		a.idle = r.MemoryBytes
	}
	a.zeroed = true
}

// Inherit is Zero for a sandbox that has been restored with the code's memory in it.
func (a *Above) Inherit(l Levels) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.idle, a.zeroed = l.IdleBytes, true
	// A restored machine lacks the pages that held only zeros, and some of those were counted as idle.
	if r, err := a.whole(); err == nil && !a.GVisor {
		a.idle -= min(max(0, l.IdleBytes+l.CodeBytes-r.MemoryBytes), leftoverBytes)
	}
	a.settle(meter.Reading{MemoryBytes: l.CodeBytes})
}

// Pause keeps what the runtime uses until resume out of the readings. None of the code may run meanwhile.
func (a *Above) Pause() (l Levels, resume func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	before, err := a.read()
	if err != nil {
		return Levels{IdleBytes: a.idle}, func() {}
	}
	a.paused = &before
	return Levels{a.idle, before.MemoryBytes}, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.paused = nil
		a.settle(before)
	}
}

// settle makes the readings go on from one.
func (a *Above) settle(from meter.Reading) {
	if r, err := a.whole(); err == nil {
		a.spent, a.leftover = r.CPU-from.CPU, min(max(0, r.MemoryBytes-a.idle-from.MemoryBytes), leftoverBytes)
	}
}

func (a *Above) whole() (meter.Reading, error) {
	r, err := a.Meter.Read()
	if a.GVisor {
		r.MemoryBytes = r.HeldBytes
	}
	return r, err
}

func (a *Above) Read() (meter.Reading, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.read()
}

func (a *Above) read() (meter.Reading, error) {
	r, err := a.whole()
	r.CPU, r.MemoryBytes = max(0, r.CPU-a.spent), max(0, r.MemoryBytes-a.idle-a.leftover)
	if !a.zeroed {
		r.CPU, r.MemoryBytes = 0, 0
	}
	if a.paused != nil {
		r.CPU, r.MemoryBytes = a.paused.CPU, a.paused.MemoryBytes
	}
	return r, err
}
