package snapshot

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/gofrs/flock"
)

// A folder is a store's directory on this machine, and an Index in it.
type folder string

// What a folder holds.
const (
	indexDir    = "index"
	dataDir     = "data"
	unpackedDir = "unpacked"
	locksDir    = "locks"
	trashPrefix = "trash-"
	// newName is a value before its rename. There is one for each caller, whose lock guards it.
	newName = "new"
)

func (f folder) path(elem ...string) string { return filepath.Join(string(f), filepath.Join(elem...)) }

func create(name string) (*os.File, error) {
	return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
}

func syncDir(name string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// makeDir makes a private directory and its parents, durably.
func makeDir(name string) error {
	if _, err := os.Stat(name); !errors.Is(err, fs.ErrNotExist) || filepath.Dir(name) == name {
		return err
	}
	if err := makeDir(filepath.Dir(name)); err != nil {
		return err
	}
	if err := os.Mkdir(name, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(filepath.Dir(name))
}

func (f folder) Get(_ context.Context, who, name string) ([]byte, error) {
	return os.ReadFile(f.path(indexDir, who, name))
}

func (f folder) Put(_ context.Context, who, name string, value []byte) error {
	dir := f.path(indexDir, who)
	if err := makeDir(dir); err != nil {
		return err
	}
	file, err := create(filepath.Join(dir, newName))
	if err != nil {
		return err
	}
	_, err = file.Write(value)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), filepath.Join(dir, name))
	}
	if err != nil {
		os.Remove(file.Name())
		return err
	}
	return syncDir(dir)
}

func (f folder) Delete(_ context.Context, who, name string) error {
	if err := os.Remove(f.path(indexDir, who, name)); err != nil {
		return unlessMissing(err)
	}
	return syncDir(f.path(indexDir, who))
}

func (f folder) Scan(ctx context.Context, who string) (map[string][]byte, error) {
	list, err := names(f.path(indexDir, who))
	if err != nil {
		return nil, err
	}
	values := map[string][]byte{}
	for _, name := range list {
		if value, err := f.Get(ctx, who, name); err == nil {
			values[name] = value
		} else if unlessMissing(err) != nil {
			return nil, err
		}
	}
	return values, nil
}

func (f folder) Callers(context.Context) (callers []string, err error) {
	list, err := names(f.path(indexDir))
	for _, name := range list {
		if isPlainName(name) { // a file manager may have been here
			callers = append(callers, name)
		}
	}
	return callers, err
}

// TryLock's file lasts only as long as the lock.
func (f folder) TryLock(_ context.Context, name string) (release func(), err error) {
	if err := makeDir(f.path(locksDir)); err != nil {
		return nil, err
	}
	lock, err := lockFile(f.path(locksDir, name), (*flock.Flock).TryLock)
	if err != nil {
		return nil, err
	}
	return func() {
		if lock.Locked() {
			os.Remove(lock.Path())
		}
		lock.Close()
	}, nil
}

// lockFile returns ErrBusy also if the file lost its name meanwhile, since the lock then guards nothing.
func lockFile(name string, try func(*flock.Flock) (bool, error)) (*flock.Flock, error) {
	lock := flock.New(name, flock.SetPermissions(0o600))
	if locked, err := try(lock); err != nil {
		return nil, err
	} else if !locked {
		return nil, ErrBusy
	}
	held, err := lock.Stat()
	named, failed := os.Stat(name)
	if err == nil && failed == nil && os.SameFile(held, named) {
		return lock, nil
	}
	lock.Close()
	if err = errors.Join(err, unlessMissing(failed)); err != nil {
		return nil, err
	}
	return nil, ErrBusy
}

// A directory holds one snapshot's files, or is room to work in. It stays while its shared lock is held.
type directory struct {
	name, dir string
	lock      *flock.Flock
}

const lockName = "lock"

func (d *directory) path(name string) string { return filepath.Join(d.dir, name) }

// whose returns the caller in a directory's name, which is "caller-id".
func whose(name string) string {
	who, _, _ := strings.Cut(name, "-")
	return who
}

// hold locks a directory, and makes it if asked.
func (f folder) hold(name string, mayMake bool) (d *directory, err error) {
	d = &directory{name: name, dir: f.path(dataDir, name)}
	for range 100 { // a sweep may take a directory that has no lock yet
		if mayMake {
			if err := makeDir(f.path(dataDir)); err != nil {
				return nil, err
			}
			if err := os.Mkdir(d.dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
				return nil, err
			}
		}
		d.lock, err = lockFile(d.path(lockName), func(l *flock.Flock) (bool, error) { return true, l.RLock() })
		if !errors.Is(err, ErrBusy) && (!mayMake || !errors.Is(err, fs.ErrNotExist)) {
			break
		}
	}
	return d, err
}

// trash renames a directory, so that nothing finds it half deleted.
func trash(dir string) (string, error) {
	to := filepath.Join(filepath.Dir(dir), trashPrefix+rand.Text())
	return to, os.Rename(dir, to)
}
