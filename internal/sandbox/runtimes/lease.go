package runtimes

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// A Lease is a private directory that stands for a running brig. It holds a lock that ends with the process,
// so that another brig can tell what the dead have left from what the living use.
type Lease struct {
	Dir  string
	lock *flock.Flock
}

// ID names the lease.
func (l *Lease) ID() string { return filepath.Base(l.Dir) }

// TakeLease makes a lease in parent. First it calls sweep with the ID of each dead one there, and removes
// that lease unless sweep fails.
func TakeLease(parent string, sweep func(id string) error) (*Lease, error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	guard := guardOf(parent)
	if err := guard.Lock(); err != nil {
		return nil, err
	}
	defer guard.Close()
	entries, err := os.ReadDir(parent)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if !e.IsDir() {
			continue
		}
		other := leaseAt(filepath.Join(parent, e.Name()))
		if dead, _ := other.lock.TryLock(); dead && sweep(other.ID()) == nil {
			_ = other.remove() // the next start tries again
		}
		other.lock.Close()
	}
	l := leaseAt(filepath.Join(parent, strings.ToLower(rand.Text()[:16])))
	if err := os.Mkdir(l.Dir, 0o700); err != nil {
		return nil, err
	}
	return l, l.lock.Lock()
}

func leaseAt(dir string) *Lease { return &Lease{dir, flock.New(filepath.Join(dir, "lock"))} }

// Release removes the directory.
func (l *Lease) Release() error {
	guard := guardOf(filepath.Dir(l.Dir))
	defer guard.Close()
	_ = guard.Lock() // it fails where the whole cache has been deleted
	return l.remove()
}

func (l *Lease) remove() error { return errors.Join(l.lock.Close(), os.RemoveAll(l.Dir)) }

// guardOf returns the lock that keeps a lease from being taken for dead while it is made or removed.
func guardOf(parent string) *flock.Flock { return flock.New(filepath.Join(parent, ".guard")) }

// Abandon leaves the lease as a dead brig's, for the next start to sweep.
func (l *Lease) Abandon() { l.lock.Close() }
