package mirror

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

// A cache is a directory that several processes share:
//
//	v1/blobs/SHA256   contents, named by their digest
//	v1/keys/SHA256    an entry in JSON, named by the digest of its key
//	v1/tmp/           drafts, which become the above by a rename
//	v1/locks/         one for each key that is being fetched
//	v1/used           no less than the bytes of the first three, kept under v1/lock
//
// Any file may vanish at any time. An entry that lacks a part is fetched again.
type cache struct {
	dir string
	max int64
	mu  sync.Mutex // taken before v1/lock
}

func newCache(dir string, limit int64) *cache {
	if dir != "" {
		dir = filepath.Join(dir, "v1")
	}
	return &cache{dir: dir, max: limit}
}

// An entry is what the cache knows of a key.
type entry struct {
	// Upstream is a digest of the addresses that were asked.
	Upstream string    `json:"upstream"`
	Fetched  time.Time `json:"fetched"`
	// From is the position of the address that answered.
	From int    `json:"from,omitempty"`
	ETag string `json:"etag,omitempty"`
	// Parts is empty where the upstream has no such thing.
	Parts []blob `json:"parts,omitempty"`

	files []*os.File // the parts, open so that eviction cannot take them
}

type blob struct {
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
}

func (e *entry) close() {
	if e != nil {
		for _, f := range e.files {
			_ = f.Close()
		}
	}
}

// read returns a reader of one part, from its start.
func (e *entry) read(part int) io.Reader {
	return io.NewSectionReader(e.files[part], 0, e.Parts[part].Size)
}

func digestOf(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

func (c *cache) path(names ...string) string { return filepath.Join(c.dir, filepath.Join(names...)) }

// get returns an entry, which the caller closes, or nil.
func (c *cache) get(key string) *entry {
	if c.dir == "" {
		return nil
	}
	name, e := c.path("keys", digestOf(key)), &entry{}
	if data, err := os.ReadFile(name); err != nil || json.Unmarshal(data, e) != nil {
		return nil
	}
	touch(name)
	for _, part := range e.Parts {
		f, err := os.Open(c.path("blobs", part.SHA256))
		if err != nil {
			e.close()
			return nil
		}
		e.files = append(e.files, f)
		if info, err := f.Stat(); err != nil || info.Size() != part.Size {
			e.close()
			return nil
		}
		touch(f.Name())
	}
	return e
}

// touch marks a file as used. A cache that is read-only still serves.
func touch(name string) { _ = os.Chtimes(name, time.Time{}, time.Now()) }

func (c *cache) put(key string, e *entry) error {
	d, err := c.draft()
	if err != nil {
		return err
	}
	defer d.discard()
	if err := json.NewEncoder(d).Encode(e); err != nil {
		return err
	}
	return d.rename(c.path("keys", digestOf(key)))
}

// lock waits until nobody else, in any process, is fetching a key.
func (c *cache) lock(ctx context.Context, key string) (unlock func(), err error) {
	if c.dir == "" {
		return nil, refuse("cache", "The package mirror has no directory for its cache.")
	}
	for _, dir := range []string{"blobs", "keys", "tmp", "locks"} {
		if err := os.MkdirAll(c.path(dir), 0o700); err != nil {
			return nil, cacheError(err)
		}
	}
	l := flock.New(c.path("locks", digestOf(key)))
	if _, err := l.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return nil, cacheError(err)
	}
	return func() {
		// Whoever locks the removed file finds the entry. At worst, after a failure, two fetch it at once.
		_ = os.Remove(l.Path())
		_ = l.Unlock()
	}, nil
}
