//go:build linux && (amd64 || arm64)

// Package overlay builds a writable root: read-only layers, with a private one on top.
//
// The mounts are made in a namespace that ends at once. Only descriptors hold them, and the disk's file has no
// name, so nothing outlasts the sandbox and its supervisor, however those end. It needs Linux 5.19.
package overlay

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/jail/rootfs"
)

// IDs is how many users and groups a root has.
const IDs = 1 << 16

// A Spec describes a root. Layers are directories in the format of overlayfs, the bottom one first.
type Spec struct {
	// Image lies beneath the Entries, and Layers above them. Without an image, /usr/local is a layer too.
	Image, Layers []string
	// Entries that are large, or directories, are bound read-only.
	Entries []rootfs.Entry
	// Workspace is a directory that lies beneath /box.
	Workspace string

	// DiskBytes is the room in the private layer. Under root, it is a file in DiskDir.
	DiskBytes int64
	DiskDir   string

	// Under root, the root's ids start at Base on the host, and User owns /box. An ordinary user owns everything.
	Base, User int
	// Served is for a root that the host's root will read for the sandbox. The host's own files then belong
	// to nobody, so that only those which are open to all can be read.
	Served bool
}

// ErrWorkspace is in Build's error where the workspace is on a file system that cannot be a layer.
var ErrWorkspace = errors.New("the workspace cannot be a layer")

// A Root is built, and mounted nowhere.
type Root struct {
	// Bound lists the entries that are mounted, and not copied.
	Bound []string
	// Tree is the root with all its mounts, for move_mount(2).
	Tree *os.File
	// Users is a user namespace that has the root's ids. An ordinary user gets none.
	Users *os.File
	// Parts are the private layer. The first is for the root itself.
	Parts []Part
	// Box is /box, as the sandbox sees it.
	Box *os.File
	// OnDisk is false where the private layer had to be in memory.
	OnDisk bool

	// host is a file on the file system that holds the disk.
	host    *os.File
	closing sync.Once
}

// A Part holds what was written beneath a Path of the root, such as "usr/local".
type Part struct {
	Path string
	Dir  *os.File
}

// Build builds a root.
func Build(spec Spec) (*Root, error) {
	if os.Geteuid() != 0 {
		return buildAsUser(spec)
	}
	b := &builder{Spec: spec, root: &Root{}, privileged: true}
	err := cgroup.OnSpareThread(func() error {
		if err := unix.Unshare(unix.CLONE_FS | unix.CLONE_NEWNS); err != nil {
			return fmt.Errorf("making a mount namespace: %w", err)
		}
		return b.build()
	})
	if err != nil {
		b.root.Close()
		return nil, err
	}
	return b.root, nil
}

// Check fails once the host's disk is full. The private layer takes room only as it fills, so writes that
// seemed to succeed may then have been lost.
func (r *Root) Check() error {
	const least = 16 << 20
	var system unix.Statfs_t
	if r.host != nil && control(r.host, func(fd int) error { return unix.Fstatfs(fd, &system) }) == nil && int64(system.Bavail)*system.Bsize < least {
		return errors.New("the host's disk is full, so the sandbox's writes may be lost")
	}
	return nil
}

// Free returns the room that is left in the private layer.
func (r *Root) Free() (int64, error) {
	var system unix.Statfs_t
	if len(r.Parts) == 0 {
		return 0, os.ErrClosed
	}
	err := control(r.Parts[0].Dir, func(fd int) error { return unix.Fstatfs(fd, &system) })
	return int64(system.Bavail) * system.Bsize, err
}

// Close lets go of the root, whose sandbox must have ended.
func (r *Root) Close() {
	r.closing.Do(func() {
		if r.OnDisk && len(r.Parts) > 0 {
			_ = control(r.Parts[0].Dir, abandon) // or unmounting would first write all that is pending
		}
		for _, f := range append(r.files(), r.Users, r.host) {
			f.Close()
		}
	})
}

// files are those that every root has.
func (r *Root) files() []*os.File {
	files := []*os.File{r.Tree, r.Box}
	for _, part := range r.Parts {
		files = append(files, part.Dir)
	}
	return files
}

// control is safe beside Close.
func control(f *os.File, do func(fd int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = do(int(fd)) }); closed != nil {
		return closed
	}
	return err
}
