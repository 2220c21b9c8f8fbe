package usage

import (
	"crypto/rand"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/home"
)

// saveDelay is how soon a change is on disk. After a failure the next try waits for retryDelay.
const saveDelay, retryDelay = time.Second, time.Minute

// A Ledger holds the accounts. It has a timer only while something is unsaved.
type Ledger struct {
	quotas Quotas
	now    func() time.Time
	// folder is empty for a ledger that lives in memory alone.
	folder folder
	log    *slog.Logger
	due    atomic.Bool

	mu       sync.Mutex
	id       string
	accounts map[caller.Identity]*Account
	// forgotten have yet to leave the file.
	forgotten []caller.Identity

	saving  sync.Mutex
	closed  bool
	running *flock.Flock
}

// New returns a ledger that is stored nowhere.
func New(quotas Quotas) *Ledger {
	return &Ledger{quotas: quotas, now: time.Now, accounts: map[caller.Identity]*Account{}}
}

// Open returns the home's ledger, and creates nothing yet. Processes that share a home add to the same totals. Close it.
func Open(h home.Home, quotas Quotas, log *slog.Logger) (_ *Ledger, err error) {
	l := New(quotas)
	if l.folder, err = folderOf(h); err != nil {
		return nil, err
	}
	stored, err := l.folder.read()
	if l.id, l.log = stored.ID, log; l.id == "" {
		l.id = rand.Text()
	}
	for _, e := range stored.Callers {
		l.Of(e.who()).stored = e.Totals
	}
	return l, err
}

// ID is the same for ledgers that share their totals.
func (l *Ledger) ID() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.id
}

// Of returns a caller's account.
func (l *Ledger) Of(who caller.Identity) *Account {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accounts[who]
	if a == nil {
		a = &Account{Who: who, Quota: l.quotas.For(who.Name), ledger: l, line: make(chan struct{}, 1), since: l.now(), pairs: map[any]*pair{}}
		l.accounts[who] = a
	}
	return a
}

// Accounts returns all of them, in no order.
func (l *Ledger) Accounts() []*Account {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.accounts))
}

// Forget removes the account of a caller that has been revoked, and returns it if there was one.
func (l *Ledger) Forget(who caller.Identity) *Account {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.accounts[who]
	if delete(l.accounts, who); a != nil {
		l.forgotten = append(l.forgotten, who)
		l.saveSoon()
	}
	return a
}

func (l *Ledger) saveSoon() { l.saveAfter(saveDelay) }

func (l *Ledger) saveAfter(delay time.Duration) {
	if l.folder != "" && !l.due.Load() && !l.due.Swap(true) {
		time.AfterFunc(delay, func() {
			l.saving.Lock()
			defer l.saving.Unlock()
			if l.due.Store(false); !l.closed && !l.save() {
				l.saveAfter(retryDelay)
			}
		})
	}
}

// Close saves what is left.
func (l *Ledger) Close() {
	l.saving.Lock()
	defer l.saving.Unlock()
	if l.folder != "" && !l.closed && (l.due.Load() || l.running != nil) {
		l.save()
	}
	if l.closed = true; l.running != nil {
		_ = l.running.Close()
	}
}

// save adds what is fresh to the file. If that fails it stays fresh, and still counts. It needs saving.
func (l *Ledger) save() (ok bool) {
	l.mu.Lock()
	accounts, forgotten, id := slices.Collect(maps.Values(l.accounts)), l.forgotten, l.id
	l.mu.Unlock()
	added, sums := make([]Totals, len(accounts)), make([]Totals, len(accounts))
	err := l.folder.change(func(c *contents) {
		if c.ID == "" {
			c.ID = id
		}
		entries := map[caller.Identity]entry{}
		for _, e := range c.Callers {
			if !slices.Contains(forgotten, e.who()) {
				entries[e.who()] = e
			}
		}
		for i, a := range accounts {
			a.lock()
			e, known := entries[a.Who]
			e.Name, e.ID, e.Held, added[i] = a.Who.Name, a.Who.ID, a.held, a.fresh
			a.mu.Unlock()
			e.enter(added[i].PeriodEnds)
			if sums[i] = e.plus(added[i], 1); known || sums[i] != (Totals{PeriodEnds: e.PeriodEnds}) {
				e.Totals = sums[i]
				entries[a.Who] = e
			}
		}
		c.Callers, id = slices.SortedFunc(maps.Values(entries), entry.compare), c.ID
	})
	if err != nil {
		l.log.Error("usage not saved", "error", err.Error())
		return false
	}
	if l.running == nil {
		l.running = l.folder.announce()
	}
	for i, a := range accounts {
		a.lock()
		a.stored, a.fresh = sums[i], a.fresh.plus(added[i], -1)
		a.stored.enter(a.fresh.PeriodEnds)
		a.mu.Unlock()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.forgotten, l.id = l.forgotten[len(forgotten):], id
	return true
}
