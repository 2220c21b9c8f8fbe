// Package snapshot stores snapshots and paused sessions, in a folder that several processes may share or,
// for a fleet, in a Backend. docs/reference/snapshots.md describes the format.
//
// A snapshot is a directory of files and a record. Writing the record makes it exist, and deleting the record
// removes it. Whoever builds or uses the directory holds a lock in it, so a directory with neither a record
// nor a holder is garbage, wherever a process died.
package snapshot

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// Config is what a Store is made of. Zero takes the default.
type Config struct {
	// Dir is made when it is first needed, for its owner alone.
	Dir string
	// Quota bounds each caller's bytes, before compression and with a shared layer counted once. The default is 10 GiB.
	Quota int64
	// Quotas replace it, by the caller's name or for "*".
	Quotas map[string]int64
	// MaxPerCaller bounds each caller's snapshots and paused sessions together. The default is 1000.
	MaxPerCaller int
	// Lifetime is for a record that does not say when it expires. The default is 7 days.
	Lifetime time.Duration
	// Shared, if set, holds the snapshots, and Dir is a cache.
	Shared Backend
}

// A Store is safe for concurrent use.
type Store struct {
	config Config
	// folder has this machine's locks, and is the index unless Shared is.
	folder folder
	index  Index

	verified verified
	sweeper  sweeper
	// changes counts this process's edits of the index.
	changes   atomic.Uint64
	summaries summaries
	lost      func(r *Record, revoked bool)
}

// New touches no disk and starts nothing.
func New(c Config) *Store {
	c.Quota, c.MaxPerCaller, c.Lifetime = cmp.Or(c.Quota, 10<<30), cmp.Or(c.MaxPerCaller, 1000), cmp.Or(c.Lifetime, 7*24*time.Hour)
	c.Dir = cmp.Or(c.Dir, "/proc/brig-has-no-home") // nothing can be made there, and the working directory is not to be trusted
	s := &Store{config: c, folder: folder(c.Dir), index: folder(c.Dir)}
	if c.Shared != nil { // apart, so that neither kind of store takes the other's directories for garbage
		s.folder, s.index = folder(filepath.Join(c.Dir, "fleet")), c.Shared
	}
	return s
}

func notFound(id string) error {
	return fault.Hint(fault.Refuse(brig.ErrNotFound, "there is no snapshot %.60q", id), "it may have expired or been removed: list the snapshots")
}

func damaged(id, file, how string) error {
	return fault.Hint(fault.Refuse(brig.ErrInternal, "snapshot %s is %w: %s %s", id, ErrDamaged, file, how), "remove it, and use another")
}

// ErrDamaged is in the error for a snapshot that is not as it was saved.
var ErrDamaged = errors.New("damaged")

// explain names a full disk.
func explain(err error) error {
	if _, known := errors.AsType[*brig.Error](err); !known && (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)) {
		return fault.Hint(fault.New(brig.ErrTooLarge, "the disk that holds snapshots is full: %w", err), "remove some snapshots, or give snapshots.dir a larger disk")
	}
	return err
}

// get returns a record, even an expired one.
func (s *Store) get(ctx context.Context, who, id string) (*Record, error) {
	if !isID(id) {
		return nil, notFound(id)
	}
	data, err := s.index.Get(ctx, who, id)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, notFound(id)
	} else if err != nil {
		return nil, err
	}
	return decode(who, id, data)
}

// A shelf is all that the index has for one caller.
type shelf struct {
	who string
	// records are those in force. stale ones have expired, or are pauses that have been superseded.
	records, stale []*Record
	// unread says why each of the others cannot be read.
	unread   map[string]error
	pointers map[string]string
}

func (s *Store) shelf(ctx context.Context, who string) (*shelf, error) {
	values, err := s.index.Scan(ctx, who)
	sh := &shelf{who: who, unread: map[string]error{}, pointers: map[string]string{}}
	for name, value := range values {
		if !isID(name) {
			sh.pointers[name] = string(value)
			continue
		}
		switch r, err := decode(who, name, value); {
		case err != nil:
			sh.unread[name] = err
		case r.Session != "" && isSuperseded(r, values):
			sh.stale = slices.Insert(sh.stale, 0, r) // to be dropped before what superseded it
		case r.expired():
			sh.stale = append(sh.stale, r)
		default:
			sh.records = append(sh.records, r)
		}
	}
	return sh, err
}

