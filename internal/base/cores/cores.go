// Package cores counts the cores on which programs can be timed without sharing one.
package cores

import (
	"runtime"
	"sync"
)

// Spare returns one fewer than the physical cores that this process may use, and at least one.
func Spare() int {
	return max(1, min(physicalOnce(), runtime.GOMAXPROCS(0))-1) // GOMAXPROCS follows a cgroup's quota
}

var physicalOnce = sync.OnceValue(physical)
