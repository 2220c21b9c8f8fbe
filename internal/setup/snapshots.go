package setup

import (
	"cmp"

	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/store/snapshot"
)

// Snapshots returns the store that [snapshots] describes, and touches no disk. shared is nil outside a fleet.
func Snapshots(s Settings, shared snapshot.Backend) (_ *snapshot.Store, err error) {
	f := cmp.Or(s.File, &config.File{})
	t := f.Snapshots
	if t.Quota < 0 || t.Lifetime.Duration < 0 {
		return nil, f.Mistake("in [snapshots], quota or lifetime is negative")
	}
	dir := f.Resolve(t.Dir)
	if dir == "" {
		dir, _ = s.Home.State("snapshots") // without a home, the store says so when it is used
	}
	quotas := map[string]int64{}
	for name, q := range s.Quotas {
		quotas[name] = q.Snapshots
	}
	return snapshot.New(snapshot.Config{Dir: dir, Quota: int64(t.Quota), Quotas: quotas, MaxPerCaller: int(t.MaxPerCaller), Lifetime: t.Lifetime.Duration, Shared: shared}), nil
}
