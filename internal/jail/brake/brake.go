// Package brake makes processes yield the CPU where no cgroup can. An ordinary user may lower a process's
// priority but never raise it again, so a Brake stops the processes for as long as others want the CPU.
package brake

import (
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// turn is how long busy processes run between two looks, and rest the same for idle ones.
	turn, rest = 20 * time.Millisecond, 100 * time.Millisecond
	// settling lets processes come to a stop, and glance is the pause between two looks while they are held.
	settling, glance = 2 * time.Millisecond, 10 * time.Millisecond
	// On a machine that stays busy, processes wait patience times as long as they ran, up to longestHold.
	patience, longestHold = 20, 2 * time.Second
)

// A Brake governs one group of processes. Its methods may be called from any goroutine.
type Brake struct {
	// CPU returns the time that the processes have used so far. It should be cheap.
	CPU func() time.Duration
	// Hold stops the processes, or lets them go on. It is called only for a change.
	Hold func(bool)

	mu        sync.Mutex
	timer     *time.Timer
	yielding  bool
	used      time.Duration
	heldUntil time.Time // zero while the processes run
}

// Yield, while yield is true, leaves the processes little of the CPU time that anything else on the machine
// wants. After Yield(false) they run, and neither function is called.
func (b *Brake) Yield(yield bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.yielding == yield {
		return
	}
	if b.yielding = yield; yield {
		b.used, b.timer = b.CPU(), time.AfterFunc(turn, b.look)
		return
	}
	b.timer.Stop()
	b.release()
}

func (b *Brake) look() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.yielding {
		b.timer.Reset(b.decide())
	}
}

// decide returns the time until the next look.
func (b *Brake) decide() time.Duration {
	if !b.heldUntil.IsZero() {
		if runnable() > 0 && time.Now().Before(b.heldUntil) {
			return glance
		}
		b.release()
		return turn
	}
	before := b.used
	b.used = b.CPU()
	switch spent := b.used - before; {
	case spent <= 0:
		return rest
	case spent < turn/patience || runnable() <= runtime.NumCPU():
		return turn
	default:
		b.heldUntil = time.Now().Add(min(patience*spent, longestHold))
		b.Hold(true)
		return settling
	}
}

func (b *Brake) release() {
	if !b.heldUntil.IsZero() {
		b.heldUntil = time.Time{}
		b.Hold(false)
	}
}

// runnable counts the machine's threads that run or wait to, besides the caller. Off Linux it is zero.
func runnable() int {
	text, _ := os.ReadFile("/proc/loadavg")
	before, _, _ := strings.Cut(string(text), "/")
	n, _ := strconv.Atoi(before[strings.LastIndexByte(before, ' ')+1:])
	return max(0, n-1)
}
