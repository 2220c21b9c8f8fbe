package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
)

// A Held is a snapshot in use. Until Release it stays usable, also as a parent, even if it is removed or
// expires. It is safe for concurrent use.
type Held struct {
	Record
	s       *Store
	dir     *directory
	release sync.Once
}

// Open checks a snapshot's files, and holds it. Another caller's or owner's, or an expired one, is not_found,
// and a damaged one has ErrDamaged. It opens pauses too: check Session where a caller chose the id.
func (s *Store) Open(ctx context.Context, who caller.Identity, owner, id string) (*Held, error) {
	s.Wake()
	key := keyOf(who)
	r, err := s.current(ctx, key, owner, id)
	if err != nil {
		return nil, err
	}
	d, err := s.folder.hold(key+"-"+id, s.config.Shared != nil)
	if errors.Is(err, fs.ErrNotExist) {
		err = damaged(id, "its directory", "is missing")
	} else if err == nil {
		if err = s.load(ctx, key, r, d); err == nil {
			return &Held{Record: *r, s: s, dir: d}, nil
		}
		s.letGo(d)
	}
	if _, gone := s.get(ctx, key, id); errors.Is(gone, brig.ErrNotFound) { // it was removed meanwhile
		return nil, gone
	}
	return nil, explain(err)
}

func (s *Store) current(ctx context.Context, who, owner, id string) (*Record, error) {
	r, err := s.get(ctx, who, id)
	if err == nil && (r.Owner != owner || r.expired()) {
		return nil, notFound(id)
	}
	return r, err
}

func (s *Store) load(ctx context.Context, who string, r *Record, d *directory) error {
	fetched := false
	for _, f := range r.Files.all() {
		err := s.verified.check(ctx, r.ID, d, f)
		if s.config.Shared != nil && errors.Is(err, ErrDamaged) {
			fetched, err = true, s.fetch(ctx, who, r.ID, d, f)
		}
		if err != nil {
			return err
		}
	}
	if fetched {
		return s.passSweep(ctx)
	}
	return nil
}

// Release lets go. Unmount its layers first. Further calls do nothing.
func (h *Held) Release() { h.release.Do(func() { h.s.letGo(h.dir) }) }

func (s *Store) letGo(d *directory) {
	if s.config.Shared != nil {
		_ = os.Chtimes(d.dir, time.Time{}, time.Now())
		s.sweepBy(time.Now().Add(cacheLifetime))
	}
	d.lock.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	s.collect(ctx, d.name)
}

// Streams returns a way to open each layer stream, the bottom one first.
func (h *Held) Streams() []func() (io.ReadCloser, error) { return streams(h.dir, h.Files.Layers) }

func streams(d *directory, layers []File) (open []func() (io.ReadCloser, error)) {
	for _, layer := range layers {
		open = append(open, func() (io.ReadCloser, error) {
			f, err := os.Open(d.path(layer.Name))
			if err != nil {
				return nil, err
			}
			z, err := zstd.NewReader(f, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8*window))
			if err != nil {
				f.Close()
				return nil, err
			}
			return stream{z, f}, nil
		})
	}
	return open
}

type stream struct {
	*zstd.Decoder
	file *os.File
}

func (s stream) Close() error {
	s.Decoder.Close()
	return s.file.Close()
}

// MemoryDir is the directory of the checkpoint, or empty if there is none. Write nothing there.
func (h *Held) MemoryDir() string {
	if len(h.Files.Memory) == 0 {
		return ""
	}
	return h.dir.path(memoryPrefix)
}

// Attachment opens what Attach was given. For another name the error is fs.ErrNotExist.
func (h *Held) Attachment(name string) (io.ReadCloser, error) {
	if !slices.ContainsFunc(h.Files.Attachments, func(f File) bool { return f.Name == attachmentPrefix+name }) {
		return nil, fmt.Errorf("the attachment %q of snapshot %s: %w", name, h.ID, fs.ErrNotExist)
	}
	return os.Open(h.dir.path(attachmentPrefix + name))
}