// List returns a caller's and owner's snapshots, the oldest first, without receipts or paused sessions.
func (s *Store) List(ctx context.Context, who caller.Identity, owner string) ([]brig.Snapshot, error) {
	s.Wake()
	sh, err := s.shelf(ctx, keyOf(who))
	if err != nil {
		return nil, err
	}
	list := []brig.Snapshot{}
	for _, r := range sh.records {
		if r.Owner == owner && r.Session == "" {
			r.Receipt = nil
			list = append(list, r.Snapshot)
		}
	}
	slices.SortFunc(list, func(a, b brig.Snapshot) int { return cmp.Or(a.Created.Compare(b.Created), strings.Compare(a.ID, b.ID)) })
	return list, nil
}

// Remove removes a snapshot or a pause for good, even a damaged one. Of several calls for one, all but the
// first get not_found. Its files go when nothing holds them.
func (s *Store) Remove(ctx context.Context, who caller.Identity, owner, id string) error {
	key := keyOf(who)
	if _, err := s.get(ctx, key, id); errors.Is(err, brig.ErrNotFound) {
		return err
	}
	err := s.change(ctx, key, func(sh *shelf) error {
		found := slices.IndexFunc(sh.records, func(r *Record) bool { return r.ID == id && r.Owner == owner })
		switch why := sh.unread[id]; {
		case found >= 0:
			return s.drop(ctx, sh, sh.records[found])
		case why == nil:
			return notFound(id)
		case !errors.Is(why, ErrDamaged):
			return why
		}
		return s.index.Delete(ctx, key, id)
	})
	if err == nil {
		s.collect(ctx, key+"-"+id)
	}
	return err
}

// RemoveCaller removes all of a caller's snapshots and pauses.
func (s *Store) RemoveCaller(ctx context.Context, who caller.Identity) error {
	key := keyOf(who)
	if values, err := s.index.Scan(ctx, key); err != nil || len(values) == 0 {
		return err
	}
	err := s.change(ctx, key, func(sh *shelf) (err error) {
		for id := range sh.unread {
			err = errors.Join(err, s.index.Delete(ctx, key, id))
		}
		if clear(sh.unread); err != nil {
			return err
		}
		for _, r := range slices.Concat(sh.records, sh.stale) {
			failed := s.drop(ctx, sh, r)
			if err = errors.Join(err, failed); failed == nil && r.Session != "" && !r.expired() && s.lost != nil {
				s.lost(r, true)
			}
		}
		return err
	})
	return errors.Join(err, s.Sweep(ctx))
}

// change calls edit while nobody else may change a caller's part of the index.
func (s *Store) change(ctx context.Context, who string, edit func(*shelf) error) error {
	release, err := await(ctx, s.index, "caller-"+who)
	if err != nil {
		return explain(err)
	}
	defer release()
	defer s.changes.Add(1)
	sh, err := s.shelf(ctx, who)
	if err == nil {
		err = edit(sh)
	}
	return explain(err)
}

// drop deletes a record, and then what only it needed. What the second step leaves, Sweep finds.
func (s *Store) drop(ctx context.Context, sh *shelf, r *Record) error {
	// A superseded pause goes first, or it would come back into force.
	for _, old := range slices.Clone(sh.stale) {
		if r.Session != "" && old.Session == r.Session && !slices.Contains(sh.stale, r) {
			if err := s.drop(ctx, sh, old); err != nil {
				return err
			}
		}
	}
	if err := s.index.Delete(ctx, sh.who, r.ID); err != nil {
		return err
	}
	if r.Session != "" && r.expired() && s.lost != nil {
		s.lost(r, false)
	}
	isIt := func(other *Record) bool { return other == r }
	sh.records, sh.stale = slices.DeleteFunc(sh.records, isIt), slices.DeleteFunc(sh.stale, isIt)
	if r.Session != "" {
		_ = s.mendPointers(ctx, sh)
	}
	if s.config.Shared != nil {
		_ = s.dropBlobs(ctx, sh, slices.Collect(maps.Keys(r.sizes())))
	}
	return nil
}

// ImagesInUse returns the digests of the images under every caller's snapshots and pauses, sorted.
func (s *Store) ImagesInUse(ctx context.Context) ([]string, error) {
	callers, err := s.index.Callers(ctx)
	if err != nil {
		return nil, err
	}
	used := map[string]bool{}
	for _, who := range callers {
		sh, err := s.shelf(ctx, who)
		if err != nil {
			return nil, err
		}
		for _, why := range sh.unread {
			if !errors.Is(why, ErrDamaged) {
				return nil, why
			}
		}
		for _, r := range sh.records {
			used[r.ImageDigest] = true
		}
	}
	delete(used, "")
	return slices.Sorted(maps.Keys(used)), nil
}

func names(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var list []string
	for _, e := range entries {
		list = append(list, e.Name())
	}
	return list, unlessMissing(err)
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
