package engine

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/store/changes"
	"github.com/brig-sandbox/brig/internal/store/layer"
)

// copyWorkspace keeps the copy in a file without a name, as what later changes are told from.
func (g *ground) copyWorkspace(ctx context.Context, e *Engine) error {
	if g.copied != nil {
		return nil
	}
	dir, err := e.config.Home.Cache("disks")
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, "workspace")
	if err != nil {
		return err
	}
	if os.Remove(file.Name()) != nil { // Windows removes no open file
		g.releases = append(g.releases, func() { file.Close(); os.Remove(file.Name()) })
	}
	if err := writeLayer(file, func(w *layer.Writer) error { return changes.FromDirectory(ctx, w, g.workspace) }); err != nil {
		return errors.Join(fault.New(brig.ErrInvalidRequest, "reading the workspace: %w", err), file.Close())
	}
	g.copied = file
	return nil
}

func (g *ground) copyStream() []func() (io.ReadCloser, error) {
	return []func() (io.ReadCloser, error){func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(g.copied, 0, 1<<62)), nil }}
}

// writeLayer writes a whole stream. One that fails lacks its end.
func writeLayer(to io.Writer, add func(*layer.Writer) error) error {
	w := layer.NewWriter(to)
	if err := add(w); err != nil {
		return err
	}
	return w.Close()
}

// streamLayer is writeLayer for a reader. Closing the stream waits for add.
func streamLayer(add func(*layer.Writer) error) io.ReadCloser {
	from, to := io.Pipe()
	s := &layerStream{from, make(chan struct{})}
	go func() {
		defer close(s.added)
		to.CloseWithError(writeLayer(to, add))
	}()
	return s
}

type layerStream struct {
	*io.PipeReader
	added chan struct{}
}

func (s *layerStream) Close() error {
	defer func() { <-s.added }()
	return s.PipeReader.Close()
}

// takeFiles is what a run wants of its files beside those that it collects.
func (e *Engine) takeFiles(ctx context.Context, box provider.Box, j *job, prog *program, res *brig.Result) (err error) {
	res.Files = slices.DeleteFunc(res.Files, func(f brig.File) bool { return strings.HasPrefix(f.Path, hiddenPrefix) })
	if err := box.CheckDisk(); err != nil {
		return err
	}
	if to := j.ground.export; to != nil && res.Status == brig.OK {
		return writeLayer(to, func(w *layer.Writer) error { return box.Export(ctx, w, provider.Written) })
	}
	if j.wantsChanges() {
		res.Changes, err = e.listChanges(ctx, box, j, prog.files)
	}
	return err
}

// listChanges compares /box with what the run or the session first had there.
func (e *Engine) listChanges(ctx context.Context, box provider.Box, j *job, own []brig.File) ([]brig.FileChange, error) {
	g, which := j.ground, provider.BoxChanges
	base := changes.Base{Dir: g.workspace, Since: g.since}
	if j.writable && j.root != nil && j.root.Dir != "" && g.workspace == "" {
		base.Layers = append(base.Layers, func() (io.ReadCloser, error) {
			return streamLayer(func(w *layer.Writer) error { return changes.FromDirectory(ctx, w, filepath.Join(j.root.Dir, "box")) }), nil
		})
	}
	resumed := g.held != nil && g.held.Session != ""
	switch {
	case g.copied != nil:
		base.Layers, which = g.copyStream(), provider.WholeBox
	case g.origin != nil && resumed:
		origin, err := e.openSnapshot(ctx, g.origin.ID, j.req.Owner)
		if err != nil {
			return nil, fault.New(brig.ErrInvalidRequest, "the changes cannot be told without the snapshot that the session started from: %w", err)
		}
		defer origin.Release()
		base.Layers = append(base.Layers, origin.Streams()...)
	case g.origin != nil:
		base.Layers = append(base.Layers, g.held.Streams()...)
	}
	if resumed {
		which = provider.WholeBox
	}
	written := streamLayer(func(w *layer.Writer) error { return box.Export(ctx, w, which) })
	defer written.Close()
	list, err := changes.Between(ctx, base, layer.NewReader(written), changes.Options{
		Spool: j.req.Live.Spool, MaxBytes: min(j.limits.DiskBytes, 1<<30), Skip: func(name string) bool {
			return strings.HasPrefix(name, hiddenPrefix) || slices.ContainsFunc(own, func(f brig.File) bool { return f.Path == name })
		},
	})
	if err != nil && closed(box.Gone()) {
		err = fault.New(brig.ErrInternal, "the changes were lost with the sandbox: %w", err)
	}
	return list, err
}
