package cgroup

// Stretch sets the group's memory limit that much above the one that it was made with.
func (g *Group) Stretch(extraBytes int64) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.limits.MemoryBytes == 0 {
		return nil
	}
	return g.limit(Limits{MemoryBytes: g.limits.MemoryBytes + extraBytes})
}

// LimitMemory changes the memory limit of another program's group, and keeps it from swapping as before.
func (v *View) LimitMemory(bytes int64) error {
	v.group.mu.Lock()
	defer v.group.mu.Unlock()
	for _, d := range v.group.dirs {
		if !d.memory {
			continue
		}
		if d.v2 {
			return d.write("memory.max", bytes)
		}
		// On v1 the limit with swap is never below the one without, so which goes first depends on the direction.
		const withSwap = "memory.memsw.limit_in_bytes"
		_ = d.write(withSwap, bytes)
		if err := d.write("memory.limit_in_bytes", bytes); err != nil {
			return err
		}
		_ = d.write(withSwap, bytes) // a kernel may not count swap
	}
	return nil
}
