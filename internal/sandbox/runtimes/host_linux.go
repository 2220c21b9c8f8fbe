package runtimes

import (
	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/jail/rootfs"
	"github.com/brig-sandbox/brig/internal/store/image"
)

// HasCgroups reports whether groups can both count and limit.
func HasCgroups(h *cgroup.Host) bool { return h.CPU() && h.Memory() }

// CgroupAdvice says how to get cgroups for the provider with that table in the configuration.
func CgroupAdvice(h *cgroup.Host, table string) string {
	return h.Obstacle + `; for exact limits give brig a cgroup of its own, as a login with systemd and cgroup v2 does by itself, or set ` +
		table + ".cgroup_parent"
}

// Root returns the entries of a root and its description. The nil image is the host's.
func Root(root *image.Image) ([]rootfs.Entry, string, error) {
	if root == nil {
		entries, err := rootfs.Host()
		return entries, "the host's /usr", err
	}
	entries, err := rootfs.Directory(root.Dir)
	return entries, root.String(), err
}
