package remote

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// DefaultCapacityWait is how long a call waits for a busy daemon, unless its client says otherwise.
const DefaultCapacityWait = 30 * time.Minute

const (
	sessionsPath = "/v1/sessions"
	firstSeats   = 128
	fewestAdded  = 4
)

// lines are where a link's calls wait their turn, in the order in which they were made, holding no connection.
type lines struct {
	mu      sync.Mutex
	byName  map[string]*line
	numbers uint64
}

// In a line, a call needs a seat to be sent. A refusal removes the empty seats, and each quiet second adds some.
type line struct {
	name                      string
	most, seats, taken, users int
	grows                     time.Time
	waiting                   []*turn
}

func (l *line) place(t *turn) int {
	i, _ := slices.BinarySearchFunc(l.waiting, t, func(a, b *turn) int { return cmp.Compare(a.number, b.number) })
	return i
}

func (l *line) join(t *turn) { l.waiting, t.in = slices.Insert(l.waiting, l.place(t), t), l }

func (l *line) wake() {
	if len(l.waiting) > 0 {
		select {
		case l.waiting[0].woken <- struct{}{}:
		default:
		}
	}
}

// admit gives a seat, or says when to ask again unless woken. Only the first in line watches the clock.
func (l *line) admit(t *turn, now time.Time) (seated bool, again time.Time) {
	if l.waiting[0] != t {
		return false, t.deadline
	}
	if l.taken >= l.seats && !now.Before(l.grows) {
		l.seats, l.grows = min(l.most, l.seats+max(fewestAdded, l.seats/2)), now.Add(time.Second)
	}
	if l.taken >= l.seats {
		return false, l.grows
	}
	l.taken++
	l.waiting[0], l.waiting, t.in = nil, l.waiting[1:], nil
	l.wake()
	return true, now
}

// makeRoom lets one more call go at once, because this link has given something back.
func (all *lines) makeRoom(name string) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if l := all.byName[name]; l != nil {
		l.seats = min(l.most, l.seats+1)
		l.wake()
	}
}

// A turn is one call's way through its lines: that of its path if it starts code, and then that of its kind.
// Separate lines keep a call that would free something, such as closing a session, from waiting behind those
// that need it.
type turn struct {
	all      *lines
	number   uint64
	wait     time.Duration
	deadline time.Time
	woken    chan struct{}
	refusal  *brig.Error

	lines, ahead, seated []*line
	in                   *line
}

// enter returns a turn, which must be left. One that may not wait has no lines.
func (all *lines) enter(call Call, wait time.Duration) *turn {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.numbers++
	t := &turn{all: all, number: all.numbers, wait: wait, deadline: time.Now().Add(wait), woken: make(chan struct{}, 1)}
	use := func(name string, most, seats int) {
		l := all.byName[name]
		if l == nil {
			l = &line{name: name, most: most, seats: min(most, seats), grows: time.Now().Add(time.Second)}
			all.byName[name] = l
		}
		l.users++
		t.lines = append(t.lines, l)
	}
	// The application keeps most of its descriptors.
	switch most := max(4, min(descriptors()/4, 1024)); {
	case wait <= 0:
	case strings.Contains(call.Path, "/processes/") && (strings.HasSuffix(call.Path, "/wait") || strings.Contains(call.Path, "/input")):
		// These last as long as the command likes, and it may be waiting for one that comes later.
	case call.Method != "POST" || strings.HasSuffix(call.Path, "/interpreters") || strings.Contains(call.Path, "/moves/") || strings.HasSuffix(call.Path, "/read") || strings.HasSuffix(call.Path, "/signal"):
		use(call.Method, max(2, min(64, most/4)), most)
	case strings.HasPrefix(call.Path, sessionsPath+"/"):
		use(call.Path, 8, 8) // a session's runs take turns anyway
		use("code", most, most)
	default:
		use(call.Path, most, firstSeats)
		use("code", most, most)
	}
	// A session that is found by its key needs nothing that the others wait for.
	if call.Needs.Key != "" && wait > 0 {
		t.ahead = t.lines[1:]
	} else {
		t.ahead = t.lines
	}
	return t
}

// come returns when the call may be sent.
func (t *turn) come(ctx context.Context) *brig.Error {
	for {
		ready, again := t.poll()
		switch {
		case ready:
			return nil
		case !time.Now().Before(t.deadline):
			return t.late()
		}
		select {
		case <-t.woken:
		case <-time.After(min(time.Until(again), time.Until(t.deadline))):
		case <-ctx.Done():
			return t.cancelled(context.Cause(ctx))
		}
	}
}

func (t *turn) poll() (ready bool, again time.Time) {
	t.all.mu.Lock()
	defer t.all.mu.Unlock()
	for ; len(t.ahead) > 0; t.ahead = t.ahead[1:] {
		l := t.ahead[0]
		if t.in == nil {
			l.join(t)
		}
		if seated, again := l.admit(t, time.Now()); !seated {
			return false, again
		}
		t.seated = append(t.seated, l)
	}
	return true, again
}

func (t *turn) why() string {
	if t.refusal == nil {
		return "this client has earlier calls that are still waiting"
	}
	return t.refusal.Detail
}

func (t *turn) late() *brig.Error {
	e := fault.Refuse(brig.ErrAtCapacity, "%s, and the call's turn did not come in %s", t.why(), t.wait)
	if e.RetryAfter = time.Second; t.refusal != nil {
		e.RetryAfter = t.refusal.RetryAfter
	}
	return e
}

// cancelled keeps the reason for the wait where the caller's own deadline ended it.
func (t *turn) cancelled(cause error) *brig.Error {
	if cause == context.DeadlineExceeded { //nolint:errorlint // a cause that wraps it is the caller's own error
		return fault.Refuse(brig.ErrAtCapacity, "%s: %w", t.why(), cause)
	}
	return fault.Before(cause)
}

// stand needs the lock.
func (t *turn) stand() {
	for _, l := range t.seated {
		l.taken--
		l.wake()
	}
	t.seated = nil
}

// refused goes back to its place in line, or returns the error if waiting cannot help.
func (t *turn) refused(e *brig.Error) *brig.Error {
	if len(t.lines) == 0 || e.RetryAfter > t.wait {
		return e
	}
	if t.refusal = e; !time.Now().Before(t.deadline) {
		return t.late()
	}
	t.all.mu.Lock()
	defer t.all.mu.Unlock()
	l, pause := t.lines[0], cmp.Or(max(e.RetryAfter, 0), time.Second)
	t.ahead = t.lines
	l.join(t)
	t.stand()
	l.seats, l.grows = l.taken, time.Now().Add(pause+rand.N(pause/4+1))
	return nil
}

func (t *turn) leave() {
	t.all.mu.Lock()
	defer t.all.mu.Unlock()
	if l := t.in; l != nil {
		i := l.place(t)
		l.waiting = slices.Delete(l.waiting, i, i+1)
		l.wake()
	}
	t.stand()
	for _, l := range t.lines {
		if l.users--; l.users == 0 {
			delete(t.all.byName, l.name)
		}
	}
}
