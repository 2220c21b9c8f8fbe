package engine

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/provider"
	"github.com/brig-sandbox/brig/receipt"
)

const maxPathBytes = 1024

// The receipts of what only a Workspace can do.
const (
	kindMakeDir receipt.Kind = "mkdir"
	kindMove    receipt.Kind = "move"
)

// clean turns a caller's path into a box's. The empty one is /box.
func (h handle) clean(name string) (string, error) {
	switch {
	case len(name) > maxPathBytes || !utf8.ValidString(name) || strings.ContainsRune(name, 0):
		return "", fault.Refuse(brig.ErrInvalidRequest, "%.80q is not a path: use UTF-8 of at most %d bytes", name, maxPathBytes)
	case h.anywhere && !fs.ValidPath(path.Clean(name)) && !path.IsAbs(name):
		return path.Join(provider.WorkDir, name), nil
	case !h.anywhere && (path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..")):
		return "", fault.Refuse(brig.ErrInvalidRequest, `%q leaves /box: use a relative path without ".."`, name)
	}
	return path.Clean(name), nil
}

// A fileCall is a call about one path. Files do not wait for a run's turn.
type fileCall struct {
	ctx   context.Context
	box   *sessionBox
	path  string
	leave func()
}

func (h handle) enterFile(ctx context.Context, name string, changes bool) (c fileCall, err error) {
	if c.ctx, c.leave, err = h.enter(ctx); err != nil {
		return c, err
	}
	if c.path, err = h.clean(name); err == nil && changes {
		if err = h.chain.room(); c.path == "." {
			err = fault.Refuse(brig.ErrInvalidRequest, "%q is /box itself: name something in it", name)
		}
	}
	if err == nil {
		c.box, err = h.currentBox(c.ctx)
	}
	if err != nil {
		c.leave()
		return c, err
	}
	if changes && !c.box.replacement {
		c.box.used.Store(true)
	}
	return c, nil
}

// fileError says what a box's error about a file means to the caller.
func (s *session) fileError(c fileCall, err error) error {
	switch err = s.blame(err); {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return fault.New(brig.ErrNotFound, "the session has no file %q", c.path)
	case errors.Is(err, provider.ErrDiskFull):
		return fault.New(brig.ErrTooLarge, "%q does not fit: disk_bytes is %d", c.path, s.limits.DiskBytes)
	case errors.Is(err, provider.ErrNotRegular):
		return fault.New(brig.ErrInvalidRequest, "%q is %w", c.path, provider.ErrNotRegular)
	case errors.Is(err, provider.ErrNotDirectory):
		return fault.New(brig.ErrInvalidRequest, "%q, or something on the way to it, is %w", c.path, provider.ErrNotDirectory)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, fs.ErrInvalid), errors.Is(err, fs.ErrExist):
		return fault.New(brig.ErrInvalidRequest, "%q: %w", c.path, err)
	}
	return fault.From(err)
}

// An upload hashes what it reads. A Read that is blocked when ctx ends is abandoned, so that a stalled
// client cannot keep a session's chain from closing.
type upload struct {
	ctx    context.Context
	source io.Reader
	buf    []byte
	sent   hasher
	err    error
}

func (u *upload) Read(p []byte) (int, error) {
	type read struct {
		n   int
		err error
	}
	if u.ctx.Err() != nil {
		return 0, context.Cause(u.ctx)
	}
	u.buf = slices.Grow(u.buf[:0], len(p))[:len(p)]
	done := make(chan read, 1)
	go func(buf []byte) {
		n, err := u.source.Read(buf)
		done <- read{n, err}
	}(u.buf)
	select {
	case r := <-done:
		if u.sent.add(u.buf[:r.n]); r.err != io.EOF { //nolint:errorlint // an error that only wraps io.EOF is a cut stream
			u.err = r.err
		}
		return copy(p, u.buf[:r.n]), r.err
	case <-u.ctx.Done():
		return 0, context.Cause(u.ctx)
	}
}

