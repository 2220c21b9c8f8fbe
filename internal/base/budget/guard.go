package budget

import (
	"runtime"
	"time"
)

const (
	// growthPerCore is more than a core can take of fresh memory in a second.
	growthPerCore = 4 << 30
	// slight is the growth between calls that is not held against a session.
	slight = 1 << 20
)

// A Resident is a sandbox that lives on between calls, when nothing is promised to it. The budget calls it
// with its own lock held, so none of these may block or call the budget.
type Resident interface {
	// HeldBytes is the memory that it holds now.
	HeldBytes() int64
	// Squeeze stops its processes, or lets them go on.
	Squeeze(squeeze bool)
	// Evict frees its memory at any cost.
	Evict()
}

// A Tenant is a Resident's place in a budget.
type Tenant struct {
	budget   *Budget
	resident Resident
	calls    int
	// settled is what it held after its last call, or when it was first seen after that, and -1 until then.
	settled  int64
	squeezed bool
}

// Lodge watches r until Leave is called.
func (b *Budget) Lodge(r Resident) *Tenant {
	b.mu.Lock()
	defer b.mu.Unlock()
	t := &Tenant{budget: b, resident: r, settled: -1}
	b.tenants[t] = struct{}{}
	b.wake(b.pause())
	return t
}

// Leave ends the watch.
func (t *Tenant) Leave() {
	t.budget.mu.Lock()
	defer t.budget.mu.Unlock()
	delete(t.budget.tenants, t)
}

func (t *Tenant) held() int64 { return t.resident.HeldBytes() }

// settle puts off the reading to the next look, which keeps it off the path of a call.
func (t *Tenant) settle() {
	t.calls--
	t.settled, t.squeezed = -1, false
	t.budget.wake(min(t.budget.pause(), recheck))
}

// lodged is the memory that would come free if the other sessions ended.
func (b *Budget) lodged(but *Tenant) (bytes int64) {
	for t := range b.tenants {
		if t != but {
			bytes += t.held()
		}
	}
	return bytes
}

// pause is how long the free memory would last at the worst.
func (b *Budget) pause() time.Duration {
	left := float64(b.free.Memory-b.floor()) / float64(growthPerCore*int64(runtime.NumCPU()))
	return min(max(time.Duration(left*float64(time.Second)), 2*time.Millisecond), 2*time.Second)
}

// guard deals with growth that nothing was promised for. Once it eats into promises, caches are shed and the
// sessions that grew are stopped. If memory still runs out, the one that grew most loses its processes,
// before the kernel picks a victim of its own.
func (b *Budget) guard() {
	var unbacked *Hold
	for h := range b.holds {
		if h.stop != nil {
			unbacked = h
		}
	}
	if unbacked == nil && len(b.tenants) == 0 {
		return
	}
	slack := b.measure().Memory + b.InFlight()
	if unbacked != nil {
		slack = b.free.Memory - 2*b.floor()
	}
	if slack < 0 {
		b.shed()
	}
	var worst *Tenant
	var most int64 = slight
	for t := range b.tenants {
		switch {
		case t.calls > 0:
		case t.settled < 0:
			t.settled = t.held()
		case slack < 0:
			grown := t.held() - t.settled
			if grown > slight && !t.squeezed {
				t.squeezed = true
				t.resident.Squeeze(true)
			}
			if grown > most {
				worst, most = t, grown
			}
		case t.squeezed && slack > b.floor():
			t.squeezed = false
			t.resident.Squeeze(false)
		}
	}
	switch {
	case b.free.Memory >= b.floor():
	case unbacked != nil && (unbacked.held == nil || unbacked.held()-unbacked.before > most):
		unbacked.stop()
		if unbacked.tenant != nil {
			unbacked.tenant.resident.Evict()
		}
	case worst != nil:
		worst.resident.Evict()
	}
	next := b.pause()
	if b.free.Memory < b.floor() {
		next = recheck // memory takes a moment to come back
	}
	b.wake(next)
}
