package changes

import (
	"archive/tar"
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/nolink"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/store/layer"
)

// owner is the user and the group that code runs as.
const owner = 1000

func directory(name string) layer.Entry {
	return layer.Entry{Path: name, Type: layer.Dir, Mode: 0o755, UID: owner, GID: owner}
}

var types = map[byte]layer.Type{
	tar.TypeDir: layer.Dir, tar.TypeReg: layer.File, tar.TypeGNUSparse: layer.File, tar.TypeCont: layer.File,
	tar.TypeSymlink: layer.Link, tar.TypeLink: layer.HardLink,
}

func entryOf(h *tar.Header) layer.Entry {
	e := layer.Entry{Path: path.Join("box", h.Name), Type: types[h.Typeflag], Mode: fs.FileMode(h.Mode) & fs.ModePerm, UID: owner, GID: owner, Modified: h.ModTime}
	switch e.Type { //nolint:exhaustive // types has no others
	case layer.File:
		e.Size = h.Size
	case layer.Link:
		e.Target = h.Linkname
	case layer.HardLink:
		e.Target = path.Join("box", h.Linkname)
	}
	return e
}

// FromDirectory adds a host directory as box, through no link. Sockets, FIFOs and devices are left out.
// It does not close w.
func FromDirectory(ctx context.Context, w *layer.Writer, dir string) error {
	if err := w.Add(directory("box"), nil); err != nil {
		return err
	}
	err := nolink.EachEntry(dir, func(h *tar.Header, content io.Reader) error {
		return cmp.Or(w.Add(entryOf(h), cancellable{ctx, content}), context.Cause(ctx))
	})
	if err != nil {
		return fmt.Errorf("copying the workspace: %w", err)
	}
	return nil
}

type cancellable struct {
	ctx context.Context
	io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := context.Cause(c.ctx); err != nil {
		return 0, err
	}
	return c.Reader.Read(p)
}

// FromTar adds a tar that anyone may have made, plain or with gzip, as box. FIFOs, devices, owners and
// set-id bits are left out. Each entry counts its size, its name and 512 bytes against maxBytes, unless
// that is 0. It does not close w.
func FromTar(ctx context.Context, w *layer.Writer, r io.Reader, maxBytes int64) error {
	if maxBytes <= 0 || maxBytes > math.MaxInt64/8 {
		maxBytes = math.MaxInt64 / 8
	}
	buffered := bufio.NewReader(cancellable{ctx, r})
	// Headers and padding take room too, and an archive may have nothing else.
	in := &upload{Reader: buffered, left: 4*maxBytes + 1<<20, limit: maxBytes}
	if magic, _ := buffered.Peek(3); string(magic) == "\x1f\x8b\x08" {
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return notTar(err)
		}
		in.Reader = unzipped
	}
	u := &untarring{w: w, in: in, room: maxBytes, seen: map[string]layer.Type{}}
	if err := u.parents("box"); err != nil {
		return err
	}
	archive := tar.NewReader(in)
	for {
		h, err := archive.Next()
		if err == io.EOF { //nolint:errorlint // only tar's own mark of the end
			in.mayEnd = true
			_, err = io.Copy(io.Discard, in) // for gzip's checksum
			return err
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return cmp.Or(context.Cause(ctx), notTar(err))
		}
		if err := u.add(h, cancellable{ctx, archive}); errors.Is(err, layer.ErrInvalid) {
			return fault.Refuse(brig.ErrInvalidRequest, "in the workspace's archive, %.200q has a name or a target that no file can have", h.Name)
		} else if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
}

func notTar(err error) error {
	if known, ok := errors.AsType[*brig.Error](err); ok {
		return known
	}
	return fault.Hint(fault.Refuse(brig.ErrInvalidRequest, "the workspace is not a whole tar, plain or with gzip: %w", err), "make one with: tar -C DIR -cz .")
}

// An upload bounds an archive's bytes, and makes an error of an end that tar would accept between two members.
type upload struct {
	io.Reader
	left, limit int64
	mayEnd      bool
}

func (u *upload) tooLarge() error {
	return fault.Hint(fault.Refuse(brig.ErrTooLarge, "the workspace is larger than %s", units.Size(u.limit)), "leave out what the code does not need")
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	switch u.left -= int64(n); {
	case u.left < 0:
		return 0, u.tooLarge()
	case err == nil || err == io.EOF && u.mayEnd:
		return n, err
	case err != io.EOF:
		return n, notTar(err)
	case n == 0:
		return 0, notTar(io.ErrUnexpectedEOF)
	}
	return n, nil
}

type untarring struct {
	w    *layer.Writer
	in   *upload
	room int64
	seen map[string]layer.Type
}

func leaves(name string) bool {
	return path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..")
}

func (u *untarring) add(h *tar.Header, content io.Reader) error {
	e := entryOf(h)
	refuse := func(why string) error {
		return fault.Refuse(brig.ErrInvalidRequest, "in the workspace's archive, %.200q %s", h.Name, why)
	}
	switch earlier := u.seen[e.Path]; {
	case e.Type == 0:
		return nil
	case len(e.Path) > layer.MaxPath:
		return layer.ErrInvalid
	case leaves(h.Name):
		return refuse("leaves /box: make the archive with tar -C DIR -c .")
	case earlier != 0 && (earlier == layer.Dir) != (e.Type == layer.Dir):
		return refuse("is both a directory and a file or a link")
	case e.Path == "box" || e.Type == layer.HardLink && e.Target == e.Path && earlier != 0:
		return nil
	case e.Type == layer.HardLink && (leaves(h.Linkname) || u.seen[e.Target] != layer.File):
		return refuse("is a hard link to no earlier file")
	}
	if err := u.parents(path.Dir(e.Path)); err != nil {
		return err
	}
	return u.put(e, content)
}

func (u *untarring) parents(dir string) error {
	switch kind := u.seen[dir]; {
	case dir == "." || kind == layer.Dir:
		return nil
	case kind != 0:
		return fault.Refuse(brig.ErrInvalidRequest, "in the workspace's archive, %.200q is a file or a link, and has something beneath it", dir[len("box/"):])
	}
	if err := u.parents(path.Dir(dir)); err != nil {
		return err
	}
	return u.put(directory(dir), nil)
}

func (u *untarring) put(e layer.Entry, content io.Reader) error {
	if u.room -= int64(512 + len(e.Path) + len(e.Target)); e.Size > u.room {
		return u.in.tooLarge()
	}
	u.room -= e.Size
	if u.seen[e.Path] = e.Type; e.Type == layer.HardLink {
		u.seen[e.Path] = layer.File
	}
	if err := u.w.Add(e, content); errors.Is(err, io.ErrUnexpectedEOF) {
		return notTar(err)
	} else if err != nil {
		return err
	}
	return nil
}
