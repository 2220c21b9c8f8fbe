package usage

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
)

const version = 1

type contents struct {
	Version int     `json:"version"`
	ID      string  `json:"id"`
	Callers []entry `json:"callers"`
}

type entry struct {
	Name string `json:"name"`
	ID   string `json:"id"`
	Totals
	// Held is the last writer's, and holds only while that runs.
	Held Room `json:"held,omitzero"`
}

func (e entry) who() caller.Identity { return caller.Identity{Name: e.Name, ID: e.ID} }

func (e entry) compare(o entry) int {
	return cmp.Or(cmp.Compare(e.Name, o.Name), cmp.Compare(e.ID, o.ID))
}

// A folder holds the totals, a lock for changing them, and one that each running writer shares.
type folder string

const totalsFile, changeLock, runningLock = "totals.json", "change.lock", "running.lock"

func folderOf(h home.Home) (folder, error) {
	dir, err := h.State("usage")
	if err != nil {
		return "", fault.New(brig.ErrInternal, "finding the usage: %w", err)
	}
	return folder(dir), nil
}

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (f folder) read() (contents, error) {
	data, err := os.ReadFile(f.path(totalsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return contents{Version: version}, nil
	} else if err != nil {
		return contents{}, fault.New(brig.ErrInternal, "reading the callers' usage: %w", err)
	}
	return decode(f.path(totalsFile), data)
}

func decode(name string, data []byte) (c contents, _ error) {
	err := json.Unmarshal([]byte(strings.TrimPrefix(string(data), "\uFEFF")), &c)
	if c.Version > version {
		return contents{}, fault.New(brig.ErrUnsupported, "%s has version %d and this brig reads version %d: upgrade brig", name, c.Version, version)
	}
	sound := err == nil && c.Version == version
	for _, e := range c.Callers {
		sound = sound && min(e.Runs, e.Sessions, int64(e.CPU), e.Traffic, int64(e.PeriodCPU), e.PeriodTraffic) >= 0
	}
	if !sound {
		return contents{}, fault.Hint(fault.New(brig.ErrInternal, "%s is damaged", name), "restore it, or remove it to count every caller's usage from zero")
	}
	return c, nil
}

func (f folder) change(edit func(*contents)) error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	lock := flock.New(f.path(changeLock))
	defer lock.Close()
	if err := lock.Lock(); err != nil {
		return err
	}
	c, err := f.read()
	if err != nil {
		return err
	}
	edit(&c)
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	drafts, _ := fs.Glob(os.DirFS(string(f)), ".new-*") // of a writer that was killed
	for _, name := range drafts {
		os.Remove(f.path(name))
	}
	return home.WriteFile(f.path(totalsFile), append(data, '\n'))
}

// announce returns nil if it fails.
func (f folder) announce() *flock.Flock {
	lock := flock.New(f.path(runningLock))
	if lock.RLock() != nil {
		return nil
	}
	return lock
}

func (f folder) hasWriter() bool {
	lock := flock.New(f.path(runningLock), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryLock()
	return err == nil && !free
}

// Read returns what a home's daemon has last saved of each of the callers, beside their quotas.
func Read(h home.Home, quotas Quotas, callers []caller.Identity) ([]brig.CallerUsage, error) {
	f, err := folderOf(h)
	if err != nil {
		return nil, err
	}
	stored, err := f.read()
	entries, running := map[caller.Identity]entry{}, f.hasWriter()
	for _, e := range stored.Callers {
		if !running {
			e.Held = Room{}
		}
		entries[e.who()] = e
	}
	all := make([]brig.CallerUsage, len(callers))
	for i, who := range callers {
		e, q := entries[who], quotas.For(who.Name)
		e.enter(q.periodEnds(time.Now()))
		all[i] = describe(who.Name, e.Totals, e.Held, q)
	}
	return all, err
}
