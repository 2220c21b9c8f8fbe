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
	"github.com/brig-sandbox/brig/internal/store/snapshot"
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
	case g.origin != nil:
		streams, release, err := e.originStreams(ctx, g)
		if err != nil {
			return nil, err
		}
		defer release()
		base.Layers = append(base.Layers, streams...)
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

// originFile is attached to the pause of a fork that is not writable. It is the one layer that the fork started from.
const originFile = "origin.layer"

// originStreams opens the layers of the snapshot that a ground first had, which may have been removed since.
func (e *Engine) originStreams(ctx context.Context, g *ground) (_ []func() (io.ReadCloser, error), release func(), err error) {
	held, own := g.held, len(g.originLayers)
	switch {
	case held.Session == "":
		return held.Streams(), func() {}, nil
	case !held.Writable:
		return []func() (io.ReadCloser, error){func() (io.ReadCloser, error) { return held.Attachment(originFile) }}, func() {}, nil
	case own <= len(held.Files.Layers) && slices.Equal(g.originLayers, sumsOf(held.Files.Layers[:own])):
		return held.Streams()[:own], func() {}, nil
	}
	// Many pauses have merged the layers.
	origin, err := e.openSnapshot(ctx, g.origin.ID, held.Owner)
	if err != nil {
		return nil, nil, fault.New(brig.ErrInvalidRequest, "the changes cannot be told without the snapshot that the session started from: %w", err)
	}
	return origin.Streams(), origin.Release, nil
}

func sumsOf(files []snapshot.File) (sums []string) {
	for _, f := range files {
		sums = append(sums, f.SHA256)
	}
	return sums
}

// attachOrigin lets a paused fork tell its changes later. A writable one has those layers beneath its own.
func (s *session) attachOrigin(ctx context.Context, draft *snapshot.Draft) error {
	if s.ground.origin == nil || s.writable {
		return nil
	}
	streams, release, err := s.e.originStreams(ctx, s.ground)
	if err != nil {
		return err
	}
	defer release()
	stream, err := streams[0]()
	if err != nil {
		return err
	}
	defer stream.Close()
	return draft.Attach(originFile, stream)
}
