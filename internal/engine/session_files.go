package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/boxpath"
	"github.com/brig-sandbox/brig/internal/base/change"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/receipt"
)

const maxPathBytes = 1024

// cleanPath turns a caller's path into a box's. The empty one is /box.
func cleanPath(name string) (string, error) {
	switch {
	case len(name) > maxPathBytes || strings.ContainsRune(name, 0):
		return "", fault.Refuse(brig.ErrInvalidRequest, "%.80q is not a path: use at most %d bytes, and no NUL", name, maxPathBytes)
	case slices.Contains(strings.Split(name, "/"), ".."):
		return "", fault.Refuse(brig.ErrInvalidRequest, `%q has "..": use a path that is relative to /box, or absolute`, name)
	}
	return path.Clean(boxpath.Relative(name)), nil
}

// A fileCall is a call about one path. Files do not wait for a run's turn.
type fileCall struct {
	ctx   context.Context
	box   *sessionBox
	path  string
	leave func()
}

func (s *session) enterFile(ctx context.Context, name string, changes bool) (c fileCall, err error) {
	if c.ctx, c.leave, err = s.enter(ctx); err != nil {
		return c, err
	}
	if c.path, err = cleanPath(name); err == nil && changes {
		if err = s.chain.room(); c.path == "." {
			err = fault.Refuse(brig.ErrInvalidRequest, "%q is /box itself: name something in it", name)
		}
	}
	if err == nil {
		c.box, err = s.currentBox(c.ctx)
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

func (s *session) Apply(ctx context.Context, asked brig.Change) (*brig.Receipt, error) {
	if asked.Kind == brig.ChangeSignal {
		return s.signal(ctx, asked.Process, asked.Signal)
	}
	c, err := s.enterFile(ctx, asked.Path, true)
	if err != nil {
		return nil, err
	}
	defer c.leave()
	record := &receipt.Record{Kind: receipt.Kind(asked.Kind), File: &receipt.File{Path: c.path}}
	switch asked.Kind {
	case brig.ChangeWrite:
		return s.write(c, asked)
	case brig.ChangeMakeDir:
		err = c.box.MakeDir(c.ctx, c.path)
	case brig.ChangeRemove:
		err = c.box.Remove(c.ctx, c.path)
	case brig.ChangeMove:
		to, badPath := cleanPath(asked.To)
		if badPath != nil {
			return nil, badPath
		}
		record.Detail, err = change.MoveDetail(to), c.box.Move(c.ctx, c.path, to)
	default:
		return nil, change.Unknown(asked)
	}
	return s.e.note(s.chain, record, s.fileError(c, err))
}

func (s *session) write(c fileCall, asked brig.Change) (*brig.Receipt, error) {
	// A file takes memory, so it too waits for room.
	_, hold, err := s.e.reserve(c.ctx, s.need(brig.Limits{MemoryBytes: min(s.limits.DiskBytes, max(0, s.limits.MemoryBytes-s.keeper.HeldBytes()))}))
	if err != nil {
		return nil, err
	}
	defer hold.Release()
	content, mode := asked.Content, fs.FileMode(0o644)
	if content == nil {
		content = strings.NewReader("")
	}
	if asked.Executable {
		mode = 0o755
	}
	u := &upload{ctx: c.ctx, source: content, sent: hasher{hash: sha256.New()}}
	if err = c.box.WriteFile(c.ctx, c.path, u, mode); err == nil {
		err = c.box.CheckDisk()
	}
	switch _, classified := errors.AsType[*brig.Error](u.err); {
	case u.err != nil && !classified:
		err = fault.New(brig.ErrInvalidRequest, "the content of %q broke off: %w", c.path, u.err)
	case err != nil && c.box.gone() && s.life.Err() == nil:
		err = fault.Hint(fault.From(err), "files count as the sandbox's memory: give a large one room in both disk_bytes and memory_bytes")
	default:
		err = s.fileError(c, err)
	}
	file := describeFile(c.path, u.sent.digest())
	file.Executable = asked.Executable
	return s.e.note(s.chain, &receipt.Record{Kind: receipt.Write, File: file}, err)
}

func (s *session) ReadFile(ctx context.Context, name string) (io.ReadCloser, error) {
	c, err := s.enterFile(ctx, name, false)
	if err != nil {
		return nil, err
	}
	r, err := c.box.ReadFile(c.ctx, c.path)
	if err != nil {
		defer c.leave()
		return nil, s.fileError(c, err)
	}
	// A reader that is never closed keeps the session from being idle, but not from ending.
	c.leave = sync.OnceFunc(c.leave)
	context.AfterFunc(c.ctx, c.leave)
	return &download{r, s, c}, nil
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

func (s *session) List(ctx context.Context, name string) ([]brig.FileInfo, error) {
	c, err := s.enterFile(ctx, name, false)
	if err != nil {
		return nil, err
	}
	defer c.leave()
	entries, err := c.box.List(c.ctx, c.path)
	if err != nil {
		return nil, s.fileError(c, err)
	}
	return append([]brig.FileInfo{}, entries...), nil
}

func (s *session) Stat(ctx context.Context, name string) (*brig.FileInfo, error) {
	c, err := s.enterFile(ctx, name, false)
	if err != nil {
		return nil, err
	}
	defer c.leave()
	info, err := c.box.Stat(c.ctx, c.path)
	if err != nil {
		return nil, s.fileError(c, err)
	}
	if info.Type == brig.Symlink { // links that loop lead nowhere
		if target, err := c.box.Resolve(c.ctx, c.path); err == nil && len(target) <= maxPathBytes {
			info.Target = target
		}
	}
	return &info, nil
}
