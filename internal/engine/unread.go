package engine

import (
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/brig-sandbox/brig/internal/base/budget"
	"github.com/brig-sandbox/brig/internal/base/spool"
)

// leastUnread is what a background command's stream keeps when its caller's share is used up.
const leastUnread = 8 << 10

// backlogs is the memory for the unread output of all sessions' background commands.
var backlogs = sync.OnceValue(func() *backlog { return &backlog{size: budget.Machine().InFlight() / 4, byCaller: map[string]int64{}} })

// A backlog gives no caller more than half.
type backlog struct {
	mu         sync.Mutex
	size, used int64
	byCaller   map[string]int64
}

// change takes up to bytes for a caller, or gives them back if they are negative. It returns how many moved.
func (b *backlog) change(caller string, bytes int) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	moved := min(int64(bytes), b.size-b.used, b.size/2-b.byCaller[caller])
	b.used += moved
	if b.byCaller[caller] += moved; b.byCaller[caller] == 0 {
		delete(b.byCaller, caller)
	}
	return int(moved)
}

// unread holds the newest output that nobody has taken.
type unread struct {
	size int
	// shared, if set, has to grant what is kept beyond leastUnread.
	shared *backlog
	caller string

	mu      sync.Mutex
	granted int
	// spare is room beyond the limit, which lasts until the next take.
	spare   int
	data    []byte
	dropped int64
}

func (u *unread) Write(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.ask(len(p))
	if u.data = append(u.data, p...); len(u.data) > 2*u.limit() {
		u.trim()
	}
	return len(p), nil
}

// offer keeps as much of p as fits beside what is there, and returns how much.
func (u *unread) offer(p []byte) int {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.ask(len(p))
	n := min(len(p), u.limit()-len(u.data))
	u.data = append(u.data, p[:max(n, 0)]...)
	return max(n, 0)
}

// ask has the caller's share grant room for more bytes, as far as it can.
func (u *unread) ask(more int) {
	if lacking := min(len(u.data)+more, u.size) - u.limit(); lacking > 0 {
		u.granted += u.shared.change(u.caller, lacking)
	}
}

func (u *unread) limit() int {
	if u.shared == nil {
		return u.size
	}
	return min(u.size, leastUnread+u.granted) + u.spare
}

func (u *unread) trim() {
	extra := len(u.data) - u.limit()
	if extra <= 0 {
		return
	}
	for i := 1; i < utf8.UTFMax && extra < len(u.data) && !utf8.RuneStart(u.data[extra]); i++ {
		extra++
	}
	u.data, u.dropped = u.data[:copy(u.data, u.data[extra:])], u.dropped+int64(extra)
	if cap(u.data) > 3*u.limit() { // one large write has stretched it
		u.data = slices.Clone(u.data)
	}
}

// take empties the buffer. While more may come, it leaves half a character for the next time.
func (u *unread) take(more bool) (data []byte, dropped int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.trim()
	end := len(u.data)
	if more {
		end = spool.WholeCharacters(u.data)
	}
	data, dropped = u.data[:end], u.dropped
	u.data, u.dropped, u.spare = slices.Clone(u.data[end:]), 0, 0
	u.giveBack()
	return data, dropped
}

// stretch sets the spare room, but to no less than what is there needs. It returns how much is there.
func (u *unread) stretch(spare int) int {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.spare = max(spare, min(u.spare, len(u.data)-(u.limit()-u.spare)))
	return len(u.data)
}

// peek returns a copy of what take would.
func (u *unread) peek() []byte {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.trim()
	return slices.Clone(u.data)
}

// lose counts what was taken and could not be delivered.
func (u *unread) lose(bytes int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.dropped += bytes
}

// discard gives up what nobody can read any more.
func (u *unread) discard() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.giveBack()
	u.size, u.data = 0, nil
}

func (u *unread) giveBack() {
	if u.granted > 0 {
		u.granted += u.shared.change(u.caller, -u.granted)
	}
}
