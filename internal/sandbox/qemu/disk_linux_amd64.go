package qemu

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	erofs "github.com/erofs/go-erofs"

	"github.com/brig-sandbox/brig/internal/jail/rootfs"
)

// A disk is the plan of a read-only root file system, drawn from several places on the host. It is an
// fs.FS, so that the image's writer reads each file once, straight from where it lies.
type disk struct {
	root  *node
	bytes int64
	// read is told of each piece of a file as it is written out, and may end the writing.
	read func(n int) error
}

// A node is a directory, a link, or a file whose content is data or lies at source.
type node struct {
	name     string
	mode     fs.FileMode
	size     int64
	modified time.Time
	children map[string]*node
	link     string
	source   string
	data     []byte
}

func newDisk() *disk { return &disk{root: newDir(".")} }

func newDir(name string) *node {
	return &node{name: name, mode: fs.ModeDir | 0o755, children: map[string]*node{}}
}

// put places a node at a clean, absolute path, in place of what was there, and makes its parents.
func (d *disk) put(name string, n *node) error {
	parts := strings.Split(name[1:], "/")
	at := d.root
	for _, part := range parts[:len(parts)-1] {
		if at.children[part] == nil {
			at.children[part] = newDir(part)
		}
		if at = at.children[part]; !at.IsDir() {
			return fmt.Errorf("%s cannot be placed in the root, whose %q is not a directory", name, part)
		}
	}
	n.name = path.Base(name)
	at.children[n.name] = n
	return nil
}

// add places an entry of a root, less the host's paths to skip.
func (d *disk) add(e rootfs.Entry, skip []string) error {
	if e.Link != "" {
		return d.put(e.Path, &node{mode: fs.ModeSymlink | 0o777, link: e.Link, size: int64(len(e.Link))})
	}
	if e.Source == "" {
		return d.put(e.Path, &node{mode: 0o644, data: []byte(e.Text), size: int64(len(e.Text))})
	}
	info, err := os.Stat(e.Source)
	if err != nil || info.Mode()&0o004 == 0 {
		return err
	}
	n, err := scan(e.Source, info, skip)
	if err != nil {
		return err
	}
	return d.put(e.Path, n)
}

// scan leaves out special files, and whatever not everyone may read: the code is none of the host's users.
func scan(source string, info fs.FileInfo, skip []string) (n *node, err error) {
	n = &node{name: info.Name(), mode: info.Mode().Type() | info.Mode().Perm()&0o555 | 0o444, modified: info.ModTime()}
	if info.Mode().IsRegular() {
		n.source, n.size = source, info.Size()
		return n, nil
	}
	if !info.IsDir() {
		n.link, err = os.Readlink(source)
		n.size = int64(len(n.link))
		return n, err
	}
	n.mode, n.children = fs.ModeDir|0o755, map[string]*node{}
	entries, err := os.ReadDir(source)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		child := path.Join(source, e.Name())
		info, err := e.Info()
		if err != nil {
			return nil, err
		}
		if e.Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 || info.Mode()&0o004 == 0 || slices.Contains(skip, child) {
			continue
		}
		if n.children[e.Name()], err = scan(child, info, skip); err != nil {
			return nil, err
		}
	}
	return n, nil
}

func (n *node) total() int64 {
	sum := n.size
	for _, child := range n.children {
		sum += child.total()
	}
	return sum
}

// write saves the disk as an EROFS image, and tells progress of each tenth.
func (d *disk) write(ctx context.Context, name string, progress io.Writer) error {
	total, tenths := d.root.total()+1, int64(0)
	fmt.Fprintf(progress, "writing the root disk, %s\n", humanize.IBytes(uint64(total)))
	d.read = func(n int) error {
		if d.bytes += int64(n); d.bytes*10/total > tenths {
			tenths = d.bytes * 10 / total
			fmt.Fprintf(progress, "  %d%%\n", tenths*10)
		}
		return context.Cause(ctx)
	}
	f, err := os.Create(name)
	if err != nil {
		return err
	}
	w := erofs.Create(f)
	return errors.Join(w.CopyFrom(d), w.Close(), f.Sync(), f.Close())
}

func (d *disk) find(name string) (*node, error) {
	n := d.root
	for part := range strings.SplitSeq(name, "/") {
		if part != "." {
			if n = n.children[part]; n == nil {
				return nil, fs.ErrNotExist
			}
		}
	}
	return n, nil
}

func (d *disk) Open(name string) (fs.File, error) {
	n, err := d.find(name)
	return &openNode{disk: d, node: n}, err
}

func (d *disk) ReadLink(name string) (string, error) {
	n, err := d.find(name)
	if err != nil {
		return "", err
	}
	return n.link, nil
}

func (d *disk) ReadDir(name string) (entries []fs.DirEntry, err error) {
	n, err := d.find(name)
	if err != nil {
		return nil, err
	}
	for _, child := range slices.Sorted(maps.Keys(n.children)) {
		entries = append(entries, fs.FileInfoToDirEntry(n.children[child]))
	}
	return entries, nil
}

func (n *node) Name() string       { return n.name }
func (n *node) Size() int64        { return n.size }
func (n *node) Mode() fs.FileMode  { return n.mode }
func (n *node) ModTime() time.Time { return n.modified }
func (n *node) IsDir() bool        { return n.mode.IsDir() }
func (n *node) Sys() any           { return &erofs.Stat{Mtime: uint64(max(0, n.modified.Unix())), Nlink: 1} }

// An openNode holds a descriptor only while it is being read: the writer opens every file before it reads any.
type openNode struct {
	disk    *disk
	node    *node
	content io.ReadCloser
	done    int64
}

func (f *openNode) Stat() (fs.FileInfo, error) { return f.node, nil }

func (f *openNode) Read(p []byte) (int, error) {
	if f.done >= f.node.size {
		return 0, io.EOF
	}
	if f.content == nil && f.node.source == "" {
		f.content = io.NopCloser(bytes.NewReader(f.node.data))
	} else if f.content == nil {
		file, err := os.Open(f.node.source)
		if err != nil {
			return 0, err
		}
		f.content = file
	}
	n, err := f.content.Read(p[:min(int64(len(p)), f.node.size-f.done)])
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%s changed while it was being copied", f.node.source)
	}
	if f.done += int64(n); f.done == f.node.size {
		err = f.Close()
	}
	return n, errors.Join(err, f.disk.read(n))
}

func (f *openNode) Close() error {
	content := f.content
	if f.content = nil; content == nil {
		return nil
	}
	return content.Close()
}
