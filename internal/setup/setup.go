// Package setup builds an engine from the configuration file and a front end's settings.
package setup

import (
	"cmp"
	"path"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/budget"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/egress/broker/grantfile"
	"github.com/brig-sandbox/brig/internal/egress/network"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/engine/pool"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/store/keys"
	"github.com/brig-sandbox/brig/internal/store/snapshot"
	"github.com/brig-sandbox/brig/internal/store/usage"
)

// Settings are what a front end adds to the configuration file.
type Settings struct {
	File *config.File
	Home home.Home
	// Providers replaces the file's list. Fallback is used where both are empty.
	Providers, Fallback []string
	// MinTier can only raise the file's floor.
	MinTier brig.Tier

	// OneShot is set by a command that makes a few runs and exits: evidence is cached between processes.
	OneShot bool
	// Daemon is set by a long-lived server: sandboxes are prepared ahead unless the file says otherwise.
	Daemon bool
	// SaveSessions makes the engine save its live sessions when it closes. SharedSnapshots is a fleet's store.
	SaveSessions    bool
	SharedSnapshots snapshot.Backend
	// Patience is how long a call waits for room on the machine while nobody gets any. Zero takes the default.
	Patience time.Duration
	// Quotas are those of a daemon that has callers.
	Quotas usage.Quotas
	// InProcess lets the wasm provider run code inside this process. The stored key is then never loaded.
	InProcess bool

	// Adjust has the last word on the engine's configuration.
	Adjust []func(*engine.Config) error
}

// Engine builds an engine. Nothing is probed or started yet.
func Engine(s Settings) (*engine.Engine, error) {
	c, err := engineConfig(s)
	for _, adjust := range s.Adjust {
		if err == nil {
			err = adjust(&c)
		}
	}
	if err != nil {
		return nil, fault.Before(err)
	}
	return engine.New(c), nil
}

func engineConfig(s Settings) (c engine.Config, err error) {
	s.File = cmp.Or(s.File, &config.File{})
	c.Home, c.Patience = s.Home, s.Patience
	if c.MinTier, err = Floor(s); err != nil {
		return c, err
	}
	if c.Ceilings, err = ceilings(s.File); err != nil {
		return c, err
	}
	if c.Sessions, err = sessions(s.File); err != nil {
		return c, err
	}
	if c.Grants, err = grantfile.Load(s.File); err != nil {
		return c, err
	}
	if c.Networks, err = network.Load(s.File, s.Home); err != nil {
		return c, err
	}
	if c.ImageCallers, err = imageCallers(s.File); err != nil {
		return c, err
	}
	if c.Snapshots, err = Snapshots(s, s.SharedSnapshots); err != nil {
		return c, err
	}
	c.Sessions.Persist, c.Sessions.SaveAll = s.File.Snapshots.Lifetime.Duration, s.SaveSessions
	made, err := ForProviders(s)
	if err != nil {
		return c, err
	}
	names := s.Providers
	for _, otherwise := range [][]string{s.File.Providers, s.Fallback} {
		if len(names) == 0 {
			names = otherwise
		}
	}
	c.Languages = made.Languages
	if c.Providers, err = providers(names, made); err != nil {
		return c, err
	}
	c.Compiled.Dir, _ = s.Home.Cache("compiled") // without a home, nothing is kept
	c.Compiled.Bytes = int64(*cmp.Or(s.File.CompileCache, new(units.Size(1<<30))))
	if c.OneShot = s.OneShot; s.OneShot {
		if c.EvidenceDir, err = s.Home.Cache("evidence"); err != nil {
			return c, err
		}
	}
	var store *keys.Store
	if !s.InProcess {
		store = new(KeyStore(s))
	}
	c.Receipts = engine.NewReceipts(store, s.File.Resolve(s.File.Receipts.Log), s.File.Resolve(s.File.Receipts.Tree))
	c.Pool, err = newPool(s)
	return c, err
}

// Floor returns the higher of the file's floor and the front end's.
func Floor(s Settings) (floor brig.Tier, err error) {
	if name := s.File.MinTier; name != "" {
		if err := floor.UnmarshalText([]byte(name)); err != nil {
			return 0, s.File.Mistake("min_tier: %w", err)
		}
	}
	return max(floor, s.MinTier), nil
}

// Languages returns the languages that an engine with these settings would know.
func Languages(s Settings) (*language.Set, error) { return language.NewSet(s.File.Languages, s.Home) }

// KeyStore returns where the signing key is kept.
func KeyStore(s Settings) keys.Store {
	return keys.Store{Home: s.Home, File: s.File.Resolve(s.File.Receipts.Key)}
}

func ceilings(f *config.File) (brig.Limits, error) {
	m := f.MaxLimits
	if min(m.Memory, m.Disk, m.Output, m.Keep, m.Stack, m.File) < 0 {
		return brig.Limits{}, f.Mistake("a size in max_limits is negative")
	}
	return brig.Limits{
		CPU: m.CPU.Duration, ExtraCPU: m.ExtraCPU.Duration, Wall: m.Wall.Duration, MemoryBytes: int64(m.Memory),
		Processes: int64(m.Processes), DiskBytes: int64(m.Disk), OutputBytes: int64(m.Output), KeepBytes: int64(m.Keep),
		StackBytes: int64(m.Stack), OpenFiles: int64(m.OpenFiles), FileBytes: int64(m.File),
	}, nil
}

func sessions(f *config.File) (engine.SessionConfig, error) {
	t := f.Sessions
	if t.MaxLifetime.Duration > 0 && t.Lifetime.Duration > t.MaxLifetime.Duration {
		return engine.SessionConfig{}, f.Mistake("in [sessions], lifetime is longer than max_lifetime")
	}
	return engine.SessionConfig{
		Idle: t.Idle.Duration, Lifetime: t.Lifetime.Duration, MaxLifetime: t.MaxLifetime.Duration,
		PerCaller: int(t.PerCaller), Total: int(t.Total),
		InterruptGrace: t.InterruptGrace.Duration, KeepReceipts: t.KeepReceipts.Duration, BackgroundCPU: t.BackgroundCPU.Duration,
	}, nil
}

func imageCallers(f *config.File) (map[string][]string, error) {
	callers := map[string][]string{}
	for pattern, table := range f.Images {
		if _, err := path.Match(pattern, ""); err != nil || len(table.Callers) == 0 {
			return nil, fault.Refuse(brig.ErrInvalidRequest, `%s:%d: write an image's name or a pattern such as "python*", and list its callers`, f.Path, f.Line("images", pattern))
		}
		callers[pattern] = table.Callers
	}
	return callers, nil
}

// newPool returns nil where nothing is to be prepared ahead.
func newPool(s Settings) (*pool.Pool, error) {
	t := s.File.Pool
	if t.Memory < 0 {
		return nil, s.File.Mistake("pool.memory is negative")
	}
	if enabled := cmp.Or(t.Enabled, &s.Daemon); !*enabled || s.OneShot {
		return nil, nil
	}
	memory := cmp.Or(int64(t.Memory), max(1<<30, budget.Machine().Memory/4))
	return pool.New(pool.Config{MemoryBytes: memory, Idle: cmp.Or(t.Idle.Duration, 2*time.Minute), OwnersShare: t.OwnersShare}), nil
}
