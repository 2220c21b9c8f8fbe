// Package pool keeps unused sandboxes ready. A sandbox leaves the pool once, and never comes back.
//
// There is a shelf for each kind of sandbox that has been asked for. A shelf grows by one with each miss,
// and goes away when nobody has asked for a while, so an idle pool holds nothing and does nothing.
// Templates, whose sandboxes must all go to one party, have shelves of their own: see Order.
package pool

import (
	"container/list"
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig/internal/base/budget"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

const (
	maxShelves = 64
	// overhead stands for what a meter does not see: namespaces, mounts, descriptors.
	overhead = 2 << 20
	// replyFirst puts off a refill until the run's result has been signed and sent.
	replyFirst = time.Millisecond
	// measureEvery spares a busy shelf the reading of each sandbox, since they are alike.
	measureEvery = 32
	// retryAfter is how long a shelf stays empty after its source has failed.
	retryAfter = 30 * time.Second
	// makingBytes and makingDescriptors cover a sandbox while it is made, and the template that it may need.
	makingBytes, makingDescriptors = 64 << 20, 64
)

// Config bounds a pool.
type Config struct {
	// Budget, which defaults to the machine's, lends the pool what real work does not want.
	Budget *budget.Budget
	// MemoryBytes bounds what waiting sandboxes and their sources hold.
	MemoryBytes int64
	// Idle is how long a shelf lasts without a request.
	Idle time.Duration
	// OwnersShare is for those who name an Order's Party: it need not tell one caller's owners apart.
	OwnersShare bool
}

// A Source makes sandboxes of one kind. Make may be called concurrently, and not after Close.
type Source interface {
	// Make returns a sandbox that is ready.
	Make(ctx context.Context) (provider.Box, error)
	// MemoryBytes is what the source itself holds.
	MemoryBytes() int64
	Close()
}

// Stats are counts since the pool was made, and its size now.
type Stats struct{ Hits, Misses, Ready, MemoryBytes int64 }

// A Pool is safe for concurrent use.
type Pool struct {
	config      Config
	work        sync.WaitGroup
	leaveBudget func()

	mu      sync.Mutex
	shelves map[any]*shelf // nil once closed
	// common and personal hold the shelves, the latest used first.
	common, personal list.List
	// stocked are the personal shelves on which sandboxes may wait, and preparing counts those that make a template.
	stocked   []*shelf
	preparing int
	stats     Stats
	// personalBytes is the personal shelves' part of stats.MemoryBytes, and templateBytes the latest template's size.
	personalBytes, templateBytes int64
	crowded                      time.Time // when a shelf was last dropped for want of room
}

type shelf struct {
	key    any
	source Source
	life   context.Context
	end    context.CancelFunc
	expiry *time.Timer
	made   atomic.Int64
	users  sync.WaitGroup // the calls to source.Make

	boxes        []provider.Box
	want, making int
	each, own    int64 // the memory of one box, and of the source
	used, failed time.Time
	asked        int

	line    *list.List
	place   *list.Element
	counted int64 // its part of stats.MemoryBytes
	// party has asked for a common shelf's kind, and several says that another has too.
	party   any
	several bool
	// prepared is set once a personal shelf has tried to make its template.
	prepared bool
}

// New returns an empty pool.
func New(config Config) *Pool {
	if config.Budget == nil {
		config.Budget = budget.Machine()
	}
	p := &Pool{config: config, shelves: map[any]*shelf{}}
	p.leaveBudget = config.Budget.AddCache(p)
	return p
}

// Take returns an unused sandbox of the kind that key, which is comparable, names, or nil. Call refill when the run is over:
// making the next sandbox any sooner would compete with it.
func (p *Pool) Take(ctx context.Context, key any, source func() Source) (box provider.Box, refill func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shelves == nil {
		return nil, func() {}
	}
	s := p.visit(&p.common, key, source)
	if box = p.take(s); box == nil {
		p.grow(s)
	}
	return box, p.served(s, box)
}

// visit notes a request for a shelf, which it makes if there is none.
func (p *Pool) visit(line *list.List, key any, source func() Source) *shelf {
	s := p.shelves[key]
	if s == nil {
		s = p.add(line, key, source())
	}
	s.used = time.Now()
	s.asked++
	line.MoveToFront(s.place)
	return s
}

func (p *Pool) take(s *shelf) provider.Box {
	defer p.count(s)
	for len(s.boxes) > 0 {
		box := s.boxes[0]
		if s.boxes = slices.Delete(s.boxes, 0, 1); !isGone(box) {
			return box
		}
		p.work.Go(func() { box.Close() })
	}
	return nil
}

// grow answers a miss. One request is not yet a demand.
func (p *Pool) grow(s *shelf) {
	if s.asked > 1 && (s.want > 0 || time.Since(p.crowded) > retryAfter) {
		s.want = min(s.want+1, 2*runtime.NumCPU()+2)
	}
}

// served counts a request, and returns its refill.
func (p *Pool) served(s *shelf, box provider.Box) (refill func()) {
	if box != nil {
		p.stats.Hits++
	} else {
		p.stats.Misses++
	}
	if len(s.boxes) == 0 && s.want > 1 {
		p.fill(s)
	}
	if s.want == 0 {
		return func() {}
	}
	return func() {
		time.AfterFunc(replyFirst, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.fill(s)
		})
	}
}

