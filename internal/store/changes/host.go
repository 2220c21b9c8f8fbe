package changes

import (
	"cmp"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"

	"github.com/brig-sandbox/brig/internal/base/nolink"
)

// A host is a base that its user may have gone on changing.
type host struct {
	c     *comparison
	tree  *nolink.Tree
	since time.Time
}

func (h *host) find(name string) (*content, error) {
	info, err := h.tree.Lstat(name)
	if info == nil || !nolink.HasContent(info) {
		return nil, err
	}
	if nolink.IsLink(info) {
		target, err := h.tree.Target(name)
		return &content{link: true, size: int64(len(target))}, err
	}
	return &content{executable: info.Mode()&0o100 != 0, size: info.Size()}, nil
}

func (h *host) digest(name string, file *content) error {
	return h.read([]string{name}, func(_ string, r io.Reader) (err error) {
		file.sum, err = h.c.copy(io.Discard, r, file.size)
		return err
	})
}

func (h *host) read(names []string, take func(string, io.Reader) error) error {
	slices.Sort(names)
	for _, name := range names {
		info, err := h.tree.Lstat(name)
		if info == nil {
			return cmp.Or[error](err, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist})
		}
		r, err := h.tree.Content(name, info)
		if err != nil {
			return err
		}
		err = take(name, r)
		if r.Close(); err != nil {
			return err
		}
	}
	return nil
}

func (h *host) beneath(name string, skip func(string) bool, visit func(string) error) error {
	if info, err := h.tree.Lstat(name); info == nil || info.Mode().Type() != fs.ModeDir {
		return err
	}
	return h.tree.Walk(name, func(name string, info fs.FileInfo) error {
		switch {
		case skip(name):
			return fs.SkipDir
		case nolink.HasContent(info):
			return visit(name)
		}
		return nil
	})
}

// meanwhile tells whether the user's own work conflicts with a change, or whether it is all of the change.
func (h *host) meanwhile(name string, old, now *content, named bool) (conflict, drop bool, err error) {
	if h.c.base != origin(h) {
		return h.differs(name, old, now)
	}
	if h.since.IsZero() {
		return false, false, nil
	}
	info, err := h.tree.Lstat(name)
	switch {
	case err != nil:
		return false, false, err
	case info == nil:
		// In a copy, an old file that the host lacks was moved there by the code, or deleted by the user.
		return h.c.root.children["box"].hides && now != nil && now.modified.Before(h.since) && h.isLate(path.Dir(name)), false, nil
	case old == nil:
		return false, false, nil
	case changed(info).After(h.since):
		return true, !named && !h.bornEarly(name, info), nil
	}
	// The files in a directory that was moved here keep their times.
	for dir := path.Dir(name); !named && dir != "."; dir = path.Dir(dir) {
		if h.c.root.find("box/"+dir) == nil && h.isLate(dir) && h.isLate(path.Dir(dir)) {
			return true, false, nil
		}
	}
	return false, false, nil
}

// differs compares the host with the copy that the sandbox got.
func (h *host) differs(name string, old, now *content) (conflict, drop bool, err error) {
	there, err := h.find(name)
	if there != nil && err == nil {
		err = h.digest(name, there)
	}
	is := func(c *content) bool { return there == c || there != nil && c != nil && there.same(c) }
	return !is(old), is(now), err
}

// isLate reports whether a directory, or else the nearest above it, has changed since the start.
func (h *host) isLate(dir string) bool {
	info, _ := h.tree.Lstat(dir)
	if info == nil {
		return dir == "." || h.isLate(path.Dir(dir))
	}
	return changed(info).After(h.since)
}

func (h *host) bornEarly(name string, info fs.FileInfo) bool {
	r, err := h.tree.Content(name, info)
	if err != nil {
		return false
	}
	defer r.Close()
	f, isFile := r.(*os.File)
	if !isFile {
		return false
	}
	at := born(f, info)
	return !at.IsZero() && at.Before(h.since)
}
