package mirror

import (
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/gofrs/flock"
)

// abandonedAfter is far longer than a download may stall, so a draft of that age is a dead process's.
const abandonedAfter = 5 * stallTimeout

// onDisk rounds a size up to whole blocks, so that the bound holds for many small files too.
func onDisk(size int64) int64 { return (size + 4095) &^ 4095 }

func (c *cache) locked(do func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := flock.New(c.path("lock"))
	if err := l.Lock(); err != nil {
		return err
	}
	defer l.Unlock() //nolint:errcheck // closing the file unlocks it
	return do()
}

// makeRoom lets take add some bytes to the cache. Files are counted only when the running total says that it is full.
func (c *cache) makeRoom(bytes int64, take func() error) error {
	return c.locked(func() error {
		text, _ := os.ReadFile(c.path("used"))
		used, err := strconv.ParseInt(string(text), 10, 64)
		if err != nil || used+bytes > c.max {
			if used, err = c.evict(bytes); err != nil {
				return err
			}
		}
		if err := os.WriteFile(c.path("used"), strconv.AppendInt(nil, used+bytes, 10), 0o600); err != nil {
			return err
		}
		return take()
	})
}

// evict removes the files that were used longest ago, until some more bytes fit. It returns the size of the rest.
func (c *cache) evict(bytes int64) (used int64, err error) {
	type file struct {
		name string
		size int64
		used time.Time
	}
	var files []file
	var drafts int64
	for _, dir := range []string{"tmp", "keys", "blobs"} {
		entries, err := os.ReadDir(c.path(dir))
		if err != nil {
			return 0, err
		}
		for _, e := range entries {
			info, err := e.Info()
			if err != nil {
				continue
			}
			f := file{c.path(dir, e.Name()), onDisk(info.Size()), info.ModTime()}
			switch {
			case dir != "tmp":
				files = append(files, f)
			case time.Since(f.used) > abandonedAfter && os.Remove(f.name) == nil:
				continue
			default:
				drafts += f.size
			}
			used += f.size
		}
	}
	if drafts+bytes > c.max {
		return 0, errFull
	}
	// A twentieth is left free, so that the next download need not count again.
	goal := c.max - c.max/20 - bytes
	if goal < drafts {
		goal = c.max - bytes
	}
	slices.SortFunc(files, func(a, b file) int { return a.used.Compare(b.used) })
	for _, f := range files {
		if used > goal && os.Remove(f.name) == nil {
			used -= f.size
		}
	}
	if used+bytes > c.max {
		return 0, errFull
	}
	return used, nil
}
