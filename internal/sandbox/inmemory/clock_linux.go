package inmemory

import (
	"time"

	"golang.org/x/sys/unix"
)

// threadsAreTimed reports whether InProcess can measure and limit CPU time on this system.
const threadsAreTimed = true

// threadClock returns a function by which any thread can read the CPU time of the calling one.
func threadClock() func() time.Duration {
	const perThreadSched = 6 // with the thread's complement, as pthread_getcpuclockid(3) makes it
	clock := int32(^unix.Gettid()<<3 | perThreadSched)
	return func() time.Duration {
		var used unix.Timespec
		_ = unix.ClockGettime(clock, &used)
		return time.Duration(used.Nano())
	}
}