func (h handle) WriteFile(ctx context.Context, name string, content io.Reader) error {
	c, err := h.enterFile(ctx, name, true)
	if err != nil {
		return err
	}
	defer c.leave()
	u := &upload{ctx: c.ctx, source: content, sent: hasher{hash: sha256.New()}}
	err = c.box.WriteFile(c.ctx, c.path, u, 0o644)
	switch _, classified := errors.AsType[*brig.Error](u.err); {
	case u.err != nil && !classified:
		err = fault.New(brig.ErrInvalidRequest, "the content of %q broke off: %w", c.path, u.err)
	case err != nil && c.box.gone() && h.life.Err() == nil:
		err = fault.Hint(fault.From(err), "files count as the sandbox's memory: give a large one room in both disk_bytes and memory_bytes")
	default:
		err = h.fileError(c, err)
	}
	return h.e.sealWrite(c.ctx, h.chain, c.path, u.sent.digest(), err)
}

func (h handle) ReadFile(ctx context.Context, name string) (io.ReadCloser, error) {
	c, err := h.enterFile(ctx, name, false)
	if err != nil {
		return nil, err
	}
	r, err := c.box.ReadFile(c.ctx, c.path)
	if err != nil {
		defer c.leave()
		return nil, h.fileError(c, err)
	}
	// A reader that is never closed keeps the session from being idle, but not from ending.
	c.leave = sync.OnceFunc(c.leave)
	context.AfterFunc(c.ctx, c.leave)
	return &download{r, h.session, c}, nil
}

type download struct {
	io.ReadCloser
	session *session
	call    fileCall
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if err != io.EOF { //nolint:errorlint // an error that only wraps io.EOF is a cut stream
		err = d.session.fileError(d.call, err)
	}
	return n, err
}

func (d *download) Close() error {
	defer d.call.leave()
	return d.ReadCloser.Close()
}

func (h handle) List(ctx context.Context, name string) ([]brig.FileInfo, error) {
	c, err := h.enterFile(ctx, name, false)
	if err != nil {
		return nil, err
	}
	defer c.leave()
	entries, err := c.box.List(c.ctx, c.path)
	if err != nil {
		return nil, h.fileError(c, err)
	}
	return append([]brig.FileInfo{}, entries...), nil
}

func (h handle) Stat(ctx context.Context, name string) (brig.FileInfo, error) {
	c, err := h.enterFile(ctx, name, false)
	if err != nil {
		return brig.FileInfo{}, err
	}
	defer c.leave()
	info, err := c.box.Stat(c.ctx, c.path)
	return info, h.fileError(c, err)
}

func (h handle) Remove(ctx context.Context, name string) error {
	c, err := h.enterFile(ctx, name, true)
	if err != nil {
		return err
	}
	defer c.leave()
	return h.e.sealRemove(c.ctx, h.chain, c.path, h.fileError(c, c.box.Remove(c.ctx, c.path)))
}

func (h handle) MakeDir(ctx context.Context, name string) error {
	c, err := h.enterFile(ctx, name, true)
	if err != nil {
		return err
	}
	defer c.leave()
	record := &receipt.Record{Kind: kindMakeDir, File: &receipt.File{Path: c.path}}
	return h.e.note(c.ctx, h.chain, record, h.fileError(c, c.box.MakeDir(c.ctx, c.path)))
}

func (h handle) Move(ctx context.Context, from, to string) error {
	c, err := h.enterFile(ctx, from, true)
	if err != nil {
		return err
	}
	defer c.leave()
	record := &receipt.Record{Kind: kindMove, File: &receipt.File{Path: c.path}}
	if to, err = h.clean(to); err == nil {
		record.Detail, err = json.Marshal(map[string]string{"to": to})
	}
	if err != nil {
		return err
	}
	return h.e.note(c.ctx, h.chain, record, h.fileError(c, c.box.Move(c.ctx, c.path, to)))
}
