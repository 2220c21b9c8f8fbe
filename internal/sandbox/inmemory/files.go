package inmemory

import (
	"encoding/json"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/hostcall"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// entryBytes is charged for each file and directory, so that the disk limit bounds their number too.
const entryBytes = 512

const (
	errNoEntry  = hostcall.Errno("ENOENT")
	errExists   = hostcall.Errno("EEXIST")
	errIsDir    = hostcall.Errno("EISDIR")
	errNotDir   = hostcall.Errno("ENOTDIR")
	errNotEmpty = hostcall.Errno("ENOTEMPTY")
	errNoSpace  = hostcall.Errno("ENOSPC")
	errReadOnly = hostcall.Errno("EROFS")
	errInvalid  = hostcall.Errno("EINVAL")
	errTooLong  = hostcall.Errno("ENAMETOOLONG")
)

// A disk is a tree of files in memory: /box and /tmp, in a root that cannot be changed. It has no links.
type disk struct {
	mu        sync.Mutex
	root      *node
	free      int64
	fileBytes int64
}

type node struct {
	children map[string]*node // nil for a file
	sorted   []string         // the children's names, or nil when they have changed
	data     []byte
	mode     fs.FileMode
	modified time.Time
}

func newDir() *node { return &node{children: map[string]*node{}, mode: 0o755, modified: time.Now()} }

func newDisk(limits brig.Limits) *disk {
	d := &disk{root: newDir(), free: limits.DiskBytes, fileBytes: limits.FileBytes}
	d.root.children["box"], d.root.children["tmp"] = newDir(), newDir()
	return d
}

func (n *node) info(name string) brig.FileInfo {
	info := brig.FileInfo{Name: name, Type: brig.RegularFile, Size: int64(len(n.data)), Mode: uint32(n.mode), Modified: n.modified}
	if n.children != nil {
		info.Type = brig.Directory
	}
	return info
}

func (n *node) names() []string {
	if n.sorted == nil {
		n.sorted = slices.Sorted(maps.Keys(n.children))
	}
	return n.sorted
}

func (n *node) size() int64 {
	size := entryBytes + int64(len(n.data))
	for _, child := range n.children {
		size += child.size()
	}
	return size
}

func absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(provider.WorkDir, name)
}

// A place is where a path leads: node is nil if nothing is there yet.
type place struct {
	dir  *node
	name string
	node *node
}

// find follows a path, and with create makes the directories on the way.
func (d *disk) find(name string, create bool) (at place, err error) {
	if len(name) > 4096 {
		return at, errTooLong
	}
	at = place{dir: d.root, name: "/", node: d.root}
	for part := range strings.FieldsFuncSeq(absolute(name), func(r rune) bool { return r == '/' }) {
		if at.node == nil && create {
			at.node = newDir()
			if err := d.put(at, at.node); err != nil {
				return at, err
			}
		}
		switch {
		case at.node == nil:
			return at, errNoEntry
		case at.node.children == nil:
			return at, errNotDir
		case len(part) > 255:
			return at, errTooLong
		}
		at = place{at.node, part, at.node.children[part]}
	}
	return at, nil
}

func (d *disk) existing(name string) (place, error) {
	at, err := d.find(name, false)
	if err == nil && at.node == nil {
		err = errNoEntry
	}
	return at, err
}

// put adds a new, empty node.
func (d *disk) put(at place, n *node) error {
	if at.dir == d.root {
		return errReadOnly
	}
	if d.free < entryBytes {
		return errNoSpace
	}
	d.free -= entryBytes
	at.set(n)
	return nil
}

func (at place) set(n *node) {
	if at.dir.sorted, at.dir.modified = nil, time.Now(); n == nil {
		delete(at.dir.children, at.name)
	} else {
		at.dir.children[strings.Clone(at.name)] = n
	}
}

