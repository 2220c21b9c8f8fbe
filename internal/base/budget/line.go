package budget

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// recheck is how often a line looks for room that came free without its knowing.
const recheck = 20 * time.Millisecond

// A Need is the most that a call may come to hold.
type Need struct {
	// Memory is the code's own, and Runtime that of the sandbox around it.
	Memory, Runtime, Descriptors int64
	// Tenant, for a call in a session, holds part of that memory already.
	Tenant *Tenant
	Pair   *Pair
	// Patience is how long to wait in a line that does not move.
	Patience time.Duration
}

func (n Need) amount() Amount {
	memory := n.Memory + n.Runtime
	if n.Tenant != nil {
		memory = max(0, memory-n.Tenant.held())
	}
	return Amount{memory, n.Descriptors}
}

// A Hold is a promise of room to one call.
type Hold struct {
	budget *Budget
	amount Amount
	tenant *Tenant
	// held reads the memory of the call's sandbox, which had before when the promise was made.
	held   func() int64
	before int64
	// stop is set where the limit is more than the machine has, so that nothing could be promised.
	stop  func()
	users int
}

// Meter says how to read the memory that the call's sandbox holds.
func (h *Hold) Meter(held func() int64) {
	h.budget.mu.Lock()
	defer h.budget.mu.Unlock()
	h.held = held
}

func (h *Hold) taken() int64 {
	if h.held == nil {
		return 0
	}
	return min(max(0, h.held()-h.before), h.amount.Memory)
}

// Release ends the promise. Call it once.
func (h *Hold) Release() {
	b := h.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if h.users--; h.users > 0 {
		return
	}
	delete(b.holds, h)
	// Some of it may stay in use: a session's memory, or a sandbox that is still being taken down.
	b.promised, b.free = b.promised.minus(h.amount), b.free.minus(h.amount)
	if h.tenant != nil {
		h.tenant.settle()
	}
	b.serve()
}

type waiter struct {
	Need
	stop    func()
	since   time.Time
	hold    *Hold
	err     error
	decided chan struct{}
}

// Acquire waits until there is room for n. If n is more than the machine has, it waits until nothing else is
// running, and then stop ends the call should the memory really run out.
func (b *Budget) Acquire(ctx context.Context, n Need, stop func()) (*Hold, error) {
	if n.Pair != nil {
		return n.Pair.acquire(ctx, b, n, stop)
	}
	return b.acquire(ctx, n, stop)
}

func (b *Budget) acquire(ctx context.Context, n Need, stop func()) (*Hold, error) {
	b.mu.Lock()
	if time.Since(b.looked) > stale {
		b.measure()
	}
	// With room to spare, the whole limit is promised, which saves asking what a session holds.
	if whole := (Amount{n.Memory + n.Runtime, n.Descriptors}); len(b.line) == 0 && whole.within(b.room()) {
		defer b.mu.Unlock()
		return b.promise(whole, n.Tenant), nil
	}
	w := &waiter{Need: n, stop: stop, since: time.Now(), decided: make(chan struct{})}
	b.line = append(b.line, w)
	b.serve()
	b.mu.Unlock()
	select {
	case <-w.decided:
	case <-ctx.Done():
		b.mu.Lock()
		defer b.mu.Unlock()
		if slices.Contains(b.line, w) {
			b.decide(w, nil, context.Cause(ctx))
		}
	}
	return w.hold, w.err
}

// Spare promises a if it is there for the taking, and would leave real work all that it needs.
// Otherwise it returns nil.
func (b *Budget) Spare(a Amount) *Hold {
	b.mu.Lock()
	defer b.mu.Unlock()
	wanted := a.plus(Amount{Descriptors: b.Descriptors / 3})
	if (time.Since(b.looked) > stale || !wanted.within(b.room())) && !wanted.within(b.measure()) {
		return nil
	}
	if len(b.line) > 0 {
		return nil
	}
	return b.promise(a, nil)
}

func (b *Budget) promise(a Amount, t *Tenant) *Hold {
	h := &Hold{budget: b, amount: a, tenant: t, users: 1}
	b.holds[h], b.promised = struct{}{}, b.promised.plus(a)
	if t != nil {
		h.held = t.held
		t.calls++
	}
	return h
}

// serve lets in those who fit, in order. One who needs more than the calls in progress will give back holds
// up nobody behind it.
func (b *Budget) serve() {
	if len(b.line) == 0 {
		return
	}
	room, blocked := b.measure(), false
	for _, w := range slices.Clone(b.line) {
		need := w.amount()
		soon := room.plus(b.promised).plus(Amount{Memory: b.cached()})
		switch {
		case !blocked && need.within(room):
			b.admit(w, need)
			room = room.minus(need)
			continue
		case blocked:
		case (need.Descriptors > room.Descriptors || need.Memory <= room.Memory+b.cached()) && b.shed():
			blocked = true
		case need.within(soon):
			blocked = true
		case need.Descriptors <= soon.Descriptors && need.Memory > soon.Memory+b.lodged(w.Tenant):
			// No wait could make room for its limit, which it may well not use.
			if blocked = true; len(b.holds) == 0 && !b.shed() && b.free.Memory > 2*b.floor() {
				b.admit(w, Amount{max(0, room.Memory), need.Descriptors}).stop = w.stop
				b.wake(0)
				continue
			}
		}
		if min(time.Since(w.since), time.Since(b.moved)) > w.Patience || !blocked && time.Since(w.since) > w.Patience {
			b.decide(w, nil, Shortage{need, room})
		}
	}
	if len(b.line) > 0 {
		b.wake(recheck)
	}
}

func (b *Budget) admit(w *waiter, a Amount) *Hold {
	h := b.promise(a, w.Tenant)
	if w.Tenant != nil {
		h.before = w.Tenant.held()
	}
	b.moved = time.Now()
	b.decide(w, h, nil)
	return h
}

func (b *Budget) decide(w *waiter, h *Hold, err error) {
	b.line = slices.DeleteFunc(b.line, func(other *waiter) bool { return other == w })
	w.hold, w.err = h, err
	close(w.decided)
}

// A Shortage is the error of a call that waited in vain.
type Shortage struct{ Need, Room Amount }

func (s Shortage) Error() string {
	return fmt.Sprintf("a call needs %+v, and there is %+v", s.Need, s.Room)
}
