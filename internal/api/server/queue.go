package server

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

const retryAfter = time.Second

// A queue shares the places for runs among callers. A free place goes to the waiting caller that holds
// the fewest, and a full queue turns away the newest request of the caller that has the most waiting.
type queue struct {
	settings Settings

	mu               sync.Mutex
	lanes            map[string]*lane
	running, waiting int
	clock            uint64
	closed           bool
	// empty is closed when the queue is closed and the last run has ended.
	empty chan struct{}
}

// A lane is one caller's part of the queue.
type lane struct {
	running, most int
	served        uint64 // the clock at its last turn
	waiters       []chan error
}

func newQueue(s Settings) *queue {
	return &queue{settings: s, lanes: map[string]*lane{}, empty: make(chan struct{})}
}

// errFull is the cause of each refusal that is the daemon's own, and that says nothing of the request.
var errFull = errors.New("the daemon has no place")

func busy(format string, args ...any) *brig.Error {
	e := fault.Refuse(brig.ErrAtCapacity, format, args...)
	e.RetryAfter, e.Cause = retryAfter, errFull
	return e
}

func errDraining() error {
	e := fault.Refuse(brig.ErrDisabled, "the daemon is shutting down")
	e.RetryAfter, e.Cause = retryAfter, errFull
	return e
}

// enter waits for a place.
func (q *queue) enter(ctx context.Context, caller string) (leave func(), err error) {
	l, turn, err := q.join(caller)
	if turn != nil {
		err = q.wait(ctx, l, turn)
	}
	if err != nil {
		return nil, err
	}
	return func() { q.leave(l) }, nil
}

// join takes a free place, or else returns a channel that will tell the outcome.
func (q *queue) join(caller string) (*lane, chan error, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return nil, nil, errDraining()
	}
	l := q.lanes[caller]
	if l == nil {
		l = &lane{most: q.settings.runsOf(caller)}
		q.lanes[caller] = l
	}
	if q.running < int(q.settings.Runs) && l.running < l.most {
		q.seat(l)
		return l, nil, nil
	}
	if q.waiting >= int(*q.settings.Queue) {
		longest := l
		for _, other := range q.lanes {
			if len(other.waiters) > len(longest.waiters) {
				longest = other
			}
		}
		if len(longest.waiters) <= len(l.waiters)+1 {
			return nil, nil, q.full(l)
		}
		q.answer(longest, len(longest.waiters)-1, q.full(longest))
	}
	turn := make(chan error, 1)
	l.waiters = append(l.waiters, turn)
	q.waiting++
	return l, turn, nil
}

func (q *queue) wait(ctx context.Context, l *lane, turn chan error) error {
	var gaveUp error
	select {
	case err := <-turn:
		return err
	case <-ctx.Done():
		gaveUp = fault.Before(context.Cause(ctx))
	case <-time.After(q.settings.QueueWait.Duration):
		gaveUp = busy("no place came free in %s", q.settings.QueueWait.Duration)
	}
	q.mu.Lock()
	if i := slices.Index(l.waiters, turn); i >= 0 {
		q.answer(l, i, gaveUp)
	}
	q.mu.Unlock()
	return <-turn
}

func (q *queue) full(l *lane) error {
	if l.running >= l.most {
		return busy("this caller has its %d runs going, and the queue is full", l.most)
	}
	return busy("the daemon has its %d runs going, and the queue is full", q.settings.Runs)
}

func (q *queue) seat(l *lane) {
	q.clock++
	q.running++
	l.running++
	l.served = q.clock
}

func (q *queue) answer(l *lane, i int, err error) {
	l.waiters[i] <- err
	l.waiters = slices.Delete(l.waiters, i, i+1)
	q.waiting--
}

func (q *queue) leave(l *lane) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.running--
	l.running--
	if q.closed && q.running == 0 {
		close(q.empty)
	}
	if q.waiting == 0 {
		return
	}
	var next *lane
	for _, l := range q.lanes {
		if len(l.waiters) > 0 && l.running < l.most &&
			(next == nil || l.running < next.running || l.running == next.running && l.served < next.served) {
			next = l
		}
	}
	if next != nil {
		q.seat(next)
		q.answer(next, 0, nil)
	}
}

// close turns away those who wait and those who come later.
func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	for _, l := range q.lanes {
		for len(l.waiters) > 0 {
			q.answer(l, len(l.waiters)-1, errDraining())
		}
	}
	if q.running == 0 {
		close(q.empty)
	}
}

func (q *queue) load() (running, waiting int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.running, q.waiting
}
