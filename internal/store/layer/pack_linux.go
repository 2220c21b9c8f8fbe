package layer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxNames is about how many names a walk holds. A wider directory is read several times.
	maxNames = 1 << 18
	// maxLinkBytes bounds the memory for files whose other names have not been met yet.
	maxLinkBytes = 256 << 20
	linkBytes    = 96
)

// Pack adds a tree in the order of its names, each directory before its content. Hostile code may have
// written the tree and may still be changing it: no link is followed, mount points are left out, and so
// is what vanishes or changes its type meanwhile. Where the caller's own file or directory has a mode
// that keeps the caller out, the mode is widened for a moment.
func (w *Writer) Pack(ctx context.Context, dir *os.File, o PackOptions) error {
	defer runtime.KeepAlive(dir)
	p := &packer{ctx: ctx, w: w, o: o, links: map[inode]*linked{}, buf: make([]byte, 32<<10), path: []byte(o.Prefix)}
	p.need = 0o500
	if err := p.start(int(dir.Fd())); err != nil {
		return &fs.PathError{Op: "pack", Path: dir.Name(), Err: err}
	}
	p.open = opener(p.fd(), &p.top().stat)
	err := p.directory()
	if closed := p.close(); err == nil {
		err = closed
	}
	if err != nil {
		return fmt.Errorf("packing %.200q: %w", p.path, err)
	}
	return nil
}

type packer struct {
	cursor
	ctx context.Context
	w   *Writer
	o   PackOptions
	buf []byte
	// path is that of the current entry, and after a failure that of the one that failed.
	path      []byte
	names     int
	links     map[inode]*linked
	linkBytes int
}

type inode struct{ dev, ino uint64 }

type linked struct {
	path    string
	left    uint64
	changed unix.Timespec
}

// opener returns a way to open a name that gives EXDEV for a mount point.
func opener(root int, rootStat *unix.Stat_t) func(int, string, int) (int, error) {
	strict := func(dir int, name string, flags int) (int, error) {
		return retry(func() (int, error) {
			return unix.Openat2(dir, name, &unix.OpenHow{Flags: uint64(flags), Resolve: unix.RESOLVE_NO_XDEV})
		})
	}
	if fd, err := strict(root, ".", dirFlags); err == nil {
		unix.Close(fd)
		return strict
	}
	return openerByDevice(root, rootStat.Dev)
}

// openerByDevice is for kernels without openat2. It cannot tell a bind mount from the same file system.
func openerByDevice(root int, device uint64) func(int, string, int) (int, error) {
	isOverlay := func(fd int) bool {
		var stat unix.Statfs_t
		return unix.Fstatfs(fd, &stat) == nil && stat.Type == unix.OVERLAYFS_SUPER_MAGIC
	}
	// An overlay gives its files the devices of their layers.
	layered := isOverlay(root)
	return func(dir int, name string, flags int) (int, error) {
		fd, err := openAt(dir, name, flags)
		if err != nil {
			return -1, err
		}
		var stat unix.Stat_t
		if unix.Fstat(fd, &stat) == nil && (stat.Dev == device || layered && stat.Mode&unix.S_IFMT != unix.S_IFDIR && isOverlay(fd)) {
			return fd, nil
		}
		unix.Close(fd)
		return -1, unix.EXDEV
	}
}

func (p *packer) entry(kind Type, stat *unix.Stat_t) Entry {
	return Entry{Path: string(p.path), Type: kind, Mode: FileMode(stat.Mode), Modified: time.Unix(stat.Mtim.Unix()),
		UID: max(0, int(stat.Uid)-p.o.UIDBase), GID: max(0, int(stat.Gid)-p.o.UIDBase)}
}

// directory adds the directory that the cursor is in.
func (p *packer) directory() error {
	if len(p.path) > 0 {
		e := p.entry(Dir, &p.top().stat)
		e.Opaque = p.o.Overlay && isOpaque(p.fd()) || p.o.Opaque && len(p.path) == len(p.o.Prefix)
		var err error
		if e.Attrs, err = p.attrs(p.fd(), &p.top().stat); err == nil {
			err = p.w.add(p.ctx, e, source{})
		}
		if err != nil {
			return err
		}
	}
	own := len(p.path)
	for after, more := "", true; more; {
		names, cut, err := p.namesAfter(after, max(64, (maxNames-p.names)/2))
		if err != nil {
			return err
		}
		p.names += len(names)
		for _, after = range names {
			if own > 0 {
				p.path = append(p.path, '/')
			}
			p.path = append(p.path, after...)
			if err := p.child(after); err != nil {
				return err
			}
			p.path = p.path[:own]
		}
		p.names, more = p.names-len(names), cut
	}
	return nil
}

