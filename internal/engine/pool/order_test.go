package pool

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

const templateBytes = 2 * overhead

// A fakeTemplate marks its boxes as its party's.
type fakeTemplate struct {
	*counter
	party    int
	prepared *atomic.Int64
	has      atomic.Bool
}

type ownedBox struct {
	provider.Box
	party int
}

func (f *fakeTemplate) Prepare(context.Context) error {
	if !f.has.Swap(true) {
		f.prepared.Add(1)
	}
	return nil
}

func (f *fakeTemplate) Make(ctx context.Context) (provider.Box, error) {
	_ = f.Prepare(ctx)
	box, err := f.counter.Make(ctx)
	return ownedBox{box, f.party}, err
}

func (f *fakeTemplate) MemoryBytes() int64 {
	if f.has.Load() {
		return templateBytes
	}
	return 0
}

func TestOwnersInRotationAreAllServed(t *testing.T) {
	for _, c := range []struct{ owners, fewest, most int }{{1, 1, 1}, {70, 70, 70}, {1000, 100, 150}} {
		const memory, rounds = 200 * templateBytes, 8
		inBubble(t, memory, func(t *testing.T, p *Pool, boxes *counter) {
			var prepared atomic.Int64
			var misses, own int
			for i := range rounds * c.owners {
				party := i % c.owners
				box, refill := p.TakeFor(t.Context(), Order{
					Key: "python", Party: party, Copies: true, Common: func() Source { return boxes },
					Own: func() Template { return &fakeTemplate{counter: boxes, party: party, prepared: &prepared} },
				})
				if owned, ok := box.(ownedBox); ok && owned.party != party {
					t.Fatalf("party %d got a box of party %d's template", party, owned.party)
				} else if ok && i >= (rounds-1)*c.owners {
					own++
				}
				if box == nil {
					misses++
				} else {
					box.Close()
				}
				refill()
				time.Sleep(20 * time.Millisecond) // so a round of 1,000 leaves each party quiet
				synctest.Wait()
			}
			if stats := p.Stats(); misses > 3 || own < c.fewest || int(prepared.Load()) > c.most || stats.MemoryBytes > memory || stats.Ready > 3*maxStocked {
				t.Errorf("%d owners: %d misses, %d templates made and %d in use, %+v", c.owners, misses, prepared.Load(), own, stats)
			}
			time.Sleep(2 * time.Minute)
			if synctest.Wait(); len(p.shelves) > 0 || p.MemoryBytes() != 0 || p.personalBytes != 0 || len(p.stocked) > 0 {
				t.Errorf("%d owners: an idle pool has %d shelves and %d bytes", c.owners, len(p.shelves), p.MemoryBytes())
			}
		})
	}
}
