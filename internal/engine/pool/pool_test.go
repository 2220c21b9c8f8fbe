package pool

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brig-sandbox/brig/internal/jail/meter"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

type counter struct {
	made, open, closed atomic.Int64
	own                int64
	err                error
}

type countedBox struct {
	provider.Box
	from *counter
	gone chan struct{}
}

func (b *countedBox) Close() error          { b.from.open.Add(-1); return nil }
func (b *countedBox) Gone() <-chan struct{} { return b.gone }

func (c *counter) Make(context.Context) (provider.Box, error) {
	if c.made.Add(1); c.err != nil {
		return nil, c.err
	}
	c.open.Add(1)
	return &countedBox{from: c, gone: make(chan struct{})}, nil
}
func (c *counter) MemoryBytes() int64 { return c.own }
func (c *counter) Close()             { c.closed.Add(1) }

func request(p *Pool, key string, c *counter) (hit bool) {
	box, refill := p.Take(context.Background(), key, func() Source { return c })
	if box != nil {
		box.Close()
	}
	refill()
	time.Sleep(replyFirst)
	synctest.Wait()
	return box != nil
}

func inBubble(t *testing.T, memory int64, test func(t *testing.T, p *Pool, c *counter)) {
	synctest.Test(t, func(t *testing.T) {
		p, c := New(Config{MemoryBytes: memory, Idle: time.Minute}), &counter{}
		test(t, p, c)
		if p.Close(); c.open.Load() != 0 {
			t.Errorf("%d boxes outlived the pool", c.open.Load())
		}
	})
}

func TestShelfFollowsDemand(t *testing.T) {
	inBubble(t, 1<<30, func(t *testing.T, p *Pool, c *counter) {
		if request(p, "a", c) || c.made.Load() != 0 {
			t.Fatal("one request made a box ahead")
		}
		if request(p, "a", c) || !request(p, "a", c) || !request(p, "a", c) {
			t.Fatal("want a second miss, and then hits")
		}
		if request(p, "b", &counter{}) {
			t.Fatal("a box of another kind was handed out")
		}
		time.Sleep(time.Minute + time.Second)
		synctest.Wait()
		if stats := p.Stats(); stats != (Stats{Hits: 2, Misses: 3}) || c.open.Load() != 0 || c.closed.Load() != 1 {
			t.Fatalf("idle: %+v, %d boxes, source closed %d times", stats, c.open.Load(), c.closed.Load())
		}
	})
}

func TestNoBoxIsHandedOutTwice(t *testing.T) {
	inBubble(t, 1<<30, func(t *testing.T, p *Pool, c *counter) {
		var seen sync.Map
		var clients sync.WaitGroup
		for range 8 {
			clients.Go(func() {
				for range 200 {
					box, refill := p.Take(t.Context(), "a", func() Source { return c })
					if box != nil {
						if _, again := seen.LoadOrStore(box, true); again {
							t.Error("a box came back")
						}
						box.Close()
					}
					refill()
					time.Sleep(time.Millisecond)
				}
			})
		}
		if clients.Wait(); p.Stats().Hits == 0 {
			t.Error("no hit")
		}
	})
}

func TestMemoryIsBounded(t *testing.T) {
	inBubble(t, 5*overhead, func(t *testing.T, p *Pool, c *counter) {
		for i := range 300 {
			request(p, fmt.Sprint(i/3), c)
			if time.Sleep(time.Second); c.open.Load() > 5 || len(p.shelves) > maxShelves {
				t.Fatalf("%d boxes on %d shelves", c.open.Load(), len(p.shelves))
			}
		}
		if p.Stats().Hits < 50 {
			t.Errorf("quiet shelves did not make room for new ones: %+v", p.Stats())
		}
	})
}

func TestSourceThatCannotFitIsDropped(t *testing.T) {
	inBubble(t, 5*overhead, func(t *testing.T, p *Pool, c *counter) {
		c.own = 10 * overhead
		for range 20 {
			request(p, "a", c)
		}
		if c.made.Load() != 1 || p.Stats().MemoryBytes != 0 {
			t.Errorf("made %d boxes, and holds %+v", c.made.Load(), p.Stats())
		}
	})
}

func TestFailingSourceIsLeftAloneForAWhile(t *testing.T) {
	inBubble(t, 1<<30, func(t *testing.T, p *Pool, c *counter) {
		c.err = errors.New("broken")
		for range 20 {
			request(p, "a", c)
		}
		if c.made.Load() != 1 {
			t.Fatalf("tried %d times", c.made.Load())
		}
		c.err = nil
		time.Sleep(retryAfter + time.Second)
		if request(p, "a", c); !request(p, "a", c) {
			t.Error("the shelf did not recover")
		}
	})
}

func TestDeadBoxIsNotHandedOut(t *testing.T) {
	inBubble(t, 1<<30, func(t *testing.T, p *Pool, c *counter) {
		request(p, "a", c)
		request(p, "a", c)
		close(p.shelves["a"].boxes[0].(*countedBox).gone)
		if request(p, "a", c) {
			t.Error("got the dead box")
		}
	})
}

func (*countedBox) Read() (meter.Reading, error) { return meter.Reading{}, nil }
