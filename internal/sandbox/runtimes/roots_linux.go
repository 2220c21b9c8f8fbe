package runtimes

import (
	"sync"

	"github.com/brig-sandbox/brig/internal/jail/rootfs"
	"github.com/brig-sandbox/brig/internal/store/image"
)

// Roots remembers the layout of each root that boxes have been started on. Its zero value is ready.
type Roots struct {
	// Adjust, if set, changes each layout once.
	Adjust func([]rootfs.Entry)

	mu    sync.Mutex
	known map[*image.Image][]rootfs.Entry
}

// Entries lays out an image, or for nil the host's own root. The list is shared.
func (r *Roots) Entries(root *image.Image) (entries []rootfs.Entry, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if entries = r.known[root]; entries != nil {
		return entries, nil
	}
	if root == nil {
		entries, err = rootfs.Host()
	} else {
		entries, err = rootfs.Directory(root.Dir)
	}
	if err != nil {
		return nil, err
	}
	if r.Adjust != nil {
		r.Adjust(entries)
	}
	if r.known == nil {
		r.known = map[*image.Image][]rootfs.Entry{}
	}
	r.known[root] = entries
	return entries, nil
}
