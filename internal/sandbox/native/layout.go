//go:build linux && (amd64 || arm64)

package native

import (
	"os"
	"slices"
	"sync"
	"time"

	"github.com/brig-sandbox/brig/internal/jail"
	"github.com/brig-sandbox/brig/internal/jail/rootfs"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
	"github.com/brig-sandbox/brig/internal/store/image"
)

// layouts remembers lists of mounts for a moment, since a busy provider asks for the same one a thousand times a second.
type layouts struct {
	mu    sync.Mutex
	since time.Time
	known map[layoutKey][]jail.Mount
}

type layoutKey struct {
	root  *image.Image
	paths provider.Paths
}

// of returns a shared list. What every sandbox has alike comes first, except a toolchain that lies in /tmp.
func (l *layouts) of(roots *runtimes.Roots, spec provider.Spec) ([]jail.Mount, error) {
	key := layoutKey{spec.Root, spec.Mounts}
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.since) > time.Second {
		l.since, l.known = time.Now(), map[layoutKey][]jail.Mount{}
	}
	if mounts, ok := l.known[key]; ok {
		return mounts, nil
	}
	root, err := roots.Entries(spec.Root)
	if err == nil {
		root, err = rootfs.With(root, spec.Mounts.List())
	}
	if err != nil {
		return nil, err
	}
	var common, inTmp []jail.Mount
	for _, m := range jail.Root(slices.Concat(rootfs.Processors(), root)) {
		if rootfs.Within(m.Target, "/tmp") {
			inTmp = append(inTmp, m)
		} else {
			common = append(common, m)
		}
	}
	l.known[key] = slices.Concat(common, ownMounts(), inTmp)
	return l.known[key], nil
}

// ownMounts are new for each sandbox. One tmpfs holds its devices and all that it can write. The directories
// for /box and /tmp lie where the terminals then cover them.
var ownMounts = sync.OnceValue(func() []jail.Mount {
	return slices.Concat([]jail.Mount{
		{Kind: jail.Store, Target: "/dev"},
		{Kind: jail.Scratch, Target: provider.WorkDir, Source: "/dev/pts/box"},
		{Kind: jail.Scratch, Target: "/tmp", Source: "/dev/pts/tmp"},
		{Kind: jail.Scratch, Target: "/dev/shm"},
		jail.Proc,
	}, jail.Dev(), jail.Terminals(), masks())
})

// masks cover the files of /proc that can hold the host's secrets.
var masks = sync.OnceValue(func() (mounts []jail.Mount) {
	for _, path := range []string{"/proc/cmdline", "/proc/keys"} {
		if _, err := os.Lstat(path); err == nil {
			mounts = append(mounts, jail.Mount{Kind: jail.Device, Target: path, Source: "/dev/null"})
		}
	}
	return mounts
})
