package client

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/httpapi"
	"github.com/brig-sandbox/brig/receipt"
)

// filePath sends a path that is not in its plainest form as one segment, for the daemon to judge.
func filePath(name string) string {
	if !fs.ValidPath(name) || name == "." {
		return "/files/" + escape(name)
	}
	return "/files/" + strings.ReplaceAll(escape(name), "%2F", "/")
}

func names(r *receipt.Record, name string) bool {
	return r.File != nil && path.Clean("/"+strings.TrimPrefix(r.File.Path, "/box/")) == path.Clean("/"+strings.TrimPrefix(name, "/box/"))
}

func (s *session) WriteFile(ctx context.Context, name string, content io.Reader) error {
	sent := &upload{source: content, hash: sha256.New()}
	call := s.call("PUT", filePath(name), nil)
	call.Body = sent
	_, err := s.signed(ctx, call, receipt.Write, func(r *receipt.Record) bool {
		digest, _ := sent.end()
		return names(r, name) && r.File.SHA256 == digest
	})
	if _, readErr := sent.end(); readErr != nil {
		return fault.New(brig.ErrInvalidRequest, "the content of %q broke off: %w", name, readErr)
	}
	return err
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
	call := s.call("GET", filePath(name)+"?type=file", nil)
	call.Accept = httpapi.Bytes
	reply, err := s.conn.Do(ctx, call)
	if err != nil {
		return nil, err
	}
	return reply.Body, nil
}

func (s *session) List(ctx context.Context, name string) ([]brig.FileInfo, error) {
	var listing httpapi.Listing
	err := s.conn.JSON(ctx, s.call("GET", filePath(name)+"?type=directory", nil), &listing)
	return listing.Entries, err
}

func (s *session) Remove(ctx context.Context, name string) error {
	_, err := s.signed(ctx, s.call("DELETE", filePath(name), nil), receipt.Remove, func(r *receipt.Record) bool { return names(r, name) })
	return err
}
