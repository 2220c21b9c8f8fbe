package budget

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

// A host is a machine whose use of memory a test sets. Of its 1,000 MiB of room, none is margin.
type host struct {
	*Budget
	t           *testing.T
	used, files atomic.Int64
}

func onHost(t *testing.T, test func(*host)) {
	synctest.Test(t, func(t *testing.T) {
		h := &host{t: t}
		h.Budget = New(Amount{2000 * mib, 1024}, func() Amount {
			return Amount{1000*mib + h.margin().Memory - h.used.Load(), 1024 - h.files.Load()}
		})
		test(h)
	})
}

// A call is an Acquire in the background.
type call struct {
	hold    *Hold
	err     error
	ctx     context.Context
	decided atomic.Bool
}

func (h *host) ask(ctx context.Context, n Need) *call {
	c := &call{}
	ctx, stop := context.WithCancel(ctx)
	c.ctx, n.Patience = ctx, 10*time.Second
	go func() {
		c.hold, c.err = h.Acquire(ctx, n, stop)
		c.decided.Store(true)
	}()
	synctest.Wait()
	return c
}

func (h *host) run(memory int64) *call { return h.ask(h.t.Context(), Need{Memory: memory * mib}) }

func (h *host) want(state string, calls ...*call) {
	h.t.Helper()
	time.Sleep(100 * time.Millisecond)
	synctest.Wait()
	for i, c := range calls {
		got := "waiting"
		if c.decided.Load() {
			if got = "in"; errors.As(c.err, new(Shortage)) {
				got = "refused"
			} else if c.err != nil {
				got = c.err.Error()
			}
		}
		if got != state {
			h.t.Fatalf("call %d is %s, not %s", i, got, state)
		}
	}
}

type resident struct {
	*host
	held              atomic.Int64
	squeezed, evicted atomic.Bool
	tenant            *Tenant
}

func (h *host) lodge(memory int64) *resident {
	r := &resident{host: h}
	r.grow(memory)
	r.tenant = h.Lodge(r)
	h.t.Cleanup(r.tenant.Leave)
	time.Sleep(3 * time.Second)
	return r
}

func (r *resident) grow(memory int64) { r.held.Add(memory * mib); r.used.Add(memory * mib) }
func (r *resident) HeldBytes() int64  { return r.held.Load() }
func (r *resident) Squeeze(on bool)   { r.squeezed.Store(on) }
func (r *resident) Evict()            { r.evicted.Store(true); r.used.Add(-r.held.Swap(0)) }

func TestCallsWaitInOrderForTheirWholeLimit(t *testing.T) {
	onHost(t, func(h *host) {
		first, large, small := h.run(600), h.run(900), h.run(200)
		h.want("in", first)
		h.want("waiting", large, small) // small would fit, and would starve large
		first.hold.Release()
		h.want("in", large)
		h.want("waiting", small)
		large.hold.Release()
		h.want("in", small)
	})
}

func TestIdleSessionsCountForWhatTheyHold(t *testing.T) {
	onHost(t, func(h *host) {
		fat := h.lodge(600)
		stuck, small := h.run(500), h.run(100)
		h.want("waiting", stuck)
		h.want("in", small)
		own := h.ask(h.t.Context(), Need{Memory: 800 * mib, Tenant: fat.tenant})
		h.want("in", own)
		time.Sleep(11 * time.Second)
		h.want("refused", stuck)

		own.hold.Release()
		again := h.run(500)
		fat.grow(-600)
		h.want("in", again)
	})
}

func TestALineThatMovesIsWaitedOut(t *testing.T) {
	onHost(t, func(h *host) {
		var calls []*call
		for range 10 {
			calls = append(calls, h.run(600))
		}
		for _, c := range calls {
			h.want("in", c)
			time.Sleep(8 * time.Second)
			c.hold.Release()
		}
	})
}

func TestALimitBeyondTheMachineRunsAloneUntilMemoryRunsOut(t *testing.T) {
	onHost(t, func(h *host) {
		first, huge := h.run(100), h.run(8000)
		h.want("waiting", huge)
		first.hold.Release()
		h.want("in", huge)
		h.used.Store(900 * mib)
		if time.Sleep(time.Second); huge.ctx.Err() != nil {
			t.Fatal("it was stopped with memory to spare")
		}
		h.used.Store(1000*mib + h.margin().Memory)
		if time.Sleep(time.Second); huge.ctx.Err() == nil {
			t.Error("it went on past the end of the memory")
		}
		huge.hold.Release()
	})
}

func TestGrowthBetweenCallsGivesWayToPromises(t *testing.T) {
	onHost(t, func(h *host) {
		quiet, growing := h.lodge(200), h.lodge(10)
		run := h.run(600)
		growing.grow(500)
		if time.Sleep(time.Second); !growing.squeezed.Load() || quiet.squeezed.Load() || growing.evicted.Load() {
			t.Fatal("want the session that grew paused, and nothing else")
		}
		run.hold.Release()
		if time.Sleep(time.Second); growing.squeezed.Load() {
			t.Fatal("it stayed paused with room to spare")
		}
		growing.grow(290 + h.margin().Memory/mib)
		if time.Sleep(time.Second); !growing.evicted.Load() || quiet.evicted.Load() {
			t.Fatal("want the session that grew evicted, and no other")
		}
	})
}

type shelves struct{ *host }

func (s shelves) Shed() bool       { return s.files.Load() > 0 && s.files.Add(-100) >= 0 }
func (shelves) MemoryBytes() int64 { return 0 }

func TestCachesGiveWayAndTakeOnlyWhatIsSpare(t *testing.T) {
	onHost(t, func(h *host) {
		h.AddCache(shelves{h})
		h.Spare(Amount{Descriptors: 50}).Release()
		h.files.Store(900)
		if time.Sleep(2 * stale); h.Spare(Amount{Descriptors: 50}) != nil {
			t.Error("a cache was given the last descriptors")
		}
		if h.want("in", h.ask(h.t.Context(), Need{Descriptors: 150})); h.files.Load() != 700 {
			t.Errorf("the cache kept %d of 900 descriptors, where 700 leave room", h.files.Load())
		}
	})
}

func TestAPairGetsItsRoomAtOnce(t *testing.T) {
	onHost(t, func(h *host) {
		other := h.run(400)
		ctx, pair := h.t.Context(), NewPair(800*mib)
		one := h.ask(ctx, Need{Memory: 400 * mib, Pair: pair})
		h.want("waiting", one)
		late := h.run(400)
		other.hold.Release()
		two := h.ask(ctx, Need{Memory: 400 * mib, Pair: pair})
		h.want("in", one, two)
		one.hold.Release()
		h.want("waiting", late)
		two.hold.Release()
		h.want("in", late)
	})
}
