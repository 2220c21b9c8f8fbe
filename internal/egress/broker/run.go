package broker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// maxListedRefusals bounds a result's calls. Those that are passed on are bounded by the budget.
const maxListedRefusals = 1000

// A run holds a box's grants open, and lists the calls. A call is entered before it is sent and corrected as
// it goes, so the list is complete whenever the run ends, and ending waits for nothing.
type run struct {
	leases []*lease
	cancel context.CancelFunc
	// borrowers counts the requests that are using the leases.
	borrowers int

	entries  []*entry
	refusals int
	overflow map[string]*entry // each grant's entry for what is omitted
	over     bool
	// heir lists what was in flight at the end, if another run was going on.
	heir *run
}

// An entry is a call in a run's list.
type entry struct {
	call     brig.Call
	inFlight bool
}

// Begin makes a run's credentials and opens the grants. end closes them, cancels the calls in flight,
// and lists all calls in the order of their arrival.
//
// Runs may overlap, and nothing tells their processes apart. A call then has the newest run's credential
// and budget. If it is in flight when that run ends, it goes on, and is listed by the next newest.
func (b *Box) Begin(ctx context.Context, id string, wall time.Duration) (end func() []brig.Call, err error) {
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	r := &run{cancel: cancel, overflow: map[string]*entry{}}
	defer context.AfterFunc(ctx, cancel)()
	for _, d := range b.doors {
		l := &lease{door: d, holder: r, run: Run{d.name, b.caller, b.owner, id, wall}, slots: make(chan struct{}, d.budget.Concurrent)}
		l.ctx, l.cancel = context.WithCancel(life)
		if err := l.renew(); err != nil {
			if ctx.Err() != nil {
				err = context.Cause(ctx)
			}
			cancel()
			return nil, fault.Refuse(brig.ErrInternal, "no credential could be made for grant %q: %w", d.name, err)
		}
		r.leases = append(r.leases, l)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.runs = append(b.runs, r)
	b.activate()
	finish := sync.OnceValue(func() []brig.Call { return b.end(r) })
	unhook := context.AfterFunc(ctx, func() { finish() })
	return func() []brig.Call { unhook(); return finish() }, nil
}

// activate gives each door the newest run's lease. It needs mu.
func (b *Box) activate() {
	for i, d := range b.doors {
		if len(b.runs) == 0 {
			d.active.Store(nil)
		} else {
			d.active.Store(b.runs[len(b.runs)-1].leases[i])
		}
	}
}

func (b *Box) end(r *run) (calls []brig.Call) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.runs, b.ended = slices.DeleteFunc(b.runs, func(other *run) bool { return other == r }), append(b.ended, r)
	if r.over = true; len(b.runs) > 0 {
		r.heir = b.runs[len(b.runs)-1]
	}
	b.activate()
	b.sweep()
	for _, e := range r.entries {
		if e.inFlight && r.heir != nil {
			r.heir.entries = append(r.heir.entries, e)
		} else {
			calls = append(calls, e.call)
		}
	}
	r.entries = nil
	return calls
}

// sweep cancels the leases of ended runs once they are unused, or no run is going on. It needs mu.
func (b *Box) sweep() {
	b.ended = slices.DeleteFunc(b.ended, func(r *run) bool {
		spent := r.borrowers == 0 || len(b.runs) == 0
		if spent {
			r.cancel()
		}
		return spent
	})
}

// borrow returns the lease for a request, or nil between runs. giveBack must follow.
func (b *Box) borrow(d *door) *lease {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := d.active.Load()
	if l != nil {
		l.holder.borrowers++
	}
	return l
}

func (b *Box) giveBack(l *lease) {
	if l != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		l.holder.borrowers--
		b.sweep()
	}
}

// lister returns the run that now lists r's calls, or nil if all have ended.
func (r *run) lister() *run {
	for r != nil && r.over {
		r = r.heir
	}
	return r
}

// enter adds a call that is about to be sent, or returns nil if no run is left to list it.
func (b *Box) enter(r *run, call brig.Call) *entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r = r.lister(); r == nil {
		return nil
	}
	e := &entry{call, true}
	r.entries = append(r.entries, e)
	return e
}

func (b *Box) correct(e *entry, status int, refused string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e.call.Status, e.call.Refused = status, refused
}

func (b *Box) finish(e *entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e.inFlight = false
}

// enterRefused adds a call that used none of the budget.
func (b *Box) enterRefused(r *run, call brig.Call) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r = r.lister(); r == nil {
		return
	}
	e := &entry{call: call}
	if r.refusals++; r.refusals > maxListedRefusals {
		if rest := r.overflow[call.Grant]; rest != nil {
			rest.call.Omitted++
			return
		}
		r.overflow[call.Grant] = e
	}
	r.entries = append(r.entries, e)
}
