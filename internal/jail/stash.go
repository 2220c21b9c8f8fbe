//go:build linux && (amd64 || arm64)

package jail

import (
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/rootfs"
)

// stashDir is where an ordinary user's parent keeps what its copies need of the host. Such a user can make no
// device, cannot hand a mount to another namespace, and may mount /proc only in sight of another. Each copy
// drops the whole stash, and its own /proc takes the place.
var stashDir = Proc.Target

func stashed(i int) string { return stashDir + "/" + strconv.Itoa(i) }

func (m Mount) isHosts() bool { return m.Kind == Device || m.Kind == Bind && m.Tree == 0 }

// stash returns the mounts that a parent adds for copies with those of their own.
func stash(own []Mount) []Mount {
	mounts := []Mount{
		{Kind: FileSystem, Target: stashDir, Source: "tmpfs", Writable: true},
		{Kind: Bind, Target: stashDir + "/proc", Source: "/proc", Writable: true},
	}
	for i, m := range own {
		if m.isHosts() {
			m.Target = stashed(i)
			mounts = append(mounts, m)
		}
	}
	return mounts
}

// fromStash returns a copy's own mounts, with their sources in the stash.
func fromStash(own []Mount) []Mount {
	own = slices.Clone(own)
	for i, m := range own {
		if m.isHosts() {
			own[i].Source = stashed(i)
		}
	}
	return own
}

func (b *rootBuilder) mustWait(m Mount) bool { return b.hasStash && rootfs.Within(m.Target, stashDir) }

// dropStash comes once all is taken from it, and attaches what was waiting for its place.
func (b *rootBuilder) dropStash() {
	b.Call("detach the host's files", "", unix.SYS_UMOUNT2, b.String(stashDir), unix.MNT_DETACH)
	b.hasStash = false
	for _, attach := range b.waiting {
		attach()
	}
}

// leaveParentsUsers gives an ordinary user's process 1 the user namespace that it has without a parent.
func (l *launch) leaveParentsUsers() {
	l.Call("make a user namespace", "", unix.SYS_UNSHARE, unix.CLONE_NEWUSER)
	l.prctl("own /proc/self", unix.PR_SET_DUMPABLE, 1)
	l.mapIDs(l.plan)
	l.prctl("forbid tracing", unix.PR_SET_DUMPABLE, 0)
}
