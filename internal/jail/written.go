//go:build linux && (amd64 || arm64)

package jail

import (
	"fmt"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
)

// Written returns how many writes the sandbox's processes have made, to any file, and of how many bytes. It
// leaves out the processes that the supervisor may not trace, and ok says whether that is none of them.
// Process 1 holds the totals of those that have ended, and only root may trace it.
func (s *Sandbox) Written() (writes, bytes int64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	pids := listProcesses(s.proc)
	ok = len(pids) > 0
	// Parents come first, so a child that is reaped meanwhile is missed rather than counted twice.
	for _, pid := range pids {
		var unused, calls, size int64
		text, _ := cgroup.ReadAt(s.proc, pid+"/io")
		_, err := fmt.Sscanf(text, "rchar: %d\nwchar: %d\nsyscr: %d\nsyscw: %d", &unused, &size, &unused, &calls)
		writes, bytes, ok = writes+calls, bytes+size, ok && err == nil
	}
	return writes, bytes, ok
}
