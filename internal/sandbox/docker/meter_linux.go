package docker

import (
	"context"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
)

// nearby reports whether the engine seems to run on this kernel.
func (e *engine) nearby() bool {
	var host unix.Utsname
	return strings.HasPrefix(e.host, "unix://") && e.info.MemoryLimit &&
		unix.Uname(&host) == nil && unix.ByteSliceToString(host.Release[:]) == e.info.KernelVersion
}

// findCgroup returns the container's cgroup, or nil if that is out of sight. The engine's own statistics
// come once a second, which is too seldom to hold a limit.
func (c *container) findCgroup(ctx context.Context) group {
	var inspected struct{ State struct{ Pid int } }
	if c.nearby() && c.call(ctx, "GET", "/containers/"+c.id+"/json", nil, &inspected) == nil {
		if view, err := cgroup.ViewOf(inspected.State.Pid, c.id); err == nil {
			return view
		}
	}
	return nil
}
