package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// maxLinks is how many links Linux follows in one path.
const maxLinks = 40

// resolve follows a path's links by their text, also a last one that leads to nothing yet.
func resolve(name string) (string, error) {
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	for range maxLinks {
		dir, base := path.Split(name)
		if plain, err := filepath.EvalSymlinks(dir); err == nil {
			name = path.Join(plain, base)
		}
		target, err := os.Readlink(name)
		if err != nil {
			return name, nil //nolint:nilerr // it is no link, and whoever uses it learns the rest
		}
		if !path.IsAbs(target) {
			target = path.Dir(name) + "/" + target // not cleaned: ".." may follow a link
		}
		name = target
	}
	return "", unix.ELOOP
}

// writeFile gathers the content beside the file, so that a cut upload leaves the file as it was.
func (a *agent) writeFile(name string, mode uint32, content io.Reader) (err error) {
	var staged *os.File
	a.chore(func() {
		if name, err = resolve(name); err == nil {
			staged, err = stage(name, fs.FileMode(mode).Perm())
		}
	})
	if err != nil {
		return err
	}
	_, err = io.CopyBuffer(choreFile{a, staged}, content, make([]byte, wire.Chunk))
	a.chore(func() {
		if err == nil {
			err = install(staged, name, fs.FileMode(mode)&0o111)
		}
		if err = cmp.Or(err, staged.Close()); err != nil {
			os.Remove(staged.Name())
		}
	})
	return err
}

func stage(name string, mode fs.FileMode) (*os.File, error) {
	if info, err := os.Lstat(name); err == nil && info.IsDir() {
		return nil, errNotRegular
	}
	if err := os.MkdirAll(path.Dir(name), 0o755); err != nil {
		return nil, err
	}
	return os.OpenFile(path.Join(path.Dir(name), fmt.Sprintf(".brig-%016x", rand.Uint64())), os.O_RDWR|os.O_CREATE|os.O_EXCL, mode)
}

// install puts the content into the regular file of that name, for its other names and its readers to see.
// One that cannot be written, such as a running program, is replaced and keeps its mode. Anything else of
// that name is replaced and never opened.
func install(staged *os.File, name string, executable fs.FileMode) error {
	old, err := os.Lstat(name)
	if err != nil || !old.Mode().IsRegular() {
		return unix.Rename(staged.Name(), name)
	}
	mode := old.Mode() | executable
	if f, err := openToWrite(name); err == nil {
		defer f.Close()
		if begun, err := pour(f, staged); begun {
			if err == nil && mode != old.Mode() {
				err = f.Chmod(mode)
			}
			return cmp.Or(err, os.Remove(staged.Name()))
		}
	}
	if err := staged.Chmod(mode); err != nil {
		return err
	}
	return unix.Rename(staged.Name(), name)
}

// openToWrite refuses /proc, as openRegular does: the code may have changed the path since it was resolved.
func openToWrite(name string) (*os.File, error) {
	f, err := os.OpenFile(name, os.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	var system unix.Statfs_t
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() || unix.Fstatfs(int(f.Fd()), &system) != nil || system.Type == unix.PROC_SUPER_MAGIC {
		f.Close()
		return nil, errNotRegular
	}
	return f, nil
}

// pour moves the content over a file's own, and frees each piece as it goes, so that it is never held
// twice. Where it fails with begun unset, staged is still whole.
func pour(into, staged *os.File) (begun bool, err error) {
	const freePiece = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE
	piece := make([]byte, 64<<10)
	for at := int64(0); ; {
		n, err := staged.ReadAt(piece, at)
		last := errors.Is(err, io.EOF)
		if err == nil || last {
			_, err = into.WriteAt(piece[:n], at)
		}
		if err != nil {
			return begun, err
		}
		if last {
			return true, into.Truncate(at + int64(n))
		}
		begun = unix.Fallocate(int(staged.Fd()), freePiece, at, int64(n)) == nil || begun
		at += int64(n)
	}
}
