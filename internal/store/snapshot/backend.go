package snapshot

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"time"
)

// An Index holds small values for each caller, and locks. Callers and names are made of letters, digits,
// "-" and "_". What is missing is fs.ErrNotExist, except that deleting it is no error.
type Index interface {
	Get(ctx context.Context, who, name string) ([]byte, error)
	// Put and Delete are atomic, and durable when they return. The store holds the caller's lock for them.
	Put(ctx context.Context, who, name string, value []byte) error
	Delete(ctx context.Context, who, name string) error
	Scan(ctx context.Context, who string) (map[string][]byte, error)
	// Callers lists those that have anything stored.
	Callers(ctx context.Context) ([]string, error)
	// TryLock takes a lock, or returns ErrBusy. A lock is freed when its holder dies.
	TryLock(ctx context.Context, name string) (release func(), err error)
}

// A Backend holds a fleet's snapshots: an index, and each caller's files by their sums.
type Backend interface {
	Index
	// Upload is atomic, and does nothing if the file is there.
	Upload(ctx context.Context, who, sum string, content io.Reader) error
	Download(ctx context.Context, who, sum string, to io.Writer) error
	Discard(ctx context.Context, who, sum string) error
	// Uploads returns the times at which a caller's files were uploaded, by sum.
	Uploads(ctx context.Context, who string) (map[string]time.Time, error)
	// Tidy removes the backend's own garbage from before a time, such as the pieces of an unfinished upload.
	Tidy(ctx context.Context, before time.Time) error
}

// ErrBusy says that somebody else has a lock, or a claim.
var ErrBusy = errors.New("in use elsewhere")

func await(ctx context.Context, index Index, name string) (release func(), err error) {
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
		if release, err = index.TryLock(ctx, name); !errors.Is(err, ErrBusy) {
			return release, err
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

// upload gives the backend those of a directory's files that it lacks.
func (s *Store) upload(ctx context.Context, who string, d *directory, files []File) error {
	if s.config.Shared == nil {
		return nil
	}
	for _, file := range files {
		f, err := os.Open(d.path(file.Name))
		if err != nil {
			return err
		}
		err = s.config.Shared.Upload(ctx, who, file.SHA256, f)
		if f.Close(); err != nil {
			return err
		}
	}
	return nil
}

// dropBlobs discards those of the files that no record names.
func (s *Store) dropBlobs(ctx context.Context, sh *shelf, sums []string) (err error) {
	if len(sh.unread) > 0 {
		return nil
	}
	named := map[string]int64{}
	for _, r := range sh.records {
		maps.Copy(named, r.sizes())
	}
	for _, sum := range sums {
		if _, needed := named[sum]; !needed {
			err = errors.Join(err, s.config.Shared.Discard(ctx, sh.who, sum))
		}
	}
	return err
}

// fetch puts a file in the cache, from another of the caller's snapshots there or else from the backend.
func (s *Store) fetch(ctx context.Context, who, id string, d *directory, file File) error {
	release, err := await(ctx, s.folder, "fetch-"+who+file.SHA256)
	if err != nil {
		return err
	}
	defer release()
	if s.verified.check(ctx, id, d, file) == nil {
		return nil
	}
	name, part := d.path(file.Name), d.path("part-"+file.SHA256)
	defer os.Remove(part)
	if err := errors.Join(unlessMissing(os.Remove(name)), unlessMissing(os.Remove(part)), os.MkdirAll(d.path(memoryPrefix), 0o700)); err != nil {
		return err
	}
	others, _ := names(s.folder.path(dataDir))
	for _, other := range others {
		if whose(other) == who && os.Link(s.folder.path(dataDir, other, file.Name), name) == nil {
			if s.verified.check(ctx, id, d, file) == nil {
				return nil
			}
			os.Remove(name)
		}
	}
	f, err := create(part)
	if err != nil {
		return err
	}
	err = errors.Join(s.config.Shared.Download(ctx, who, file.SHA256, f), f.Close())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return damaged(id, file.Name, "is missing")
	case errors.Is(err, ErrDamaged):
		return damaged(id, file.Name, "does not match its checksum")
	case err != nil:
		return err
	}
	if err := os.Rename(part, name); err != nil {
		return err
	}
	return s.verified.check(ctx, id, d, file)
}
