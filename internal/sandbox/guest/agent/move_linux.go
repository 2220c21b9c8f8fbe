package agent

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"
)

// move renames. Between two mounts it copies and then removes, so that a failure leaves the source whole.
func move(from, to string) error {
	if err := unix.Rename(from, to); !errors.Is(err, unix.EXDEV) {
		return err
	}
	draft := path.Join(path.Dir(to), ".brig-"+rand.Text())
	defer os.RemoveAll(draft)
	if err := copyTree(from, draft); err != nil {
		return err
	}
	if err := unix.Rename(draft, to); err != nil {
		return err
	}
	return os.RemoveAll(from)
}

// copyTree keeps modes, times and links.
func copyTree(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		target, err := os.Readlink(from)
		return cmp.Or(err, os.Symlink(target, to))
	case fs.ModeDir:
		var entries []fs.DirEntry
		entries, err = os.ReadDir(from)
		err = cmp.Or(err, os.Mkdir(to, 0o700))
		for _, e := range entries {
			if err == nil {
				err = copyTree(path.Join(from, e.Name()), path.Join(to, e.Name()))
			}
		}
	case 0:
		err = copyFile(from, to)
	default:
		return unix.EINVAL
	}
	return cmp.Or(err, os.Chmod(to, info.Mode()), os.Chtimes(to, time.Time{}, info.ModTime()))
}

func copyFile(from, to string) error {
	// The code may have put a FIFO there meanwhile.
	source, err := os.OpenFile(from, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
