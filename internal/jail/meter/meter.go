// Package meter describes a sandbox's consumption, and how often to look at it.
package meter

import (
	"errors"
	"runtime"
	"time"
)

// A Reading is the state of a sandbox at one moment. CPU and the counts only grow.
type Reading struct {
	CPU time.Duration
	// MemoryBytes is the memory resident now, without page cache.
	MemoryBytes int64
	// HeldBytes is all the memory that the sandbox holds now and that the kernel cannot drop: anonymous and
	// shared memory, its files on a tmpfs, and the kernel's own on its behalf.
	HeldBytes int64
	// WrittenBytes is what the private layer of a writable sandbox holds now.
	WrittenBytes int64
	// OutOfMemory counts the kills for passing the memory limit.
	OutOfMemory int64
	// Evicted counts the kernel's kills for want of memory around the sandbox: on the host, or in an
	// enclosing cgroup. A program that fails while it grows ends with ErrEvicted, and has no result.
	Evicted int64
	// OutOfProcesses counts the times that the process limit was met.
	OutOfProcesses int64
}

// ErrEvicted is the error of a program that the kernel killed though it kept its own limit.
var ErrEvicted = errors.New("the machine, or the container that brig is in, ran out of memory, and the kernel killed code that had kept its own limit")

// CPUOf returns a function that reads only the CPU time.
func CPUOf(m Meter) func() (time.Duration, error) {
	return func() (time.Duration, error) {
		r, err := m.Read()
		return r.CPU, err
	}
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
