package cgroup

// mostLeftOver is the memory that an empty group may still be charged for: cached pages and directory
// entries, and the kernel's batch for each CPU. The kernel takes these back before it enforces a limit.
const mostLeftOver = 1 << 20

// Limits returns what the group was made with.
func (g *Group) Limits() Limits { return g.limits }

// Renew readies the group for another program, and reports whether it is as good as new: it holds no
// process and next to no memory, and has never counted a process refused or killed. CPU time starts again at zero.
func (g *Group) Renew() bool {
	r, err := g.Totals()
	if err != nil || r.OutOfMemory > 0 || r.Evicted > 0 || r.OutOfProcesses > 0 {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	atMost := func(d dir, file string, most int64) bool {
		text, err := g.reread(d, file)
		return err == nil && field(text, "") <= most
	}
	var empty, light bool
	for _, d := range g.dirs {
		if d.pids {
			empty = atMost(d, "pids.current", 0)
		}
		if d.memory && d.v2 {
			light = atMost(d, "memory.current", mostLeftOver)
		} else if d.memory {
			light = atMost(d, "memory.usage_in_bytes", mostLeftOver)
		}
	}
	g.spent += r.CPU
	return empty && light && !g.yielding
}
