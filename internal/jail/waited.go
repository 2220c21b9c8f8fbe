//go:build linux && (amd64 || arm64)

package jail

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
)

// Waits returns a function that adds up how long the sandbox's threads have been ready to run and have had no
// core. A thread counts for what it showed when it was last seen. ok is false where the kernel does not say.
func (s *Sandbox) Waits() func() (waited time.Duration, ok bool) {
	var total time.Duration
	var seen map[string]time.Duration
	return func() (_ time.Duration, ok bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		now := map[string]time.Duration{}
		for _, pid := range listProcesses(s.proc) {
			tasks, err := unix.Openat(s.proc, pid+"/task", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
			if err != nil {
				continue
			}
			for _, tid := range listProcesses(tasks) {
				var ran, waited time.Duration
				text, _ := cgroup.ReadAt(tasks, tid+"/schedstat")
				if _, err := fmt.Sscan(text, &ran, &waited); err == nil {
					now[tid], total, ok = waited, total+max(0, waited-seen[tid]), ok || ran > 0
				}
			}
			unix.Close(tasks)
		}
		seen = now
		return total, ok
	}
}
