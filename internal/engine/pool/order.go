package pool

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/brig-sandbox/brig/internal/base/budget"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

const (
	maxPersonal = 4096
	// maxStocked personal shelves have sandboxes waiting. The others make one from their template when asked.
	maxStocked = 16
	// Among several, a party gets a template with its request number regular. Only at number loyal may that cost
	// a quiet party its own, or parties in rotation would each pay for a template that they never use.
	regular, loyal = 3, 16
)

// A Template is a source that has work behind it, and then makes a sandbox sooner than the caller could.
type Template interface {
	Source
	// Prepare does that work. MemoryBytes stays zero if there turns out to be none to keep.
	Prepare(ctx context.Context) error
}

// An Order asks for a sandbox of a kind that is cheapest from a source which may serve only one party.
type Order struct {
	// Key and Party are comparable.
	Key, Party any
	// Own makes the party's source. Copies says that it may have work to keep.
	Own    func() Template
	Copies bool
	// Common, if set, makes sandboxes that belong to nobody until they are taken. They serve the parties that
	// have no template, once there are several.
	Common func() Source
	// Make, if set, says that this sandbox cannot be made ahead, and makes it from the party's template.
	Make func(context.Context, Source) (provider.Box, error)
}

type personalKey struct{ key, party any }

// OwnersShare is the Config's.
func (p *Pool) OwnersShare() bool { return p.config.OwnersShare }

// TakeFor is Take for an Order.
func (p *Pool) TakeFor(ctx context.Context, o Order) (box provider.Box, refill func()) {
	p.mu.Lock()
	if p.shelves == nil {
		p.mu.Unlock()
		return nil, func() {}
	}
	own := p.visit(&p.personal, personalKey{o.Key, o.Party}, func() Source { return o.Own() })
	s, box := p.serve(own, o)
	refill = p.served(s, box)
	onDemand := box == nil && own.own > 0 && own.life.Err() == nil && time.Since(own.failed) > retryAfter
	if onDemand {
		own.users.Add(1)
	}
	p.mu.Unlock()
	if onDemand {
		box = p.makeNow(ctx, own, o)
	}
	return box, refill
}

// serve returns the shelf that an order falls to, and a sandbox if one was waiting there.
func (p *Pool) serve(own *shelf, o Order) (*shelf, provider.Box) {
	var common *shelf
	if o.Common != nil {
		if common = p.visit(&p.common, o.Key, o.Common); common.party == nil {
			common.party = o.Party
		}
		if common.several = common.several || common.party != o.Party; !common.several {
			common = nil
		}
	}
	if box := p.take(own); box != nil {
		return own, box
	}
	switch {
	case o.Make == nil && (own.own > 0 || common == nil) && p.stock(own):
		p.grow(own)
	case own.own == 0 && o.Copies && (own.asked >= regular || own.asked > 1 && common == nil):
		p.prepare(own)
	}
	if own.own > 0 || common == nil {
		return own, nil
	}
	box := p.take(common)
	if box == nil {
		p.grow(common)
	}
	return common, box
}

// stock reports whether sandboxes may wait on a personal shelf, if need be in place of a quiet one's.
func (p *Pool) stock(s *shelf) bool {
	if s.asked < 2 || slices.Contains(p.stocked, s) {
		return s.asked > 1
	}
	if len(p.stocked) == maxStocked {
		i := slices.IndexFunc(p.stocked, p.isQuiet)
		if i < 0 {
			return false
		}
		quiet := p.stocked[i]
		for _, box := range quiet.boxes {
			p.work.Go(func() { box.Close() })
		}
		quiet.boxes, quiet.want, p.stocked = nil, 0, slices.Delete(p.stocked, i, i+1)
		p.count(quiet)
	}
	p.stocked = append(p.stocked, s)
	return true
}

// prepare begins a shelf's template, if there is room. A quarter of the pool is left to the common shelves.
func (p *Pool) prepare(s *shelf) {
	if s.prepared || s.want > 0 || p.preparing > runtime.NumCPU()/4 {
		return
	}
	estimate := max(p.templateBytes, overhead)
	for p.personalBytes > 0 && p.personalBytes+estimate > p.config.MemoryBytes/4*3 {
		if s.asked%loyal != 0 || !p.isQuiet(last(&p.personal, s)) {
			return
		}
		p.remove(last(&p.personal, s))
	}
	if time.Since(p.crowded) < retryAfter || !p.fits(s, estimate) {
		return
	}
	s.prepared = true
	p.preparing++
	s.users.Add(1)
	p.work.Go(func() {
		defer s.users.Done()
		hold := p.config.Budget.Spare(budget.Amount{Memory: max(estimate, makingBytes), Descriptors: makingDescriptors})
		if hold != nil {
			_ = s.source.(Template).Prepare(s.life) // without a template the party is served as before
			hold.Release()
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.preparing--
		if s.prepared, s.own = hold != nil, s.source.MemoryBytes(); s.own > 0 {
			p.templateBytes = s.own
		}
		if !p.fits(s, 0) {
			p.remove(s)
			p.crowded = time.Now()
		}
	})
}

// makeNow makes a sandbox for a request that is waiting. It returns nil if it cannot.
func (p *Pool) makeNow(ctx context.Context, s *shelf, o Order) (box provider.Box) {
	defer s.users.Done()
	var err error
	if o.Make != nil {
		box, err = o.Make(ctx, s.source)
	} else {
		box, err = s.source.Make(ctx)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	s.own = s.source.MemoryBytes() // it may have been replaced
	if p.count(s); err == nil {
		return box
	}
	if ctx.Err() == nil {
		s.failed = time.Now()
	}
	return nil
}
