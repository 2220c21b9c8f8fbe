// Package usage keeps account of what each caller uses, and holds it to its quota.
package usage

import (
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/units"
)

// Totals only grow, but for the two that start again with each period.
type Totals struct {
	Runs          int64         `json:"runs"`
	Sessions      int64         `json:"sessions"`
	CPU           time.Duration `json:"cpu_ns"`
	Traffic       int64         `json:"traffic_bytes"`
	MemorySeconds float64       `json:"memory_byte_seconds"`
	DiskSeconds   float64       `json:"disk_byte_seconds"`

	PeriodEnds    time.Time     `json:"period_ends"`
	PeriodCPU     time.Duration `json:"period_cpu_ns"`
	PeriodTraffic int64         `json:"period_traffic_bytes"`
}

func (t *Totals) enter(periodEnds time.Time) {
	if !t.PeriodEnds.Equal(periodEnds) {
		t.PeriodEnds, t.PeriodCPU, t.PeriodTraffic = periodEnds, 0, 0
	}
}

// plus adds o, or with a sign of -1 takes it away. It keeps t's period.
func (t Totals) plus(o Totals, sign int64) Totals {
	t.Runs, t.Sessions = t.Runs+sign*o.Runs, t.Sessions+sign*o.Sessions
	t.CPU, t.Traffic = t.CPU+time.Duration(sign)*o.CPU, t.Traffic+sign*o.Traffic
	t.MemorySeconds, t.DiskSeconds = t.MemorySeconds+float64(sign)*o.MemorySeconds, t.DiskSeconds+float64(sign)*o.DiskSeconds
	if t.PeriodEnds.Equal(o.PeriodEnds) {
		t.PeriodCPU, t.PeriodTraffic = t.PeriodCPU+time.Duration(sign)*o.PeriodCPU, t.PeriodTraffic+sign*o.PeriodTraffic
	}
	return t
}

// An Account is one caller's. It is safe for concurrent use.
type Account struct {
	Who    caller.Identity
	Quota  Quota
	ledger *Ledger
	// line is held by whoever is next to get room.
	line chan struct{}

	mu sync.Mutex
	// stored is what the file has, and fresh what it has yet to be given.
	stored, fresh Totals
	// held was last brought into the totals at since. lasting is the sessions' part of it.
	held, lasting Room
	since         time.Time
	freed         chan struct{}
	pairs         map[any]*pair
}

// lock takes mu, and brings the account up to now.
func (a *Account) lock() {
	a.mu.Lock()
	now := a.ledger.now()
	seconds := now.Sub(a.since).Seconds()
	a.fresh.MemorySeconds += float64(a.held.Memory) * seconds
	a.fresh.DiskSeconds += float64(a.held.Disk) * seconds
	if a.since = now; !now.Before(a.fresh.PeriodEnds) {
		ends := a.Quota.periodEnds(now)
		a.stored.enter(ends)
		a.fresh.enter(ends)
	}
}

// Count adds runs and sessions.
func (a *Account) Count(runs, sessions int64) {
	a.mu.Lock()
	a.fresh.Runs, a.fresh.Sessions = a.fresh.Runs+runs, a.fresh.Sessions+sessions
	a.mu.Unlock()
	a.ledger.saveSoon()
}

// ChargeCPU adds time that has been used, also past the quota.
func (a *Account) ChargeCPU(used time.Duration) {
	const worthSaving = 100 * time.Millisecond // or idle runtimes would keep the disk busy
	a.lock()
	a.fresh.CPU, a.fresh.PeriodCPU = a.fresh.CPU+used, a.fresh.PeriodCPU+used
	due := a.fresh.CPU >= worthSaving
	if a.mu.Unlock(); due {
		a.ledger.saveSoon()
	}
}

// CheckCPU fails while the quota of CPU time is used up.
func (a *Account) CheckCPU() error {
	if a.Quota.CPU == 0 {
		return nil
	}
	a.lock()
	defer a.mu.Unlock()
	if a.stored.PeriodCPU+a.fresh.PeriodCPU < a.Quota.CPU {
		return nil
	}
	return a.usedUp("cpu", a.Quota.CPU)
}

// TakeTraffic returns how many of n bytes may pass, and an error where no more will. Zero bytes only ask.
func (a *Account) TakeTraffic(n int) (_ int, err error) {
	a.lock()
	if left := max(0, a.Quota.Traffic-a.stored.PeriodTraffic-a.fresh.PeriodTraffic); a.Quota.Traffic > 0 && (left == 0 || left < int64(n)) {
		n, err = int(left), a.usedUp("traffic", units.Size(a.Quota.Traffic))
	}
	a.fresh.Traffic, a.fresh.PeriodTraffic = a.fresh.Traffic+int64(n), a.fresh.PeriodTraffic+int64(n)
	if a.mu.Unlock(); n > 0 {
		a.ledger.saveSoon()
	}
	return n, err
}

// usedUp needs mu.
func (a *Account) usedUp(key string, amount any) error {
	return fault.Hint(fault.New(brig.ErrOverQuota, "the caller %q has used up its %s quota of %v, which is renewed at %s",
		a.Who.Name, key, amount, a.fresh.PeriodEnds.Format(time.RFC3339)), "wait until then, or %s", a.raise(key))
}

func (a *Account) raise(key string) string {
	return "have the operator raise " + key + ` under [quotas."` + a.Who.Name + `"]`
}

// Usage leaves out snapshots, and what only a look at the sandboxes can tell.
func (a *Account) Usage() brig.CallerUsage {
	a.lock()
	defer a.mu.Unlock()
	return describe(a.Who.Name, a.stored.plus(a.fresh, 1), a.held, a.Quota)
}

func describe(name string, t Totals, held Room, q Quota) brig.CallerUsage {
	millis := func(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
	return brig.CallerUsage{
		Caller: name, Runs: t.Runs, Sessions: t.Sessions, CPUMillis: millis(t.CPU), TrafficBytes: t.Traffic,
		MemoryByteSeconds: t.MemorySeconds, DiskByteSeconds: t.DiskSeconds, MemoryBytes: held.Memory, DiskBytes: held.Disk,
		PeriodCPUMillis: millis(t.PeriodCPU), PeriodTrafficBytes: t.PeriodTraffic, PeriodEnds: t.PeriodEnds,
		Quota: brig.Quota{CPUMillis: millis(q.CPU), TrafficBytes: q.Traffic, MemoryBytes: q.Memory, DiskBytes: q.Disk, SnapshotBytes: q.Snapshots},
	}
}
