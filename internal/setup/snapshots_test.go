package setup

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/store/snapshot"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestSnapshotSettingsReachTheStore(t *testing.T) {
	dir := t.TempDir()
	f, err := config.Parse(filepath.Join(dir, "brig.toml"), []byte("[snapshots]\ndir = 'kept'\nquota = '1KiB'\nmax_per_caller = 1\nlifetime = '2h'"))
	testenv.Check(t, err)
	store, err := Snapshots(Settings{File: f}, nil)
	testenv.Check(t, err)
	defer store.Close()
	save := func(size int) (*snapshot.Held, error) {
		d, err := store.Begin(t.Context(), caller.Identity{}, nil)
		if err != nil {
			return nil, err
		}
		_, _ = d.Layer().Write(make([]byte, size))
		return d.Commit(t.Context(), snapshot.Record{})
	}
	_, tooLarge := save(1025)
	h, err := save(1000)
	testenv.Check(t, err)
	defer h.Release()
	_, tooMany := save(1)
	_, err = os.Stat(filepath.Join(dir, "kept"))
	if err != nil || !errors.Is(tooLarge, brig.ErrTooLarge) || !errors.Is(tooMany, brig.ErrTooLarge) || h.Expires.Sub(h.Created) != 2*time.Hour {
		t.Errorf("got %v, %v, %v and %v", err, tooLarge, tooMany, h.Expires)
	}
}