func isOpaque(dir int) bool {
	var value [2]byte
	n, err := unix.Fgetxattr(dir, opaqueAttr, value[:])
	return err == nil && n == 1 && value[0] == 'y'
}

// namesAfter returns the first names that sort after one, and whether others were cut off.
func (p *packer) namesAfter(after string, limit int) (first []string, cut bool, err error) {
	var last string
	trim := func() {
		slices.Sort(first)
		if first = slices.Compact(first); len(first) > limit {
			first, last, cut = slices.Clone(first[:limit]), first[limit-1], true
		}
	}
	err = eachName(p.fd(), p.buf, func(names []string) bool {
		for _, name := range names {
			if name > after && (!cut || name < last) {
				first = append(first, name)
			}
		}
		if len(first) > 2*limit {
			trim()
		}
		return p.ctx.Err() == nil
	})
	trim()
	return first, cut, errors.Join(err, context.Cause(p.ctx))
}

// unlessGone drops the errors that say that a name is a mount point, or no longer what it was.
func unlessGone(err error) error {
	for _, gone := range []error{unix.EXDEV, unix.ENOENT, unix.ENOTDIR, unix.ELOOP, unix.ENXIO} {
		if errors.Is(err, gone) {
			return nil
		}
	}
	return err
}

func (p *packer) child(name string) error {
	if err := context.Cause(p.ctx); err != nil || p.o.Skip != nil && p.o.Skip(string(p.path)) {
		return err
	}
	if len(p.path) > MaxPath {
		return ErrPathTooLong
	}
	var stat unix.Stat_t
	if err := unix.Fstatat(p.fd(), name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return unlessGone(err)
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		if err := p.down(name); err != nil {
			return unlessGone(err)
		}
		if err := p.directory(); err != nil {
			return err
		}
		return p.up(nil)
	case unix.S_IFREG:
		return p.file(name)
	case unix.S_IFLNK:
		n, err := unix.Readlinkat(p.fd(), name, p.buf)
		if errors.Is(err, unix.EINVAL) {
			return nil
		} else if err != nil {
			return unlessGone(err)
		}
		e := p.entry(Link, &stat)
		e.Target = string(p.buf[:n])
		return p.w.add(p.ctx, e, source{})
	case unix.S_IFIFO:
		return p.w.add(p.ctx, p.entry(FIFO, &stat), source{})
	case unix.S_IFCHR:
		if p.o.Overlay && stat.Rdev == 0 {
			return p.w.add(p.ctx, Entry{Path: string(p.path), Type: Whiteout}, source{})
		}
	}
	return nil
}

// isHidden reports whether something is not the sandbox's, and others may not read it.
func (p *packer) isHidden(stat *unix.Stat_t) bool {
	return int(stat.Uid) < p.o.UIDBase && stat.Mode&0o004 == 0
}

func (p *packer) file(name string) error {
	var stat unix.Stat_t
	fd, lent, err := p.openOwn(name, 0o400, &stat)
	if err != nil {
		return unlessGone(err)
	}
	defer unix.Close(fd)
	attrs, err := p.attrs(fd, &stat)
	if lent {
		err = errors.Join(err, unix.Fchmod(fd, stat.Mode&0o7777))
	}
	if err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || p.isHidden(&stat) {
		return err
	}
	e := p.entry(File, &stat)
	if e.Target, err = p.earlierName(e.Path, &stat); err != nil {
		return err
	}
	if e.Target != "" {
		e.Type = HardLink
		return p.w.add(p.ctx, e, source{})
	}
	e.Size, e.Attrs = stat.Size, attrs
	return p.w.add(p.ctx, e, source{Reader: descriptor(fd), mayShrink: true,
		skipHole: func(at int64) (int64, error) { return descriptor(fd).seekData(at, e.Size) }})
}

// earlierName returns the path under which a file was already added, if it was.
func (p *packer) earlierName(path string, stat *unix.Stat_t) (string, error) {
	if stat.Nlink < 2 {
		return "", nil
	}
	id := inode{stat.Dev, stat.Ino}
	// Another time means new content, or a new file with an old one's number.
	if l := p.links[id]; l != nil && l.changed == stat.Mtim {
		if l.left--; l.left == 0 {
			delete(p.links, id)
			p.linkBytes -= len(l.path) + linkBytes
		}
		return l.path, nil
	}
	if p.linkBytes += len(path) + linkBytes; p.linkBytes > maxLinkBytes {
		return "", errors.New("too many files have hard links")
	}
	p.links[id] = &linked{path, uint64(stat.Nlink) - 1, stat.Mtim} //nolint:unconvert // it is narrower on arm64
	return "", nil
}
