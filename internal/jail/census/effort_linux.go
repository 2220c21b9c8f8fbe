//go:build amd64 || arm64

package census

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// Counting is free while it takes under one part in freeShare of a core, or passes that by under freeBurst.
const freeShare, freeBurst = 4, 100 * time.Millisecond

// An effort is the CPU time that counting takes. A sandbox can make it dear, and then pays for it.
type effort struct {
	at time.Time
	// recent is what the free share has not yet covered, and charged what it never will.
	recent, charged time.Duration
}

func (e *effort) spend(work func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := threadCPU()
	work()
	e.add(time.Now(), threadCPU()-before)
}

func (e *effort) add(now time.Time, spent time.Duration) {
	e.recent = max(0, e.recent-now.Sub(e.at)/freeShare) + spent
	e.at, e.recent, e.charged = now, min(e.recent, freeBurst), e.charged+max(0, e.recent-freeBurst)
}

func threadCPU() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now) // every thread has this clock
	return time.Duration(now.Nano())
}
