package snapshot

import (
	"context"
	"errors"
	"io"
	"path"
	"slices"

	"github.com/brig-sandbox/brig/internal/store/layer"
)

// squash writes one stream with the effect of several: their entries in order, less those that later ones
// undo. Whiteouts stay, since other layers lie beneath.
func squash(ctx context.Context, to io.Writer, streams []func() (io.ReadCloser, error)) error {
	var entries []layer.Entry
	err := eachEntry(ctx, streams, func(e layer.Entry, _ *layer.Reader) error {
		e.Attrs = ""
		entries = append(entries, e)
		return nil
	})
	if err != nil {
		return err
	}
	keep, w, i := survivors(entries), layer.NewWriter(to), -1
	err = eachEntry(ctx, streams, func(e layer.Entry, r *layer.Reader) error {
		if i++; !keep[i] {
			return nil
		}
		return w.Add(e, r)
	})
	if err != nil {
		return err
	}
	return w.Close()
}

func survivors(entries []layer.Entry) []bool {
	keep := make([]bool, len(entries))
	// Going backwards: replaced paths hide all that came before at or beneath them. A file that a kept hard
	// link needs is kept all the same, and so is whatever made the way to it.
	replaced, needed, onTheWay := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for i, e := range slices.Backward(entries) {
		hidden := false
		for name := e.Path; name != "." && !hidden; name = path.Dir(name) {
			hidden = replaced[name]
		}
		keep[i] = !hidden || needed[e.Path] || onTheWay[e.Path]
		delete(needed, e.Path)
		if keep[i] && e.Type == layer.HardLink {
			needed[e.Target] = true
		}
		for name := path.Dir(e.Path); keep[i] && hidden && name != "."; name = path.Dir(name) {
			onTheWay[name] = true
		}
		if e.Type != layer.Dir || e.Opaque {
			replaced[e.Path] = true
		}
	}
	// Of a directory's mentions in a row, the first makes it and the last gives its mode.
	previous, made := map[string]int{}, map[string]bool{}
	for i, e := range entries {
		if !keep[i] {
			continue
		}
		repeats := e.Type == layer.Dir && !e.Opaque && made[e.Path] && !onTheWay[e.Path]
		if middle, ok := previous[e.Path]; ok && repeats {
			keep[middle] = false
		}
		if delete(previous, e.Path); repeats {
			previous[e.Path] = i
		}
		made[e.Path] = e.Type == layer.Dir
	}
	return keep
}

func eachEntry(ctx context.Context, streams []func() (io.ReadCloser, error), take func(layer.Entry, *layer.Reader) error) error {
	for _, open := range streams {
		stream, err := open()
		if err != nil {
			return err
		}
		for r := layer.NewReader(stream); err == nil; {
			var e layer.Entry
			if e, err = r.Next(); err == nil {
				err = errors.Join(take(e, r), context.Cause(ctx))
			}
		}
		if stream.Close(); err != io.EOF { //nolint:errorlint // only Next's own mark of the end
			return err
		}
	}
	return nil
}
