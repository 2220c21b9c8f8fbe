//go:build linux && (amd64 || arm64)

package native

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/jail"
	"github.com/brig-sandbox/brig/internal/jail/meter"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/store/image"
)

// A box is a jail for one command. It has no agent: its files are handled from outside, before the
// command starts and after everything in the jail is dead.
type box struct {
	provider.OneCommand
	meter.Near
	provider *Provider
	sandbox  *jail.Sandbox
	limits   brig.Limits
	root     *image.Image
	dir      *jail.Dir
	closing  sync.Once
}

// Ready waits until the jail is built.
func (b *box) Ready() error { return b.sandbox.Ready() }

func (b *box) Read() (meter.Reading, error) { return b.sandbox.Read() }

func (*box) Source() brig.UsageSource { return brig.FromProgram }

func (b *box) Close() error {
	b.closing.Do(func() {
		// Freeing the files can take a while, and the last descriptor to close pays for it.
		b.provider.discard(b.sandbox, func() {
			if b.dir != nil {
				b.dir.Close()
			}
		})
	})
	return nil
}

func (b *box) workDir() (dir *jail.Dir, err error) {
	if b.dir == nil {
		if b.dir, err = b.sandbox.Dir(); err != nil {
			return nil, refusal(err)
		}
	}
	return b.dir, nil
}

func (b *box) WriteFile(_ context.Context, path string, content io.Reader, mode fs.FileMode) error {
	dir, err := b.workDir()
	if err != nil {
		return err
	}
	for _, scratch := range []string{"/dev/shm/", "/tmp/"} {
		name, ok := strings.CutPrefix(path, scratch)
		if !ok {
			continue
		}
		// Until the jail is built, the host's root may lie on top of the sandbox's.
		if err := b.Ready(); err != nil {
			return refusal(err)
		}
		if dir, err = dir.Outside(scratch); err != nil {
			return err
		}
		defer dir.Close()
		path = name
	}
	f, err := dir.Create(path, mode)
	if err == nil {
		_, err = io.Copy(f, content)
		err = errors.Join(err, f.Close())
	}
	return translate(err, provider.ErrNotDirectory)
}

func (b *box) ReadFile(_ context.Context, path string) (io.ReadCloser, error) {
	dir, err := b.workDir()
	if err != nil {
		return nil, err
	}
	f, err := dir.Open(path, 0)
	if err != nil {
		return nil, translate(err, provider.ErrNotRegular)
	}
	return f, nil
}

func (b *box) List(_ context.Context, path string) ([]brig.FileInfo, error) {
	dir, err := b.workDir()
	if err != nil {
		return nil, err
	}
	f, err := dir.Open(path, unix.O_DIRECTORY)
	if err != nil {
		return nil, translate(err, provider.ErrNotDirectory)
	}
	defer f.Close()
	names, err := f.Readdirnames(-1)
	entries := make([]brig.FileInfo, len(names))
	for i, name := range names {
		var stat unix.Stat_t
		if err := unix.Fstatat(int(f.Fd()), name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return nil, &fs.PathError{Op: "stat", Path: name, Err: err}
		}
		entries[i] = brig.FileInfo{Name: name, Type: fileType(stat.Mode), Size: stat.Size, Mode: stat.Mode & 0o777, Modified: time.Unix(stat.Mtim.Unix())}
	}
	slices.SortFunc(entries, func(a, b brig.FileInfo) int { return strings.Compare(a.Name, b.Name) })
	return entries, err
}

func fileType(mode uint32) brig.FileType {
	switch mode & unix.S_IFMT {
	case unix.S_IFREG:
		return brig.RegularFile
	case unix.S_IFDIR:
		return brig.Directory
	case unix.S_IFLNK:
		return brig.Symlink
	}
	return brig.OtherFile
}

func translate(err, wrongKind error) error {
	switch {
	case errors.Is(err, jail.ErrWrongKind):
		return fmt.Errorf("%w: %w", wrongKind, err)
	case errors.Is(err, unix.ENOSPC):
		return fmt.Errorf("%w: %w", provider.ErrDiskFull, err)
	case errors.Is(err, unix.ENAMETOOLONG):
		return fmt.Errorf("%w: %w", fs.ErrInvalid, err)
	}
	return err
}
