// Package meter describes a sandbox's consumption, and how often to look at it.
package meter

import (
	"runtime"
	"time"
)

// A Reading is the state of a sandbox at one moment. CPU and the counts only grow.
type Reading struct {
	CPU time.Duration
	// MemoryBytes is the memory resident now, without page cache.
	MemoryBytes int64
	// OutOfMemory counts the kills for passing the memory limit.
	OutOfMemory int64
	// OutOfProcesses counts the times that the process limit was met.
	OutOfProcesses int64
}

// A Meter watches a whole sandbox from outside.
type Meter interface {
	Read() (Reading, error)
}

const (
	shortestPause = 250 * time.Microsecond
	longestPause  = 10 * time.Millisecond // memory peaks of a tree are sampled at least this often
)

// Pause returns how long a watcher may sleep before a sandbox could use up the CPU time that it has left.
func Pause(left time.Duration) time.Duration {
	return min(max(left/time.Duration(max(2, runtime.NumCPU())), shortestPause), longestPause)
}
