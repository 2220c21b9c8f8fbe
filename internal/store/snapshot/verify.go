package snapshot

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
)

// verified remembers the files that this process has found whole, by directory and name.
type verified struct {
	mu    sync.Mutex
	files map[string]map[File]fs.FileInfo
	// reading makes many forks at once read a file once.
	reading [16]sync.Mutex
}

func (v *verified) seen(d *directory, f File) fs.FileInfo {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.files[d.name][f]
}

func (v *verified) note(d *directory, f File, info fs.FileInfo) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.files == nil || len(v.files) > 4096 { // other processes remove directories too
		v.files = map[string]map[File]fs.FileInfo{}
	}
	if v.files[d.name] == nil {
		v.files[d.name] = map[File]fs.FileInfo{}
	}
	v.files[d.name][f] = info
}

func (v *verified) forget(name string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.files, name)
}

// trust notes a file that this process has just summed.
func (v *verified) trust(d *directory, f File) {
	if info, err := os.Lstat(d.path(f.Name)); err == nil {
		v.note(d, f, info)
	}
}

func (v *verified) copy(from, to *directory, f File) { v.note(to, f, v.seen(from, f)) }

// check compares the time of modification and not that of change, which each new hard link moves.
func (v *verified) check(ctx context.Context, id string, d *directory, f File) error {
	info, err := os.Lstat(d.path(f.Name))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return damaged(id, f.Name, "is missing")
	case err != nil:
		return err
	case !info.Mode().IsRegular() || info.Size() != f.Size:
		return damaged(id, f.Name, "has the wrong size")
	}
	known := func() bool {
		seen := v.seen(d, f)
		return seen != nil && os.SameFile(seen, info) && seen.ModTime().Equal(info.ModTime())
	}
	if known() {
		return nil
	}
	turn := &v.reading[int(f.SHA256[0]+7*f.SHA256[1])%len(v.reading)]
	turn.Lock()
	defer turn.Unlock()
	if known() {
		return nil
	}
	file, err := os.Open(d.path(f.Name))
	if errors.Is(err, fs.ErrNotExist) {
		return damaged(id, f.Name, "is missing")
	} else if err != nil {
		return err
	}
	defer file.Close()
	if sum, err := sumFile(ctx, file); err != nil {
		return err
	} else if sum != f.SHA256 {
		return damaged(id, f.Name, "does not match its checksum")
	}
	v.note(d, f, info)
	return nil
}

func sumFile(ctx context.Context, f *os.File) (string, error) {
	sum := sha256.New()
	for ctx.Err() == nil {
		if _, err := io.CopyN(sum, f, 16<<20); errors.Is(err, io.EOF) {
			return hex.EncodeToString(sum.Sum(nil)), nil
		} else if err != nil {
			return "", err
		}
	}
	return "", context.Cause(ctx)
}
