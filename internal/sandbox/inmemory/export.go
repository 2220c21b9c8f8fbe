package inmemory

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/store/layer"
)

// Export holds the disk meanwhile.
func (b *Box) Export(ctx context.Context, w *layer.Writer, which provider.Export) error {
	b.disk.mu.Lock()
	defer b.disk.mu.Unlock()
	if err := export(ctx, w, "box", b.disk.root.children["box"]); err != nil || which != provider.Written {
		return err
	}
	return export(ctx, w, "tmp", b.disk.root.children["tmp"])
}

func export(ctx context.Context, w *layer.Writer, name string, n *node) error {
	e := layer.Entry{Path: name, Type: layer.File, Mode: n.mode, UID: provider.UID, GID: provider.UID, Modified: n.modified, Size: int64(len(n.data))}
	if n.children != nil {
		e.Type, e.Opaque = layer.Dir, !strings.Contains(name, "/")
	}
	err := cmp.Or(context.Cause(ctx), w.Add(e, bytes.NewReader(n.data)))
	for _, child := range n.names() {
		if err == nil {
			err = export(ctx, w, name+"/"+child, n.children[child])
		}
	}
	return err
}

// Import makes a hard link a copy. It refuses a link or a FIFO, which this disk cannot hold.
func (b *Box) Import(ctx context.Context, r *layer.Reader) error {
	for {
		e, err := r.Next()
		if err == io.EOF { //nolint:errorlint // an error that only wraps io.EOF is a cut stream
			return nil
		}
		if strings.HasPrefix(e.Path, "box/") || strings.HasPrefix(e.Path, "tmp/") {
			err = b.importEntry(ctx, e, r)
		}
		if err != nil {
			return err
		}
	}
}

func (b *Box) importEntry(ctx context.Context, e layer.Entry, content io.Reader) (err error) {
	name := "/" + e.Path
	switch e.Type {
	case layer.Dir:
		err = b.MakeDir(ctx, name)
	case layer.HardLink:
		if content, err = b.ReadFile(ctx, "/"+e.Target); err != nil {
			return err
		}
		fallthrough
	case layer.File:
		err = b.WriteFile(ctx, name, content, e.Mode)
	default:
		return fault.Refuse(brig.ErrUnsupported, "%q is a link or a FIFO, and this provider has only files and directories", name)
	}
	if err != nil {
		return err
	}
	return b.onDisk(name, func(d *disk) error {
		at, err := d.existing(name)
		if err == nil {
			at.node.mode, at.node.modified = e.Mode.Perm(), e.Modified
		}
		return err
	})
}

// CheckDisk has no disk to check.
func (*Box) CheckDisk() error { return nil }
