package image

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"github.com/brig-sandbox/brig/internal/jail/rootfs"
	"github.com/brig-sandbox/brig/internal/store/layer"
)

// flatten makes the tree that read-only sandboxes see, unless it is there. It has directories, regular
// files and links alone, all readable by all: no FIFOs and no set-id bits.
func (w *Work) flatten(ctx context.Context, img *Image) error {
	if len(img.Chain) == 0 {
		return errors.New("it is empty")
	}
	dir := filepath.Join(w.store, rootsDir, img.top().id())
	if w.hold(dir) == nil {
		return nil
	}
	c := &cloner{ctx: ctx, view: img.View(), to: w.scratch(), readable: true}
	if err := errors.Join(mkdir(c.to), c.children(".")); err != nil {
		return err
	}
	if err := checkRoot(c.to); err != nil {
		return err
	}
	for _, name := range mountPoints {
		if err := mkdir(filepath.Join(c.to, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if err := errors.Join(addHosts(c.view, c.to), flush(c.to)); err != nil {
		return err
	}
	return w.locked(func() error {
		if err := os.Rename(c.to, dir); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		return w.hold(dir)
	})
}

// addHosts lets localhost resolve. Most images have no /etc/hosts or an empty one, and leave it to the runtime.
func addHosts(view *View, root string) error {
	etc, _ := view.Lstat("etc")
	if hosts, err := view.Lstat("etc/hosts"); etc.Type != layer.Dir || err == nil && (hosts.Type != layer.File || hosts.Size > 0) {
		return nil
	}
	file := filepath.Join(root, "etc/hosts")
	if err := os.RemoveAll(file); err != nil { // it is a hard link to a layer's
		return err
	}
	return errors.Join(os.WriteFile(file, []byte(rootfs.Hosts), 0o644), os.Chmod(file, 0o644))
}

// merge makes one layer of all that a view shows.
func (w *Work) merge(ctx context.Context, view *View, dir string) error {
	return (&cloner{ctx: ctx, view: view, to: dir, owners: w.can.owners}).children(".")
}

// A cloner makes a tree of hard links to what a view shows.
type cloner struct {
	ctx              context.Context
	view             *View
	to               string
	readable, owners bool
	// copies has the path of each file that was copied, for its other names.
	copies map[uint64]string
}

func (c *cloner) children(dir string) error {
	entries, err := c.view.ReadDir(dir)
	for i := 0; err == nil && i < len(entries); i++ {
		if err = context.Cause(c.ctx); err == nil {
			err = c.clone(path.Join(dir, entries[i].Name()))
		}
	}
	return err
}

func (c *cloner) clone(name string) error {
	from, info, err := c.view.find(name)
	if err != nil {
		return err
	}
	to, mode := filepath.Join(c.to, name), info.Mode()
	switch {
	case info.IsDir():
		if c.readable {
			mode = 0o755
		}
		if err := errors.Join(os.Mkdir(to, 0o700), c.children(name)); err != nil {
			return err
		}
		return c.setAttributes(to, info, mode)
	case mode.Type() == fs.ModeSymlink && c.readable:
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	case !c.readable:
	case !mode.IsRegular():
		return nil
	default:
		if mode = mode.Perm() | 0o444; mode&0o111 != 0 {
			mode |= 0o111
		}
		if mode != info.Mode() {
			return c.copy(from, to, info, mode&0o755|0o200)
		}
	}
	if err = os.Link(from, to); errors.Is(err, syscall.EMLINK) && mode.IsRegular() {
		return c.copy(from, to, info, mode)
	}
	return err
}

func (c *cloner) setAttributes(file string, info fs.FileInfo, mode fs.FileMode) (err error) {
	if c.owners {
		uid, gid := ownerOf(info)
		err = os.Lchown(file, uid, gid)
	}
	// Python's byte code is valid only beside a source with the time that it recorded.
	return errors.Join(err, os.Chmod(file, mode), os.Chtimes(file, info.ModTime(), info.ModTime()))
}

func (c *cloner) copy(from, to string, info fs.FileInfo, mode fs.FileMode) error {
	if first := c.copies[inodeOf(info)]; first != "" && os.Link(first, to) == nil {
		return nil
	}
	if c.copies == nil {
		c.copies = map[uint64]string{}
	}
	c.copies[inodeOf(info)] = to
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(copyContent(out, in, info.Size()), out.Close(), c.setAttributes(to, info, mode))
}

// copyContent sends a large file through a layer stream, which keeps its holes.
func copyContent(to, from *os.File, size int64) error {
	if size <= 64<<10 {
		_, err := io.Copy(to, from)
		return err
	}
	return piped(func(stream io.Writer) error {
		w := layer.NewWriter(stream)
		if err := w.Add(layer.Entry{Path: "file", Type: layer.File, Size: size}, from); err != nil {
			return err
		}
		return w.Close()
	}, func(stream io.Reader) error {
		r := layer.NewReader(stream)
		if _, err := r.Next(); err != nil {
			return err
		}
		return r.WriteFile(to)
	})
}
