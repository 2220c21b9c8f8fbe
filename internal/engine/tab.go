package engine

import (
	"context"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/jail/meter"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/store/usage"
)

const (
	// Under a quota of CPU time a sandbox is looked at every busyPoll, or every quietPoll while it uses none.
	busyPoll = 100 * time.Millisecond
	// A sandbox is quiet if it used under a hundredth of a core in a stretch of at least quietSpan. A listing
	// then takes a reading as old as quietAge, so it needs none beyond the keeper's.
	quietSpan, quietAge = 50 * time.Millisecond, 2 * quietPoll
)

// A tab charges the CPU time of a run or a session to its caller, one sandbox at a time. Without a quota of
// CPU time it has no timer, and lives on the readings that others take.
type tab struct {
	account *usage.Account
	// onQuota, if set, is called at each look while that quota is used up, and at the first look after.
	onQuota func()

	mu  sync.Mutex
	box provider.Box
	// charged is for this sandbox, and total for all.
	charged, total  time.Duration
	memory, written int64
	read            time.Time
	// The stretch that will next decide quiet began at marked, with mark charged.
	quiet  bool
	mark   time.Duration
	marked time.Time

	alarm *time.Timer
	over  bool
	stops map[*context.CancelCauseFunc]bool
}

// follow turns to a new sandbox, or with nil to none.
func (t *tab) follow(box provider.Box) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.box, t.charged, t.memory, t.quiet, t.mark, t.marked = box, 0, 0, false, 0, time.Time{}
	switch {
	case t.account.Quota.CPU == 0:
	case box == nil && t.alarm != nil:
		t.alarm.Stop()
	case box != nil && t.alarm != nil:
		t.alarm.Reset(busyPoll)
	case box != nil:
		t.alarm = time.AfterFunc(busyPoll, t.enforce)
	}
}

// note takes a reading of box, unless the tab has turned away from that.
func (t *tab) note(box provider.Box, r meter.Reading) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if box != t.box {
		return
	}
	t.reach(r.CPU)
	t.memory, t.written, t.read = max(r.MemoryBytes, r.HeldBytes), r.WrittenBytes, time.Now()
	if took := t.read.Sub(t.marked); took >= quietSpan {
		t.quiet, t.mark, t.marked = !t.marked.IsZero() && t.charged-t.mark < took/100, t.charged, t.read
	}
}

// reach needs mu.
func (t *tab) reach(cpu time.Duration) {
	if more := cpu - t.charged; more > 0 {
		t.charged, t.total = cpu, t.total+more
		t.account.ChargeCPU(more)
	}
}

// look measures the sandbox, or returns nil. It does not ask a guest, whose code could keep the answer back.
func (t *tab) look() *brig.Usage { return t.recent(time.Time{}) }

// recent is look, but is content with the last reading of a quiet sandbox that has had no call since lastUse.
func (t *tab) recent(lastUse time.Time) *brig.Usage {
	t.mu.Lock()
	box, last := t.box, brig.Usage{CPU: t.charged, MemoryBytes: t.memory, WrittenBytes: t.written}
	fresh := t.quiet && !lastUse.IsZero() && t.read.After(lastUse) && time.Since(t.read) < quietAge
	if t.mu.Unlock(); box == nil {
		return nil
	}
	if last.Source = box.Source(); last.Source == brig.FromGuest {
		return nil
	}
	if !fresh {
		r, err := box.Read()
		if err != nil {
			return nil
		}
		t.note(box, r)
		last.CPU, last.MemoryBytes, last.WrittenBytes = r.CPU, max(r.MemoryBytes, r.HeldBytes), r.WrittenBytes
	}
	return &last
}

// spent returns what has been charged: for this sandbox, and in all.
func (t *tab) spent() (here, total time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.charged, t.total
}

// settle charges a run that began when before had been charged. One with no outcome is measured instead.
func (t *tab) settle(before time.Duration, out *outcome) {
	if out == nil {
		t.look()
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.reach(before + out.result.Usage.CPU)
}

// execute charges for a box that runs nothing else.
func (t *tab) execute(ctx context.Context, box provider.Box, j *job, prog *program) (*outcome, error) {
	ctx, stop := t.within(ctx)
	defer stop()
	t.follow(box)
	defer t.follow(nil)
	out, err := execute(ctx, box, j, prog)
	t.settle(0, out)
	return out, err
}

// within returns a context that ends when the quota of CPU time is used up.
func (t *tab) within(ctx context.Context) (_ context.Context, stop func()) {
	if t.account.Quota.CPU == 0 {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stops == nil {
		t.stops = map[*context.CancelCauseFunc]bool{}
	}
	t.stops[&cancel] = true
	return ctx, func() {
		cancel(nil)
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.stops, &cancel)
	}
}

func (t *tab) enforce() {
	t.mu.Lock()
	box := t.box
	if t.mu.Unlock(); box == nil {
		return
	}
	if r, err := box.Read(); err == nil {
		t.note(box, r)
	}
	over := t.account.CheckCPU()
	t.mu.Lock()
	for stop := range t.stops {
		if over != nil {
			(*stop)(over)
		}
	}
	tell := t.onQuota != nil && (t.over || over != nil)
	if t.over = over != nil; t.box != nil && t.quiet {
		t.alarm.Reset(quietPoll)
	} else if t.box != nil {
		t.alarm.Reset(busyPoll)
	}
	if t.mu.Unlock(); tell {
		t.onQuota()
	}
}