func isGone(box provider.Box) bool {
	select {
	case <-box.Gone():
		return true
	default:
		return false
	}
}

func (p *Pool) add(line *list.List, key any, source Source) *shelf {
	if line == &p.common && line.Len() == maxShelves || line.Len() == maxPersonal {
		p.remove(line.Back().Value.(*shelf))
	}
	s := &shelf{key: key, source: source, each: overhead, line: line}
	s.place = line.PushFront(s)
	s.life, s.end = context.WithCancel(context.Background())
	s.expiry = time.AfterFunc(p.config.Idle, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if left := p.config.Idle - time.Since(s.used); left > 0 && s.life.Err() == nil {
			s.expiry.Reset(left)
		} else {
			p.remove(s)
		}
	})
	p.shelves[key] = s
	return s
}

// stalest returns the shelf that has been quiet for longest, of those that hold anything.
func (p *Pool) stalest(spare *shelf) (oldest *shelf) {
	for _, line := range []*list.List{&p.common, &p.personal} {
		if s := last(line, spare); s != nil && (oldest == nil || s.used.Before(oldest.used)) {
			oldest = s
		}
	}
	return oldest
}

func last(line *list.List, spare *shelf) *shelf {
	for at := line.Back(); at != nil; at = at.Prev() {
		if s := at.Value.(*shelf); s != spare && (len(s.boxes) > 0 || s.own > 0) {
			return s
		}
	}
	return nil
}

func (p *Pool) isQuiet(s *shelf) bool { return s != nil && time.Since(s.used) >= p.config.Idle/10 }

func (p *Pool) remove(s *shelf) {
	if s.life.Err() != nil {
		return
	}
	s.end()
	s.expiry.Stop()
	delete(p.shelves, s.key)
	boxes := s.boxes
	s.boxes = nil
	s.line.Remove(s.place)
	p.stocked = slices.DeleteFunc(p.stocked, func(other *shelf) bool { return other == s })
	p.count(s)
	p.work.Go(func() {
		for _, box := range boxes {
			box.Close()
		}
		s.users.Wait()
		s.source.Close()
	})
}

// count brings the pool's size up to date with a shelf that has changed.
func (p *Pool) count(s *shelf) {
	var bytes int64
	if s.life.Err() == nil {
		bytes = s.own + s.each*int64(len(s.boxes)+s.making)
	}
	if p.stats.MemoryBytes += bytes - s.counted; s.line == &p.personal {
		p.personalBytes += bytes - s.counted
	}
	s.counted = bytes
}

// fits makes room for more bytes at the cost of shelves that have been quiet. Busy ones are left alone,
// so that two of them do not take turns at evicting each other.
func (p *Pool) fits(s *shelf, more int64) bool {
	for p.count(s); p.stats.MemoryBytes+more > p.config.MemoryBytes; {
		victim := p.stalest(s)
		if !p.isQuiet(victim) {
			return false
		}
		p.remove(victim)
	}
	return true
}

func (p *Pool) fill(s *shelf) {
	for s.life.Err() == nil && len(s.boxes)+s.making < s.want && s.making < runtime.NumCPU() &&
		time.Since(s.failed) > retryAfter && p.fits(s, s.each) {
		s.making++
		p.count(s)
		s.users.Add(1)
		each := s.each
		p.work.Go(func() { p.make(s, each) })
	}
}

func (p *Pool) make(s *shelf, estimate int64) {
	defer s.users.Done()
	hold := p.config.Budget.Spare(budget.Amount{Memory: max(estimate, makingBytes), Descriptors: makingDescriptors})
	if hold == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		s.making--
		p.count(s)
		return
	}
	box, err := s.source.Make(s.life)
	hold.Release()
	each, own := estimate, s.source.MemoryBytes()
	if err == nil && (s.made.Add(1) <= measureEvery || s.made.Load()%measureEvery == 0) {
		r, _ := box.Read()
		each = overhead + max(r.MemoryBytes, r.HeldBytes)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.count(s)
	s.making--
	s.own = own
	if err != nil {
		s.failed = time.Now()
		return
	}
	if s.each = each; s.life.Err() != nil || !p.fits(s, each) {
		p.work.Go(func() { box.Close() })
		if len(s.boxes) == 0 && s.life.Err() == nil { // not even one fits, so its source must not hold memory either
			p.remove(s)
			p.crowded = time.Now()
		}
		return
	}
	s.boxes = append(s.boxes, box)
	p.fill(s)
}

// Shed destroys the shelf that has been quiet for longest, of those that hold anything.
func (p *Pool) Shed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	oldest := p.stalest(nil)
	if oldest != nil {
		p.remove(oldest)
	}
	return oldest != nil
}

// MemoryBytes is what waiting sandboxes and their sources hold.
func (p *Pool) MemoryBytes() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stats.MemoryBytes
}

// Stats returns the pool's counts.
func (p *Pool) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	stats := p.stats
	for _, s := range p.shelves {
		stats.Ready += int64(len(s.boxes))
	}
	return stats
}

// Close destroys what is waiting.
func (p *Pool) Close() {
	p.leaveBudget()
	p.mu.Lock()
	for _, s := range p.shelves {
		p.remove(s)
	}
	p.shelves = nil
	p.mu.Unlock()
	p.work.Wait()
}
