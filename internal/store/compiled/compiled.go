// Package compiled keeps what compilers made, in a directory that several processes share:
//
//	v1/programs/X/KEY          a program, where X is the key's first digit
//	v1/programs/X/KEY.lock     held by the process that is compiling it
//	v1/headers/KEY/            a precompiled header, which sandboxes may read
//	v1/headers/KEY.wanted      a byte for each compilation that lacked it
//
// Any file may vanish at any time, and any trouble only costs a compilation.
package compiled

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"
)

const (
	// Each of the folders has its share of the bound, so that adding a program lists only one of them.
	folders = 16
	// mostFiles bounds that listing.
	mostFiles = 512
)

// A Key is a digest of all that a compiler's result depends on.
type Key = [sha256.Size]byte

// A Store is the directory, which is made when it is first needed.
type Store struct {
	Dir string
	// Bytes bounds the programs. None may take more than a sixteenth of it.
	Bytes int64
}

// Usable is false where there is no store, or where another user could have put something in it.
func (s Store) Usable() bool {
	if s.Dir == "" || s.Bytes <= 0 || os.MkdirAll(s.Dir, 0o700) != nil {
		return false
	}
	info, err := os.Stat(s.Dir)
	return err == nil && isPrivate(info)
}

func (s Store) program(key Key) string {
	name := hex.EncodeToString(key[:])
	return filepath.Join(s.Dir, "v1", "programs", name[:1], name)
}

// Get returns nil for a program that is absent or damaged.
func (s Store) Get(key Key) *Program {
	name := s.program(key)
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() > s.Bytes/folders {
		return nil
	}
	data, _ := os.ReadFile(name)
	p := decode(key, data)
	if p != nil {
		touch(name)
	}
	return p
}

// Put adds a program, and drops those that were used longest ago. It does not wait for the disk: what a
// crash leaves fails its checksum.
func (s Store) Put(key Key, p *Program) error {
	name, room := s.program(key), s.Bytes/folders
	pieces, size := encode(key, p)
	if size > room {
		return nil
	}
	dir := filepath.Dir(name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	defer trim(dir, room)
	draft, err := os.CreateTemp(dir, ".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	for _, piece := range pieces {
		if err == nil {
			_, err = draft.Write(piece)
		}
	}
	if err = errors.Join(err, draft.Close()); err != nil {
		return err
	}
	touch(draft.Name())
	return os.Rename(draft.Name(), name)
}

// Lock waits until no other process is compiling the program. That one may have been suspended, so after
// patience it returns without the lock.
func (s Store) Lock(ctx context.Context, key Key, patience time.Duration) (unlock func()) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	lock := flock.New(s.program(key) + ".lock")
	_ = os.MkdirAll(filepath.Dir(lock.Path()), 0o700)
	if held, _ := lock.TryLockContext(ctx, 10*time.Millisecond); !held {
		return func() {}
	}
	return func() {
		// Whoever locks the removed file finds the program. At worst, after a failure, two compile at once.
		_ = os.Remove(lock.Path())
		_ = lock.Unlock()
	}
}

// trim also takes, in their turn, the drafts and locks of processes that died.
func trim(dir string, room int64) {
	for i, info := range newestFirst(dir) {
		if room -= info.Size(); room < 0 || i >= mostFiles {
			_ = os.Remove(filepath.Join(dir, info.Name()))
		}
	}
}

func newestFirst(dir string) (infos []fs.FileInfo) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	return infos
}

func touch(name string) { _ = os.Chtimes(name, time.Time{}, time.Now()) }
