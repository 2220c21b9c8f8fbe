// Package changes puts a workspace into a layer stream, and tells from a later stream what a sandbox changed.
package changes

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/nolink"
	"github.com/brig-sandbox/brig/internal/base/spool"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/store/layer"
)

// A Base is what /box started as. The zero Base is empty.
type Base struct {
	// Dir is the workspace on the host. Since is a time before the sandbox first read it: a path that
	// changed there later gets Conflict. The zero time turns that off.
	Dir   string
	Since time.Time
	// Layers open layer streams, the bottom one first. Each may be opened twice.
	//
	// With Dir too, they are the copy of Dir that the sandbox got, and Since is not needed. Give both
	// where the workspace was copied in: with Dir alone, a file that only the user has edited or deleted
	// meanwhile cannot be told from the sandbox's work, and is a Conflict.
	Layers []func() (io.ReadCloser, error)
}

// Options adjust Between.
type Options struct {
	// Spool, if set, holds the contents, in File.Spooled. Otherwise they are in File.Bytes.
	Spool *spool.Spool
	// MaxBytes, unless 0, bounds the contents together, holes included.
	MaxBytes int64
	// Skip, if set, leaves out a path, which is relative to /box, with all that is beneath it.
	Skip func(path string) bool
}

// Between returns the changes that a stream of what a sandbox wrote makes to /box, sorted by path. If the
// stream's box is opaque, it is all of /box.
func Between(ctx context.Context, base Base, written *layer.Reader, o Options) ([]brig.FileChange, error) {
	o.MaxBytes = cmp.Or(o.MaxBytes, math.MaxInt64)
	c := &comparison{ctx: ctx, o: o, room: o.MaxBytes, root: &node{}, scratch: scratch{room: min(o.MaxBytes, 1<<30)}, buf: make([]byte, 64<<10)}
	defer c.scratch.close()
	if err := c.run(base, written); err != nil {
		if _, ours := errors.AsType[*brig.Error](err); ours {
			return nil, err
		}
		return nil, fmt.Errorf("listing the changes: %w", err)
	}
	slices.SortFunc(c.changes, func(a, b brig.FileChange) int { return strings.Compare(a.File.Path, b.File.Path) })
	return c.changes, nil
}

// An origin is a Base, opened. Its paths are relative to /box.
type origin interface {
	// find returns the file or link at a path, or nil.
	find(name string) (*content, error)
	// digest fills in the sum of what find returned, where that can be had.
	digest(name string, c *content) error
	// beneath visits the files and links under a path, if it is a directory.
	beneath(name string, skip func(string) bool, visit func(name string) error) error
	read(names []string, take func(name string, r io.Reader) error) error
}

type comparison struct {
	ctx     context.Context
	o       Options
	base    origin
	host    *host
	root    *node
	scratch scratch
	room    int64
	buf     []byte
	changes []brig.FileChange
	// fromBase lists, by a path in the base, the changes that have its content.
	fromBase map[string][]int
}

func (c *comparison) run(base Base, written *layer.Reader) (err error) {
	if base.Dir != "" {
		tree, err := nolink.Open(base.Dir)
		if err != nil {
			return err
		}
		defer tree.Close()
		c.host = &host{c: c, tree: tree, since: base.Since}
		c.base = c.host
	}
	if base.Dir == "" || len(base.Layers) > 0 {
		if c.base, err = openStack(c, base.Layers); err != nil {
			return err
		}
	}
	left := false
	err = c.root.applyAll(c.ctx, written, func(e layer.Entry) (*content, error) {
		name, inside := strings.CutPrefix(e.Path, "box/")
		if left = left || !inside && c.root.children["box"] != nil; inside && !c.skips(name) {
			return c.take(name, e, written)
		}
		// A later name in /box may turn out to be a hard link to this.
		file := &content{size: e.Size}
		if inside || !left {
			c.scratch.keep(c, file, written)
		}
		return file, nil
	})
	if box := c.root.children["box"]; err == nil && box != nil {
		c.fromBase = map[string][]int{}
		err = c.compare(".", box, false)
	}
	if err != nil {
		return err
	}
	return c.fillFromBase()
}

func (c *comparison) skip(name string) bool { return c.o.Skip != nil && name != "." && c.o.Skip(name) }

func (c *comparison) skips(name string) bool {
	return c.o.Skip != nil && name != "." && (c.skips(path.Dir(name)) || c.skip(name))
}