func (d *disk) resize(n *node, size int64) error {
	grown := size - int64(len(n.data))
	switch {
	case n.children != nil:
		return errIsDir
	case size < 0:
		return errInvalid
	case grown > d.free || d.fileBytes > 0 && size > d.fileBytes:
		return errNoSpace
	case grown < 0:
		n.data = slices.Clone(n.data[:size]) // so that the rest is really freed
	default:
		n.data = append(n.data, make([]byte, grown)...)
	}
	d.free, n.modified = d.free-grown, time.Now()
	return nil
}

func (d *disk) truncate(name string, size int64, makeDirs bool) (*node, error) {
	at, err := d.find(name, makeDirs)
	if err == nil && at.node == nil {
		at.node = &node{mode: 0o644}
		err = d.put(at, at.node)
	}
	if err != nil {
		return nil, err
	}
	return at.node, d.resize(at.node, size)
}

func (d *disk) makeDir(name string, all bool) error {
	at, err := d.find(name, all)
	switch {
	case err != nil:
		return err
	case at.node == nil:
		return d.put(at, newDir())
	case !all:
		return errExists
	case at.node.children == nil:
		return errNotDir
	}
	return nil
}

func (d *disk) remove(name string, all bool) error {
	at, err := d.existing(name)
	switch {
	case err != nil:
		return err
	case at.dir == d.root:
		return errReadOnly
	case len(at.node.children) > 0 && !all:
		return errNotEmpty
	}
	d.free += at.node.size()
	at.set(nil)
	return nil
}

func (d *disk) rename(oldName, newName string, makeDirs bool) error {
	from, err := d.existing(oldName)
	if err != nil {
		return err
	}
	to, err := d.find(newName, makeDirs)
	switch {
	case err != nil || to.node == from.node:
		return err
	case from.dir == d.root || to.dir == d.root:
		return errReadOnly
	case strings.HasPrefix(absolute(newName), absolute(oldName)+"/"):
		return errInvalid
	case to.node == nil:
	case to.node.children != nil && from.node.children == nil:
		return errIsDir
	case to.node.children == nil && from.node.children != nil:
		return errNotDir
	default:
		if err := d.remove(newName, false); err != nil {
			return err
		}
	}
	from.set(nil)
	to.set(from.node)
	return nil
}

// do answers a program's call on files.
func (d *disk) do(c hostcall.Call) (reply hostcall.Reply, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch c.Op {
	case hostcall.Truncate:
		_, err = d.truncate(c.Name, c.Size, false)
		return reply, err
	case hostcall.MakeDir:
		return reply, d.makeDir(c.Name, false)
	case hostcall.Remove:
		return reply, d.remove(c.Name, false)
	case hostcall.Rename:
		return reply, d.rename(c.Name, string(c.Data), false)
	}
	at, err := d.existing(c.Name)
	switch n := at.node; {
	case err != nil:
	case c.Op == hostcall.Stat:
		reply.Data, err = json.Marshal(n.info(at.name))
	case c.Op == hostcall.List && n.children == nil:
		err = errNotDir
	case c.Op == hostcall.List:
		return hostcall.Page(n.names(), c.At, func(name string) brig.FileInfo { return n.children[name].info(name) })
	case n.children != nil:
		err = errIsDir
	case c.Op == hostcall.ReadAt && c.At >= 0 && c.Size >= 0:
		rest := n.data[min(c.At, int64(len(n.data))):]
		reply.Data = slices.Clone(rest[:min(c.Size, int64(len(rest)), hostcall.MaxData)])
	case c.Op == hostcall.WriteAt && c.At >= -1 && c.At < 1<<60:
		if c.At == -1 {
			c.At = int64(len(n.data))
		}
		reply.N = c.At + int64(len(c.Data))
		if err = d.resize(n, max(reply.N, int64(len(n.data)))); err == nil {
			copy(n.data[c.At:], c.Data)
		}
	default:
		err = errInvalid
	}
	return reply, err
}
