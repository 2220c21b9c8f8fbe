package remote

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"io"
	"io/fs"
	"net/url"
	"path"
	"strings"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/boxpath"
	"github.com/brig-sandbox/brig/internal/base/change"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/receipt"
)

// fileCall sends a path that is not in its plainest form as one segment, for the daemon to judge.
func (s *session) fileCall(method, kind, name, query string) Call {
	escaped := escape(name)
	if fs.ValidPath(name) && name != "." {
		escaped = strings.ReplaceAll(escaped, "%2F", "/")
	}
	return s.call(method, "/"+kind+"/"+escaped+query, nil)
}

func plainest(name string) string { return path.Clean(boxpath.Relative(name)) }

func (s *session) Apply(ctx context.Context, c brig.Change) (*brig.Receipt, error) {
	named := func(r *receipt.Record) bool { return r.File != nil && r.File.Path == plainest(c.Path) }
	switch kind := receipt.Kind(c.Kind); c.Kind {
	case brig.ChangeWrite:
		return s.write(ctx, c, named)
	case brig.ChangeMakeDir:
		return s.signed(ctx, s.fileCall("PUT", "directories", c.Path, ""), kind, named)
	case brig.ChangeMove:
		return s.signed(ctx, s.fileCall("POST", "moves", c.Path, "?to="+url.QueryEscape(c.To)), kind, func(r *receipt.Record) bool {
			return named(r) && bytes.Equal(r.Detail, change.MoveDetail(plainest(c.To)))
		})
	case brig.ChangeRemove:
		return s.signed(ctx, s.fileCall("DELETE", "files", c.Path, ""), kind, named)
	case brig.ChangeSignal:
		return s.signed(ctx, s.processCall(c.Process, "signal", wire.SignalRequest{Signal: c.Signal}), kind, func(r *receipt.Record) bool {
			return r.Process == c.Process && r.Signal == c.Signal
		})
	}
	return nil, change.Unknown(c)
}

func (s *session) write(ctx context.Context, c brig.Change, named func(*receipt.Record) bool) (*brig.Receipt, error) {
	if c.Content == nil {
		c.Content = strings.NewReader("")
	}
	sent := &upload{source: c.Content, hash: sha256.New()}
	call := s.fileCall("PUT", "files", c.Path, "")
	if call.Body = sent; c.Executable {
		call.Path += "?executable=true"
	}
	signed, err := s.signed(ctx, call, receipt.Write, func(r *receipt.Record) bool {
		digest, _ := sent.end()
		return named(r) && r.File.SHA256 == digest && r.File.Executable == c.Executable
	})
	if _, readErr := sent.end(); readErr != nil {
		return nil, fault.New(brig.ErrInvalidRequest, "the content of %q broke off: %w", c.Path, readErr)
	}
	return signed, err
}

// An upload hashes what the transport reads, which it may go on doing after the reply has come.
type upload struct {
	source io.Reader

	mu    sync.Mutex
	hash  hash.Hash
	err   error
	ended bool
}

func (u *upload) Read(p []byte) (int, error) {
	u.mu.Lock()
	ended := u.ended
	u.mu.Unlock()
	if ended {
		return 0, io.ErrClosedPipe
	}
	n, err := u.source.Read(p)
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.hash.Write(p[:n]); err != io.EOF {
		u.err = err
	}
	return n, err
}

// end starts no further read. It does not wait for one that is blocked.
func (u *upload) end() (digest string, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.ended = true
	return hex.EncodeToString(u.hash.Sum(nil)), u.err
}

func (s *session) ReadFile(ctx context.Context, name string) (io.ReadCloser, error) {
	call := s.fileCall("GET", "files", name, "?type=file")
	call.Accept = wire.Bytes
	reply, err := s.runner.Do(ctx, call)
	if err != nil {
		return nil, err
	}
	return reply, nil
}

func (s *session) List(ctx context.Context, name string) ([]brig.FileInfo, error) {
	var listing wire.Listing
	err := JSON(ctx, s.runner, s.fileCall("GET", "files", name, "?type=directory"), &listing)
	return listing.Entries, err
}

func (s *session) Stat(ctx context.Context, name string) (*brig.FileInfo, error) {
	return ask[brig.FileInfo](ctx, s, s.fileCall("GET", "stat", name, ""))
}