// copy moves size bytes, and returns their sum.
func (c *comparison) copy(w io.Writer, r io.Reader, size int64) (string, error) {
	sum := sha256.New()
	w = io.MultiWriter(sum, w)
	for size > 0 {
		n, err := io.ReadFull(r, c.buf[:min(size, int64(len(c.buf)))])
		if err == nil {
			_, err = w.Write(c.buf[:n])
		}
		if err = cmp.Or(err, context.Cause(c.ctx)); err != nil {
			return "", err
		}
		size -= int64(n)
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

// take reads a written file. One that was only touched takes no room.
func (c *comparison) take(name string, e layer.Entry, r io.Reader) (*content, error) {
	file := &content{size: e.Size}
	old, err := c.base.find(name)
	if err == nil && old != nil && !old.link && old.size == e.Size {
		err = c.base.digest(name, old)
	}
	if err != nil {
		return nil, err
	}
	if old != nil && old.sum != "" && !old.link && old.size == e.Size {
		if r, file.sum, err = c.scratch.hold(c, r, e.Size); err != nil || file.sum == old.sum {
			file.basePath = name
			return file, err
		}
	}
	if err := c.spend(name, e.Size); err != nil {
		return nil, err
	}
	file.paid = true
	return file, c.store(file, r)
}

func (c *comparison) spend(name string, size int64) error {
	if size > c.room {
		return fault.Hint(fault.New(brig.ErrTooLarge, "the changed files are larger than %s, at %.200q with %s", units.Size(c.o.MaxBytes), name, units.Size(size)),
			"delete large files from /box first, or write them in /tmp")
	}
	c.room -= size
	return nil
}

func (c *comparison) store(file *content, r io.Reader) (err error) {
	file.stored = &brig.File{}
	if c.o.Spool == nil {
		var data bytes.Buffer
		data.Grow(int(min(file.size, 1<<20)))
		file.sum, err = c.copy(&data, r, file.size)
		file.stored.Bytes = data.Bytes()
		return err
	}
	data := c.o.Spool.NewBuffer()
	if file.sum, err = c.copy(data, r, file.size); err == nil {
		file.stored.Spooled, err = data.Blob(data.All())
	}
	return err
}

// compare adds the changes at and beneath a written node. covered says that an ancestor has dealt with
// what the stream leaves out.
func (c *comparison) compare(name string, n *node, covered bool) error {
	if err := context.Cause(c.ctx); err != nil || c.skip(name) {
		return err
	}
	if n.hides && !covered {
		err := c.base.beneath(name, c.skip, func(gone string) error {
			if c.root.find("box/"+gone) != nil {
				return context.Cause(c.ctx)
			}
			return c.change(gone, nil, false)
		})
		if err != nil {
			return err
		}
	}
	if name != "." {
		if err := c.change(name, n.content, true); err != nil {
			return err
		}
	}
	for _, child := range n.names() {
		if err := c.compare(path.Join(name, child), n.children[child], covered || n.hides); err != nil {
			return err
		}
	}
	return nil
}

// change compares one path with the base. named says that the stream has the path, and not just its directory.
func (c *comparison) change(name string, now *content, named bool) error {
	old, err := c.base.find(name)
	if err != nil || old == nil && now == nil {
		return err
	}
	if now != nil && now.sum == "" {
		return fault.Hint(fault.New(brig.ErrTooLarge, "%.200q is a hard link to a file that is not among the changes, and too much came before it", name),
			"replace the link with a copy")
	}
	change := brig.FileChange{Kind: brig.Added, File: brig.File{Path: name}}
	if old != nil {
		if now != nil && now.basePath == name {
			old.sum = now.sum
		} else if err := c.base.digest(name, old); err != nil {
			return err
		}
		if change.Kind, change.Before = brig.Modified, old.sum; now == nil {
			change.Kind, change.Link = brig.Deleted, old.link
		} else if now.same(old) {
			return nil
		}
	}
	if c.host != nil {
		var drop bool
		if change.Conflict, drop, err = c.host.meanwhile(name, old, now, named); err != nil || drop {
			return err
		}
	}
	if now != nil {
		if err := c.fill(&change, now); err != nil {
			return err
		}
	}
	c.changes = append(c.changes, change)
	return nil
}

func (c *comparison) fill(change *brig.FileChange, now *content) (err error) {
	if !now.paid {
		err = c.spend(change.File.Path, now.size)
	}
	now.paid = false // each further name counts again
	switch {
	case err != nil || now.stored != nil:
	case now.basePath != "":
		c.fromBase[now.basePath] = append(c.fromBase[now.basePath], len(c.changes))
	case now.link:
		err = c.store(now, strings.NewReader(now.target))
	default:
		err = c.store(now, c.scratch.open(now))
	}
	if now.stored != nil {
		change.File.Bytes, change.File.Spooled = now.stored.Bytes, now.stored.Spooled
	}
	change.Link, change.File.Executable = now.link, now.executable
	return err
}

// fillFromBase fetches the contents that were let go as unchanged, and then had a new name or mode.
func (c *comparison) fillFromBase() error {
	var names []string
	for name := range c.fromBase {
		names = append(names, name)
	}
	return c.base.read(names, func(name string, r io.Reader) error {
		users := c.fromBase[name]
		file := c.root.find("box/" + c.changes[users[0]].File.Path).content
		want := file.sum
		if err := c.store(file, r); err != nil {
			return err
		}
		if file.sum != want {
			return fmt.Errorf("%q changed while it was being read: try again", name)
		}
		for _, i := range users {
			c.changes[i].File.Bytes, c.changes[i].File.Spooled = file.stored.Bytes, file.stored.Spooled
		}
		return nil
	})
}
