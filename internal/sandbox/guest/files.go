package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// What a listing may hold.
const (
	maxEntries   = 100_000
	maxNameBytes = 3 * 255 // each byte that is not UTF-8 arrives as a replacement character
)

// filePatience allows for operations that take a while, such as removing a large tree.
func (b *Box) filePatience() time.Duration { return 6 * b.options.Patience }

// WriteFile changes the file only once all of the content has arrived.
func (b *Box) WriteFile(ctx context.Context, path string, content io.Reader, mode fs.FileMode) error {
	return b.upload(ctx, wire.Request{Op: wire.Write, Path: path, Mode: uint32(mode.Perm())}, content)
}

func (b *Box) upload(ctx context.Context, req wire.Request, content io.Reader) error {
	c, err := b.call(ctx, req, b.filePatience())
	if err != nil {
		return err
	}
	defer c.close()
	// The reply comes early when the disk fills, and nothing else would end a write that is waiting.
	replied := make(chan error, 1)
	go func() {
		var reply wire.Reply
		err := c.in.Receive(&reply)
		if err != nil {
			err = c.explain(err)
		} else {
			err = refusal(reply)
		}
		replied <- err
		c.close()
	}()
	readErr, writeErr := wire.SendData(c, content)
	if readErr != nil {
		return fmt.Errorf("reading the content of %q: %w", cmp.Or(req.Path, "/"), readErr)
	}
	done := c.await()
	defer done()
	if err := <-replied; err != nil || writeErr == nil {
		return err
	}
	return b.end(wire.ErrMalformed) // it claims to have stored what it was not sent
}

// ReadFile opens a regular file. Links are followed, inside the sandbox and with the code's rights.
func (b *Box) ReadFile(ctx context.Context, path string) (io.ReadCloser, error) {
	c, err := b.call(ctx, wire.Request{Op: wire.Read, Path: path}, b.filePatience())
	if err != nil {
		return nil, err
	}
	if _, err := c.receive(); err != nil {
		c.close()
		return nil, err
	}
	return download{c}, nil
}

type download struct{ call *call }

func (d download) Read(p []byte) (int, error) { return d.call.Read(p) }
func (d download) Close() error               { d.call.close(); return nil }

// List returns a directory's entries. Where the code has ended its own sandbox they no longer exist, and its
// result does not hang on them.
func (b *Box) List(ctx context.Context, path string) ([]brig.FileInfo, error) {
	entries, err := b.list(ctx, path)
	if errors.Is(err, ErrGone) && (b.killedFor != "" || errors.Is(err, ErrSlain)) {
		err = fmt.Errorf("%w: %w", fs.ErrNotExist, err)
	}
	return entries, err
}

func (b *Box) list(ctx context.Context, path string) ([]brig.FileInfo, error) {
	c, err := b.call(ctx, wire.Request{Op: wire.List, Path: path}, b.filePatience())
	if err != nil {
		return nil, err
	}
	defer c.close()
	done := c.await() // for the whole listing, which an agent could otherwise draw out
	defer done()
	entries := []brig.FileInfo{}
	for {
		reply, err := c.receive()
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(reply.Entries, func(e brig.FileInfo) bool { return !plausible(e) || !isName(e.Name) }) {
			return nil, b.end(wire.ErrMalformed)
		}
		if entries = append(entries, reply.Entries...); len(entries) > maxEntries {
			return nil, &agentError{fmt.Sprintf("the directory has more than %d entries", maxEntries), fs.ErrInvalid}
		}
		if !reply.More {
			slices.SortFunc(entries, func(a, b brig.FileInfo) int { return strings.Compare(a.Name, b.Name) })
			return entries, nil
		}
	}
}

func isName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/\x00")
}

func plausible(e brig.FileInfo) bool {
	return len(e.Name) <= maxNameBytes && e.Size >= 0 && e.Mode <= 0o777 &&
		slices.Contains([]brig.FileType{brig.RegularFile, brig.Directory, brig.Symlink, brig.OtherFile}, e.Type)
}

// Stat describes a path without following a last link.
func (b *Box) Stat(ctx context.Context, path string) (brig.FileInfo, error) {
	reply, err := b.ask(ctx, wire.Request{Op: wire.Stat, Path: path}, b.filePatience())
	if err != nil {
		return brig.FileInfo{}, err
	}
	if len(reply.Entries) != 1 || !plausible(reply.Entries[0]) {
		return brig.FileInfo{}, b.end(wire.ErrMalformed)
	}
	return reply.Entries[0], nil
}

// Resolve follows a path's links.
func (b *Box) Resolve(ctx context.Context, path string) (string, error) {
	reply, err := b.ask(ctx, wire.Request{Op: wire.Resolve, Path: path}, b.filePatience())
	if err == nil && !strings.HasPrefix(reply.Path, "/") {
		return "", b.end(wire.ErrMalformed)
	}
	return reply.Path, err
}

// MakeDir makes a directory and its parents.
func (b *Box) MakeDir(ctx context.Context, path string) error {
	_, err := b.ask(ctx, wire.Request{Op: wire.MakeDir, Path: path}, b.filePatience())
	return err
}

// Move renames a path, and makes the directories of its new name.
func (b *Box) Move(ctx context.Context, from, to string) error {
	_, err := b.ask(ctx, wire.Request{Op: wire.Move, Path: from, To: to}, b.filePatience())
	return err
}

// Remove deletes a path with all that it holds.
func (b *Box) Remove(ctx context.Context, path string) error {
	_, err := b.ask(ctx, wire.Request{Op: wire.Remove, Path: path}, b.filePatience())
	return err
}
