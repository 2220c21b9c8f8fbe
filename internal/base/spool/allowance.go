package spool

import (
	"context"
	"slices"
	"sync"
	"time"
)

// An allowance shares out memory, and no caller gets more than half.
//
// One lease at a time may overdraw it, and from then on never waits. So calls that each hold some and want
// more cannot deadlock, and a call that is larger than the whole allowance gets its turn.
type allowance struct {
	size, most int64

	mu        sync.Mutex
	used      int64
	byCaller  map[string]int64
	overdrawn *lease
	line      []*waiter
}

// A lease is what one call has of an allowance, whose mu guards it.
type lease struct {
	from           *allowance
	caller         string
	counted, total int64
}

type waiter struct {
	lease   *lease
	size    int64
	granted chan struct{}
}

func newAllowance(size, most int64) *allowance {
	return &allowance{size: size, most: most, byCaller: map[string]int64{}}
}

func (a *allowance) fit(l *lease, size int64) bool {
	if a.used+size > a.size || a.byCaller[l.caller]+size > a.size/2 {
		return false
	}
	a.used, l.counted, l.total = a.used+size, l.counted+size, l.total+size
	a.byCaller[l.caller] += size
	return true
}

func (a *allowance) grant(l *lease, size int64) bool {
	if a.overdrawn != l && a.fit(l, size) {
		return true
	}
	if a.overdrawn != nil && a.overdrawn != l {
		return false
	}
	a.overdrawn, l.total = l, l.total+size
	return true
}

// try takes only what is there.
func (l *lease) try(size int64) bool {
	l.from.mu.Lock()
	defer l.from.mu.Unlock()
	return l.from.fit(l, size)
}

// take waits for its turn. A patience of zero has no end.
func (l *lease) take(ctx context.Context, size int64, patience time.Duration) error {
	w, err := l.join(size)
	if w == nil {
		return err
	}
	var timeout <-chan time.Time
	if patience > 0 {
		timeout = time.After(patience)
	}
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-timeout:
		err = ErrFull
	}
	a := l.from
	a.mu.Lock()
	defer a.mu.Unlock()
	i := slices.Index(a.line, w)
	if i < 0 {
		return nil
	}
	a.line = slices.Delete(a.line, i, i+1)
	return err
}

// join returns nil where there is nothing to wait for.
func (l *lease) join(size int64) (*waiter, error) {
	a := l.from
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case l.total+size > a.most:
		return nil, ErrTooLarge
	case a.grant(l, size):
		return nil, nil
	}
	w := &waiter{l, size, make(chan struct{})}
	a.line = append(a.line, w)
	return w, nil
}

func (l *lease) release() {
	a := l.from
	a.mu.Lock()
	defer a.mu.Unlock()
	if l.total == 0 {
		return
	}
	a.used -= l.counted
	if a.byCaller[l.caller] -= l.counted; a.byCaller[l.caller] == 0 {
		delete(a.byCaller, l.caller)
	}
	if l.counted, l.total = 0, 0; a.overdrawn == l {
		a.overdrawn = nil
	}
	a.line = slices.DeleteFunc(a.line, func(w *waiter) bool {
		granted := a.grant(w.lease, w.size)
		if granted {
			close(w.granted)
		}
		return granted
	})
}

func (l *lease) holdsUp() bool {
	l.from.mu.Lock()
	defer l.from.mu.Unlock()
	return l.total > 0 && len(l.from.line) > 0
}
