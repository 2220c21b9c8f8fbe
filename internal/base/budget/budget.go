// Package budget keeps all that brig starts within the memory and descriptors that it has.
//
// A call in progress is promised its whole memory limit, so that it never pays for a neighbour's growth.
// Everything else counts for what it really holds, which the kernel is asked for: idle sessions, pools,
// brig itself and other programs. Work that does not fit waits its turn.
package budget

import (
	"runtime"
	"sync"
	"time"
)

// An Amount is what a budget shares out.
type Amount struct{ Memory, Descriptors int64 }

func (a Amount) plus(b Amount) Amount {
	return Amount{a.Memory + b.Memory, a.Descriptors + b.Descriptors}
}

func (a Amount) minus(b Amount) Amount {
	return Amount{a.Memory - b.Memory, a.Descriptors - b.Descriptors}
}

func (a Amount) within(b Amount) bool { return a.Memory <= b.Memory && a.Descriptors <= b.Descriptors }

// A Budget is safe for concurrent use.
type Budget struct {
	// Amount is all that there is.
	Amount
	look func() Amount

	mu sync.Mutex
	// free is what look last said, less all that may have been taken for good since.
	free    Amount
	looked  time.Time
	holds   map[*Hold]struct{}
	tenants map[*Tenant]struct{}
	caches  map[Cache]struct{}
	// promised is the sum of the holds.
	promised Amount
	line     []*waiter
	moved    time.Time // when the line last let somebody in
	alarm    *time.Timer
	due      time.Time // zero while the alarm is not set
}

// Machine returns the budget of this process: the host's memory or its container's, and its limit on open files.
var Machine = sync.OnceValue(func() *Budget { return New(machine()) })

// New returns a budget of total, of which look says how much is free now.
func New(total Amount, look func() Amount) *Budget {
	return &Budget{Amount: total, look: look, holds: map[*Hold]struct{}{}, tenants: map[*Tenant]struct{}{}, caches: map[Cache]struct{}{}}
}

// InFlight is the memory that is set aside for requests and replies.
func (b *Budget) InFlight() int64 { return min(max(b.Memory/16, 32<<20), 512<<20) }

// Connections is the number of descriptors that a daemon may spend on clients that wait, and again on idle ones.
func (b *Budget) Connections() int64 { return b.Descriptors / 4 }

// floor is the free memory below which the kernel's killer is near. It covers what the cores can take
// between two looks.
func (b *Budget) floor() int64 {
	return min(max(b.Memory/64, int64(runtime.NumCPU())*(16<<20)), b.Memory/8)
}

// margin is never promised.
func (b *Budget) margin() Amount {
	return Amount{b.InFlight() + 2*b.floor(), min(b.Descriptors/8, 256)}
}

// stale is how long a look serves while there is plenty of room.
const stale = time.Second

// room is what can be promised without asking the kernel. It errs on the low side.
func (b *Budget) room() Amount { return b.free.minus(b.promised).minus(b.margin()) }

// measure asks the kernel, and returns the room.
func (b *Budget) measure() Amount {
	// What a call holds already is missing from the free memory, and need not be promised as well.
	// It is read first, so that growth between the two readings counts twice rather than not at all.
	var taken int64
	for h := range b.holds {
		taken += h.taken()
	}
	b.free, b.looked = b.look(), time.Now()
	return b.room().plus(Amount{Memory: taken})
}

// A Cache holds what brig can do without, such as sandboxes prepared ahead.
type Cache interface {
	// Shed starts to give some of it up, and reports whether there was any. It does not block.
	Shed() bool
	// MemoryBytes is what shedding all of it would free.
	MemoryBytes() int64
}

// AddCache makes c give way to real work, until remove is called. The budget calls c with its own lock
// held, so c must not call the budget with a lock that its methods need.
func (b *Budget) AddCache(c Cache) (remove func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.caches[c] = struct{}{}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.caches, c)
	}
}

func (b *Budget) cached() (bytes int64) {
	for c := range b.caches {
		bytes += c.MemoryBytes()
	}
	return bytes
}

func (b *Budget) shed() (any bool) {
	for c := range b.caches {
		any = c.Shed() || any
	}
	return any
}

// wake has the line and the tenants looked at within d.
func (b *Budget) wake(d time.Duration) {
	due := time.Now().Add(d)
	switch {
	case b.alarm == nil:
		b.alarm, b.due = time.AfterFunc(d, b.tick), due
	case b.due.IsZero() || due.Before(b.due):
		b.alarm.Reset(d)
		b.due = due
	}
}

func (b *Budget) tick() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.due = time.Time{}
	b.guard()
	b.serve()
}

// Waiting counts the calls that wait for room.
func (b *Budget) Waiting() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.line)
}
