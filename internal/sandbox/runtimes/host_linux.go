package runtimes

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/jail/rootfs"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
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

// Widen makes pipes hold a stream's whole window, where the host allows that, so that a download does not wait at each frame.
func Widen(pipes ...*os.File) {
	for _, pipe := range pipes {
		if raw, err := pipe.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 2*wire.Window) })
		}
	}
}
