package snapshot

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

const (
	// cacheLifetime is how long a worker keeps its copy of a snapshot that nothing uses.
	cacheLifetime = time.Hour
	// uploadGrace is how long a fleet keeps a file that no record names yet.
	uploadGrace = time.Hour
	// sweepGap is the least time between two sweeps, and sweepAge how old the last may be when the store is used.
	sweepGap = time.Minute
	sweepAge = 10 * time.Minute
)

// A sweeper has one timer, which is set only while something is due.
type sweeper struct {
	mu        sync.Mutex
	timer     *time.Timer
	due, last time.Time
	closed    bool
	running   sync.WaitGroup
}

// Wake sweeps in the background if that has not been done lately.
func (s *Store) Wake() {
	w := &s.sweeper
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.last) > sweepAge {
		s.startSweep()
	}
}

func (s *Store) startSweep() {
	if w := &s.sweeper; !w.closed {
		w.last = time.Now()
		w.running.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), sweepAge)
			defer cancel()
			if s.Sweep(ctx) != nil {
				s.sweepBy(time.Now().Add(sweepAge))
			}
		})
	}
}

func (s *Store) sweepBy(at time.Time) {
	w := &s.sweeper
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed || !w.due.IsZero() && !at.Before(w.due) {
		return
	}
	if w.timer != nil {
		w.timer.Stop()
	}
	w.due = at
	w.timer = time.AfterFunc(max(time.Until(at), sweepGap-time.Since(w.last)), func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.due = time.Time{}
		s.startSweep()
	})
}

// Close ends the sweeps in the background, and waits for one that is under way. What is held stays usable.
func (s *Store) Close() {
	w := &s.sweeper
	w.mu.Lock()
	if w.closed = true; w.timer != nil {
		w.timer.Stop()
	}
	w.mu.Unlock()
	w.running.Wait()
}

// Sweep removes what has expired and what dead processes left. A store that is in use calls it by itself.
// Call Wake when a daemon starts, so that snapshots expire even if none is used.
func (s *Store) Sweep(ctx context.Context) error {
	callers, err := s.index.Callers(ctx)
	if err != nil {
		return err
	}
	for _, who := range callers {
		err = errors.Join(err, s.change(ctx, who, func(sh *shelf) error { return s.sweepShelf(ctx, sh) }))
	}
	if s.config.Shared != nil {
		err = errors.Join(err, s.config.Shared.Tidy(ctx, time.Now().Add(-uploadGrace)))
	}
	dirs, failed := names(s.folder.path(dataDir))
	for _, name := range dirs {
		_, failed := s.removeIfUnused(ctx, name)
		err = errors.Join(err, failed)
	}
	unpacked, _ := names(s.folder.path(unpackedDir))
	err = errors.Join(err, failed, s.sweepUnpacked(ctx, unpacked))
	locks, _ := names(s.folder.path(locksDir))
	for _, name := range locks {
		if release, err := s.folder.TryLock(ctx, name); err == nil {
			release()
		}
	}
	return err
}

func (s *Store) sweepShelf(ctx context.Context, sh *shelf) (err error) {
	for _, r := range slices.Clone(sh.stale) {
		if err := s.drop(ctx, sh, r); err != nil {
			return err
		}
	}
	for _, r := range sh.records {
		s.sweepBy(r.Expires)
	}
	if err = s.mendPointers(ctx, sh); s.config.Shared == nil {
		os.Remove(s.folder.path(indexDir, sh.who)) // if it is empty
		return err
	}
	uploads, failed := s.config.Shared.Uploads(ctx, sh.who)
	var old []string
	for sum, at := range uploads {
		if time.Since(at) > uploadGrace {
			old = append(old, sum)
		}
	}
	return errors.Join(err, failed, s.dropBlobs(ctx, sh, old))
}

// collect deletes a directory and its unpacked layers, if nothing needs them. What it leaves, Sweep finds.
func (s *Store) collect(ctx context.Context, name string) {
	layers, _ := s.removeIfUnused(ctx, name)
	_ = s.sweepUnpacked(ctx, layers)
}

// isWanted reports whether a directory has a record and, in a cache, has been used lately.
func (s *Store) isWanted(ctx context.Context, name string) (bool, error) {
	who, id, _ := strings.Cut(name, "-")
	if !isID(id) {
		return who != "work", nil // what brig did not make is left alone
	}
	if _, err := s.index.Get(ctx, who, id); err != nil || s.config.Shared == nil {
		return !errors.Is(err, fs.ErrNotExist), unlessMissing(err)
	}
	info, err := os.Stat(s.folder.path(dataDir, name))
	if err != nil || time.Since(info.ModTime()) > cacheLifetime {
		return false, unlessMissing(err)
	}
	s.sweepBy(info.ModTime().Add(cacheLifetime))
	return true, nil
}

// removeIfUnused returns the layers of the directory that it removed.
func (s *Store) removeIfUnused(ctx context.Context, name string) (layers []string, err error) {
	d := &directory{name: name, dir: s.folder.path(dataDir, name)}
	if strings.HasPrefix(name, trashPrefix) {
		return nil, os.RemoveAll(d.dir)
	}
	if wanted, err := s.isWanted(ctx, name); wanted || err != nil {
		return nil, err
	}
	lock, err := lockFile(d.path(lockName), (*flock.Flock).TryLock)
	if errors.Is(err, ErrBusy) {
		return nil, nil
	} else if err != nil {
		return nil, unlessMissing(err)
	}
	defer lock.Close()
	// It may have been a draft a moment ago.
	if wanted, err := s.isWanted(ctx, name); wanted || err != nil {
		return nil, err
	}
	if runtime.GOOS == "windows" { // which renames a directory only while nothing in it is open
		lock.Close()
	}
	layers, _ = layersIn(d.dir)
	trashed, err := trash(d.dir)
	if err != nil {
		return nil, unlessMissing(err)
	}
	lock.Close()
	s.verified.forget(name)
	return layers, os.RemoveAll(trashed)
}
