// Package nolink reads a host directory through no symbolic link. An os.Root follows those that stay
// inside it, and one of them may lead to .git.
//
// Names are relative, with forward slashes, and need not be UTF-8.
package nolink

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

var errSwapped = errors.New("it was replaced while it was being read")

// A Tree is an open directory. It keeps the way to the last name open, so names in order are cheap.
// Use it from one goroutine.
type Tree struct {
	dirs  []*os.Root
	names []string // of dirs[1:]
}

// Open opens dir, which may itself be named through links.
func Open(dir string) (*Tree, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return &Tree{dirs: []*os.Root{root}}, nil
}

// Close closes the tree.
func (t *Tree) Close() {
	t.Forget()
	t.dirs[0].Close()
}

// Root is the top directory. Its methods do follow links.
func (t *Tree) Root() *os.Root { return t.dirs[0] }

// Forget closes the directories beneath the top. Call it before moving or removing one.
func (t *Tree) Forget() { t.keep(0) }

func (t *Tree) keep(depth int) {
	for _, d := range t.dirs[depth+1:] {
		d.Close()
	}
	t.dirs, t.names = t.dirs[:depth+1], t.names[:depth]
}

// Dir returns a directory, which is good until the next call. What lies behind a link or a file does not exist.
func (t *Tree) Dir(name string) (*os.Root, error) {
	if name == "." {
		return t.dirs[0], nil
	}
	parts := strings.Split(name, "/")
	for i, part := range parts {
		if i < len(t.names) && t.names[i] == part {
			continue
		}
		t.keep(i)
		seen, err := t.dirs[i].Lstat(part)
		if err == nil && seen.Mode().Type() != fs.ModeDir {
			err = fs.ErrNotExist
		}
		if err != nil {
			return nil, named(name, err)
		}
		next, err := t.dirs[i].OpenRoot(part)
		if err != nil {
			return nil, named(name, err)
		}
		if opened, err := next.Stat("."); err != nil || !os.SameFile(seen, opened) {
			next.Close()
			return nil, named(name, errSwapped)
		}
		t.dirs, t.names = append(t.dirs, next), append(t.names, part)
	}
	return t.dirs[len(parts)], nil
}

func named(name string, err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	return fmt.Errorf("%q: %w", name, err)
}

// Lstat describes a path. It returns nil and no error if nothing is there.
func (t *Tree) Lstat(name string) (info fs.FileInfo, err error) {
	dir, err := t.Dir(path.Dir(name))
	if err == nil {
		if info, err = dir.Lstat(path.Base(name)); err != nil {
			err = named(name, err)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return info, err
}

// IsLink reports whether info describes a symbolic link.
func IsLink(info fs.FileInfo) bool { return info.Mode()&fs.ModeSymlink != 0 }

// HasContent reports whether info describes a regular file or a link.
func HasContent(info fs.FileInfo) bool { return info.Mode().IsRegular() || IsLink(info) }

// Target returns what a link says.
func (t *Tree) Target(name string) (string, error) {
	dir, err := t.Dir(path.Dir(name))
	if err != nil {
		return "", err
	}
	target, err := dir.Readlink(path.Base(name))
	if err != nil {
		return "", named(name, err)
	}
	return filepath.ToSlash(target), nil
}

// Content reads the file that Lstat described as seen, or for a link its target.
func (t *Tree) Content(name string, seen fs.FileInfo) (io.ReadCloser, error) {
	if IsLink(seen) {
		target, err := t.Target(name)
		return io.NopCloser(strings.NewReader(target)), err
	}
	dir, err := t.Dir(path.Dir(name))
	if err != nil {
		return nil, err
	}
	f, err := dir.OpenFile(path.Base(name), os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may have become a FIFO
	if err != nil {
		return nil, named(name, err)
	}
	if opened, err := f.Stat(); err != nil || !opened.Mode().IsRegular() || !os.SameFile(seen, opened) {
		f.Close()
		return nil, named(name, errSwapped)
	}
	return f, nil
}

// Walk visits all that is beneath a directory, in order and parents first. visit may return fs.SkipDir.
func (t *Tree) Walk(name string, visit func(name string, info fs.FileInfo) error) error {
	dir, err := t.Dir(name)
	if err != nil {
		return err
	}
	f, err := dir.Open(".")
	if err != nil {
		return named(name, err)
	}
	children, err := f.Readdirnames(-1)
	f.Close()
	if err != nil {
		return named(name, err)
	}
	slices.Sort(children)
	for _, child := range children {
		child = path.Join(name, child)
		info, err := t.Lstat(child)
		if info != nil {
			if err = visit(child, info); err == nil && info.Mode().Type() == fs.ModeDir {
				err = t.Walk(child, visit)
			}
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}
