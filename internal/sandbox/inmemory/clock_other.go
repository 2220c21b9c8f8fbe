//go:build !linux

package inmemory

import "time"

// threadsAreTimed reports whether InProcess can measure and limit CPU time on this system.
const threadsAreTimed = false

func threadClock() func() time.Duration { return func() time.Duration { return 0 } }
