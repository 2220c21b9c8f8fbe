package cgroup

import "time"

// killDelay is how long after a group meets its limit the kernel may take to pick a victim.
const killDelay = time.Second

// kills tells the kills for a group's own limit from those for an enclosing group's, or the host's. The
// kernel counts both as one, but counts apart the times that the group met its own limit.
type kills struct {
	own, foreign int64
	met          int64
	metAt        time.Time
}

// note takes the kernel's two counts.
func (k *kills) note(killed, met int64, now time.Time) {
	if met > k.met {
		k.met, k.metAt = met, now
	}
	if fresh := max(0, killed-k.own-k.foreign); now.Sub(k.metAt) < killDelay {
		k.own += fresh
	} else {
		k.foreign += fresh
	}
}

// metWithSwap stands in for the count on v1 where the limit on memory plus swap comes first, as in Docker's
// groups. Not every kernel counts that limit's failures, so this goes by the peak.
func (k *kills) metWithSwap(d dir, killed int64) int64 {
	if killed == 0 {
		return 0
	}
	const batch = 1 << 20 // a charge that fails is smaller than this
	limit, err := d.read("memory.memsw.limit_in_bytes")
	peak, _ := d.read("memory.memsw.max_usage_in_bytes")
	if err != nil || field(peak, "") < field(limit, "")-batch {
		return 0
	}
	return killed
}
