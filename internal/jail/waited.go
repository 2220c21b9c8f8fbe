//go:build linux && (amd64 || arm64)

package jail

import (
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
)

// Waits returns a function that adds up how long the sandbox's threads have been ready to run and have had no
// core. A thread counts for what it showed when it was last seen. ok is false where the kernel does not say.
func (s *Sandbox) Waits() func() (waited time.Duration, ok bool) {
	var total time.Duration
	type thread struct{ ran, waited time.Duration }
	var seen map[string]thread
	looked := time.Now()
	return func() (_ time.Duration, ok bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		now, since := map[string]thread{}, time.Since(looked)
		looked = looked.Add(since)
		for _, pid := range listProcesses(s.proc) {
			tasks, err := unix.Openat(s.proc, pid+"/task", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
			if err != nil {
				continue
			}
			for _, tid := range listProcesses(tasks) {
				var ran, waited time.Duration
				text, _ := cgroup.ReadAt(tasks, tid+"/schedstat")
				if _, err := fmt.Sscan(text, &ran, &waited); err != nil {
					continue
				}
				// The kernel adds a wait only once it is over.
				before, known := seen[tid]
				if waited = max(waited, before.waited); (!known || ran == before.ran) && isReady(tasks, tid) {
					waited = max(waited, before.waited+since)
				}
				now[tid], total, ok = thread{ran, waited}, total+waited-before.waited, ok || ran > 0
			}
			unix.Close(tasks)
		}
		seen = now
		return total, ok
	}
}

// isReady reads a thread's state, which follows its name. The program chooses the name.
func isReady(tasks int, tid string) bool {
	stat, _ := cgroup.ReadAt(tasks, tid+"/stat")
	return strings.HasPrefix(stat[strings.LastIndexByte(stat, ')')+1:], " R")
}
