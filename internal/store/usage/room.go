package usage

import (
	"context"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/units"
)

// Room is the limits of some sandboxes, added up. Their code can never have more, so a quota of room needs no watching.
type Room struct {
	Memory int64 `json:"memory_bytes"`
	Disk   int64 `json:"disk_bytes"`
}

func (r Room) plus(o Room, sign int64) Room {
	return Room{r.Memory + sign*o.Memory, r.Disk + sign*o.Disk}
}

// A Claim is a sandbox's part of its caller's quota.
type Claim struct {
	Room
	// Lasting is set for a session, whose end nobody waits for.
	Lasting bool
	// Pair, if set, is the same for two runs that talk to each other. The first to ask gets Room for both.
	Pair any
}

type pair struct {
	room  Room
	users int
	// err is set before ready is closed.
	ready chan struct{}
	err   error
}

// Hold takes room, in the order of asking. It waits for the caller's runs to end, until none has for as long as
// patience. After a success, call Release with the same claim.
func (a *Account) Hold(ctx context.Context, c Claim, patience time.Duration) error {
	if c.Pair == nil {
		return a.hold(ctx, c, patience)
	}
	a.mu.Lock()
	p, second := a.pairs[c.Pair]
	if !second {
		p = &pair{room: c.Room, ready: make(chan struct{})}
		a.pairs[c.Pair] = p
	}
	p.users++
	if a.mu.Unlock(); second {
		<-p.ready // the first gives up with the context that they share
		return p.err
	}
	defer close(p.ready)
	if p.err = a.hold(ctx, c, patience); p.err != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.pairs, c.Pair)
	}
	return p.err
}

func (a *Account) hold(ctx context.Context, c Claim, patience time.Duration) error {
	if a.Quota.Memory > 0 || a.Quota.Disk > 0 {
		select {
		case a.line <- struct{}{}:
			defer func() { <-a.line }()
		case <-ctx.Done():
			return fault.Before(context.Cause(ctx))
		}
	}
	for {
		freed, err := a.take(c)
		if freed == nil {
			return err
		}
		select {
		case <-freed:
		case <-time.After(patience):
			return err
		case <-ctx.Done():
			return fault.Before(context.Cause(ctx))
		}
	}
}

// take returns a channel beside its error where the end of a run may help.
func (a *Account) take(c Claim) (freed <-chan struct{}, _ error) {
	a.lock()
	defer a.mu.Unlock()
	if key, need, held, most := a.lacks(c.Room, a.lasting); key != "" {
		if need > most {
			return nil, fault.Hint(fault.Refuse(brig.ErrOverQuota, "this needs %s of %s, and the caller %q has a %s quota of %s", need, key, a.Who.Name, key, most),
				"lower %s_bytes, or %s", key, a.raise(key))
		}
		return nil, fault.Hint(fault.Refuse(brig.ErrOverQuota, "this needs %s of %s, and the sessions of the caller %q hold %s of its %s quota of %s",
			need, key, a.Who.Name, held, key, most), "close or pause a session, lower %s_bytes, or %s", key, a.raise(key))
	}
	if key, need, held, most := a.lacks(c.Room, a.held); key != "" {
		if a.freed == nil {
			a.freed = make(chan struct{})
		}
		err := fault.Hint(fault.Refuse(brig.ErrAtCapacity, "this needs %s of %s, and the sandboxes of the caller %q hold %s of its %s quota of %s",
			need, key, a.Who.Name, held, key, most), "try again when a run has ended, lower %s_bytes, or %s", key, a.raise(key))
		err.RetryAfter = time.Second
		return a.freed, err
	}
	if a.held = a.held.plus(c.Room, 1); c.Lasting {
		a.lasting = a.lasting.plus(c.Room, 1)
	}
	a.ledger.saveSoon()
	return nil, nil
}

// lacks names the quota that has no room for more beside what is held.
func (a *Account) lacks(more, beside Room) (key string, need, held, most units.Size) {
	switch q := a.Quota; {
	case q.Memory > 0 && more.Memory > q.Memory-beside.Memory:
		return "memory", units.Size(more.Memory), units.Size(beside.Memory), units.Size(q.Memory)
	case q.Disk > 0 && more.Disk > q.Disk-beside.Disk:
		return "disk", units.Size(more.Disk), units.Size(beside.Disk), units.Size(q.Disk)
	}
	return "", 0, 0, 0
}

// Release gives back what Hold took.
func (a *Account) Release(c Claim) {
	a.lock()
	defer a.mu.Unlock()
	if c.Pair != nil {
		p := a.pairs[c.Pair]
		if p.users--; p.users > 0 {
			return
		}
		delete(a.pairs, c.Pair)
		c.Room = p.room
	}
	if a.held = a.held.plus(c.Room, -1); c.Lasting {
		a.lasting = a.lasting.plus(c.Room, -1)
	}
	if a.freed != nil {
		close(a.freed)
		a.freed = nil
	}
	a.ledger.saveSoon()
}
