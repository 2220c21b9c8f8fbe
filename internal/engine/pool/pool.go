// Package pool keeps unused sandboxes ready. A sandbox leaves the pool once, and never comes back.
//
// There is a shelf for each kind of sandbox that has been asked for. A shelf grows by one with each miss,
// and goes away when nobody has asked for a while, so an idle pool holds nothing and does nothing.
package pool

import (
	"context"
	"runtime"
	"sync"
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
	stats   Stats
	crowded time.Time // when a shelf was last dropped for want of room
}

type shelf struct {
	key    any
	source Source
	life   context.Context
	end    context.CancelFunc
	expiry *time.Timer
	users  sync.WaitGroup // the calls to source.Make

	boxes        []provider.Box
	want, making int
	each, own    int64 // the memory of one box, and of the source
	used, failed time.Time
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
	if p.shelves == nil {
		p.mu.Unlock()
		return nil, func() {}
	}
	s, box := p.take(key, source)
	// A source that holds memory has work behind it, and makes a sandbox sooner than the caller could.
	onDemand := box == nil && s.own > 0 && time.Since(s.failed) > retryAfter
	if onDemand {
		s.users.Add(1)
		defer s.users.Done()
	}
	p.mu.Unlock()
	if onDemand {
		if made, err := s.source.Make(ctx); err == nil {
			box = made
		}
	}
	return box, func() {
		time.AfterFunc(replyFirst, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.fill(s)
		})
	}
}

func (p *Pool) take(key any, source func() Source) (s *shelf, box provider.Box) {
	s, known := p.shelves[key]
	if !known {
		s = p.add(key, source())
	}
	s.used = time.Now()
	for box == nil && len(s.boxes) > 0 {
		if box, s.boxes = s.boxes[0], s.boxes[1:]; isGone(box) {
			dead := box
			p.work.Go(func() { dead.Close() })
			box = nil
		}
	}
	switch {
	case box != nil:
		p.stats.Hits++
	case known && (s.want > 0 || time.Since(p.crowded) > retryAfter): // one request is not yet a demand
		s.want = min(s.want+1, 2*runtime.NumCPU()+2)
		fallthrough
	default:
		p.stats.Misses++
	}
	if len(s.boxes) == 0 && s.want > 1 {
		p.fill(s)
	}
	return s, box
}

func isGone(box provider.Box) bool {
	select {
	case <-box.Gone():
		return true
	default:
		return false
	}
}

func (p *Pool) add(key any, source Source) *shelf {
	if len(p.shelves) == maxShelves {
		p.remove(p.stalest(nil))
	}
	s := &shelf{key: key, source: source, each: overhead}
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

func (p *Pool) stalest(spare *shelf) (oldest *shelf) {
	for _, s := range p.shelves {
		if s != spare && (oldest == nil || s.used.Before(oldest.used)) {
			oldest = s
		}
	}
	return oldest
}

func (p *Pool) remove(s *shelf) {
	if s.life.Err() != nil {
		return
	}
	s.end()
	s.expiry.Stop()
	delete(p.shelves, s.key)
	boxes := s.boxes
	s.boxes = nil
	p.work.Go(func() {
		for _, box := range boxes {
			box.Close()
		}
		s.users.Wait()
		s.source.Close()
	})
}

func (p *Pool) memory() (bytes int64) {
	for _, s := range p.shelves {
		bytes += s.own + s.each*int64(len(s.boxes)+s.making)
	}
	return bytes
}

// fits makes room for more bytes at the cost of shelves that have been quiet. Busy ones are left alone,
// so that two of them do not take turns at evicting each other.
func (p *Pool) fits(s *shelf, more int64) bool {
	for p.memory()+more > p.config.MemoryBytes {
		victim := p.stalest(s)
		if victim == nil || time.Since(victim.used) < p.config.Idle/10 {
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
		return
	}
	box, err := s.source.Make(s.life)
	hold.Release()
	each, own := int64(overhead), s.source.MemoryBytes()
	if err == nil {
		r, _ := box.Read()
		each += max(r.MemoryBytes, r.HeldBytes)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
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
	var oldest *shelf
	for _, s := range p.shelves {
		if (len(s.boxes) > 0 || s.own > 0) && (oldest == nil || s.used.Before(oldest.used)) {
			oldest = s
		}
	}
	if oldest != nil {
		p.remove(oldest)
	}
	return oldest != nil
}

// MemoryBytes is what waiting sandboxes and their sources hold.
func (p *Pool) MemoryBytes() int64 { return p.Stats().MemoryBytes }

// Stats returns the pool's counts.
func (p *Pool) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	stats := p.stats
	stats.MemoryBytes = p.memory()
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
