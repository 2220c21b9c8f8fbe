package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/store/layer"
)

// A Layer is a writable box's files, as the host sees them.
type Layer interface {
	Export(ctx context.Context, w *layer.Writer, which provider.Export) error
	Check() error
	Free() (int64, error)
}

// CheckDisk has nothing to check where the files are in memory.
func (b *Box) CheckDisk() error {
	if b.options.Layer == nil {
		return nil
	}
	return b.options.Layer.Check()
}

// Export asks the agent only where the host cannot see the files.
func (b *Box) Export(ctx context.Context, w *layer.Writer, which provider.Export) error {
	if b.options.Layer != nil {
		return b.options.Layer.Export(ctx, w, which)
	}
	if err := b.export(ctx, w, "box"); err != nil || which != provider.Written {
		return err
	}
	return b.export(ctx, w, "tmp")
}

// export writes the agent's stream anew, so that what is stored is well formed and stays in its directory.
func (b *Box) export(ctx context.Context, w *layer.Writer, top string) error {
	c, err := b.call(ctx, wire.Request{Op: wire.Export, Path: top}, b.filePatience())
	if err != nil {
		return err
	}
	defer c.close()
	// Sparse files and hard links cost nothing, and an honest stream is the files with their headers.
	room := &io.LimitedReader{R: c, N: 4*b.options.Spec.Limits.DiskBytes + 64<<20}
	copyErr := copyEntries(w, layer.NewReader(room), func(e *layer.Entry) bool {
		e.Opaque = e.Path == top
		return beneath(top, e.Path) && e.Type != layer.Whiteout
	})
	if copyErr != nil && !errors.Is(copyErr, layer.ErrInvalid) && !errors.Is(copyErr, io.ErrUnexpectedEOF) {
		return copyErr
	}
	if _, err := io.Copy(io.Discard, room); err != nil {
		return err
	}
	if room.N == 0 {
		return b.end(wire.ErrMalformed)
	}
	if _, err := c.receive(); err != nil { // it says why the stream was cut
		return err
	}
	return copyErr
}

func beneath(top, name string) bool { return name == top || strings.HasPrefix(name, top+"/") }

// copyEntries copies those that keep accepts, as the user's own.
func copyEntries(w *layer.Writer, r *layer.Reader, keep func(*layer.Entry) bool) error {
	for {
		e, err := r.Next()
		if err == io.EOF { //nolint:errorlint // an error that only wraps io.EOF is a cut stream
			return nil
		}
		if e.UID, e.GID = provider.UID, provider.UID; err == nil && keep(&e) {
			err = w.Add(e, r)
		}
		if err != nil {
			return err
		}
	}
}

// Import sends the agent a stream.
func (b *Box) Import(ctx context.Context, r *layer.Reader) error {
	from, to := io.Pipe()
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		w := layer.NewWriter(to)
		err := copyEntries(w, r, func(e *layer.Entry) bool {
			e.Opaque = e.Opaque && e.Path != "tmp" // where brig has its own
			return beneath("box", e.Path) || beneath("tmp", e.Path)
		})
		if err == nil {
			err = w.Close()
		}
		to.CloseWithError(err)
	}()
	err := b.upload(ctx, wire.Request{Op: wire.Import}, from)
	from.Close()
	if <-copied; err != nil {
		return fmt.Errorf("copying files in: %w", err)
	}
	return nil
}
