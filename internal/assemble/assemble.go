// Package assemble builds an engine from the configuration file and a front end's settings.
// Each provider and feature joins in from a file of its own.
package assemble

import (
	"maps"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/home"
	"github.com/brig-sandbox/brig/internal/language"
	"github.com/brig-sandbox/brig/internal/provider"
	"github.com/brig-sandbox/brig/internal/units"
)

// Auto stands for every provider that costs no money, in the order of autoOrder.
const Auto = "auto"

var autoOrder = []string{"native", "gvisor", "docker", "qemu", "quickjs", "wasm"}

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
	// InProcess lets the wasm provider run code inside this process. The stored key is then never loaded.
	InProcess bool

	// Adjust has the last word on the engine's configuration.
	Adjust []func(*engine.Config) error
}

// factories make providers by name. They do no more than check their settings.
var factories = map[string]func(Settings) (provider.Provider, error){}

// features fill in their part of the engine's configuration.
var features []func(Settings, *engine.Config) error

type ceilings struct {
	CPU       units.Time `toml:"cpu"`
	ExtraCPU  units.Time `toml:"extra_cpu"`
	Wall      units.Time `toml:"wall"`
	Memory    units.Size `toml:"memory"`
	Processes uint32     `toml:"processes"`
	Disk      units.Size `toml:"disk"`
	Output    units.Size `toml:"output"`
	Keep      units.Size `toml:"keep"`
	Stack     units.Size `toml:"stack"`
	OpenFiles uint32     `toml:"open_files"`
	File      units.Size `toml:"file"`
}

var (
	providersKey = config.Declare[[]string]("providers")
	minTierKey   = config.Declare[string]("min_tier")
	ceilingsKey  = config.Declare[ceilings]("max_limits")
	languagesKey = config.Declare[map[string]language.Config]("languages")
)

// Engine builds an engine. Nothing is probed or started yet.
func Engine(s Settings) (*engine.Engine, error) {
	if s.File == nil {
		s.File = &config.File{}
	}
	var c engine.Config
	steps := slices.Concat([]func(Settings, *engine.Config) error{policy, providers}, features)
	for _, step := range steps {
		if err := step(s, &c); err != nil {
			return nil, fault.Before(err)
		}
	}
	for _, adjust := range s.Adjust {
		if err := adjust(&c); err != nil {
			return nil, fault.Before(err)
		}
	}
	return engine.New(c), nil
}

func policy(s Settings, c *engine.Config) (err error) {
	if name := minTierKey.In(s.File); name != "" {
		if err := c.MinTier.UnmarshalText([]byte(name)); err != nil {
			return fault.New(brig.ErrInvalidRequest, "%s: min_tier: %w", s.File.Path, err)
		}
	}
	c.MinTier = max(c.MinTier, s.MinTier)
	m := ceilingsKey.In(s.File)
	if min(m.Memory, m.Disk, m.Output, m.Keep, m.Stack, m.File) < 0 {
		return fault.New(brig.ErrInvalidRequest, "%s: a size in max_limits is negative", s.File.Path)
	}
	c.Ceilings = brig.Limits{
		CPU: m.CPU.Duration, ExtraCPU: m.ExtraCPU.Duration, Wall: m.Wall.Duration, MemoryBytes: int64(m.Memory),
		Processes: int64(m.Processes), DiskBytes: int64(m.Disk), OutputBytes: int64(m.Output), KeepBytes: int64(m.Keep),
		StackBytes: int64(m.Stack), OpenFiles: int64(m.OpenFiles), FileBytes: int64(m.File),
	}
	if s.OneShot {
		if c.EvidenceDir, err = s.Home.Cache("evidence"); err != nil {
			return err
		}
	}
	c.Languages, err = language.NewSet(languagesKey.In(s.File), s.Home)
	return err
}

func providers(s Settings, c *engine.Config) error {
	names := s.Providers
	if len(names) == 0 {
		names = providersKey.In(s.File)
	}
	if len(names) == 0 {
		names = s.Fallback
	}
	made := map[string]bool{}
	for _, name := range names {
		expanded := []string{strings.ToLower(strings.TrimSpace(name))}
		if expanded[0] == Auto {
			expanded = slices.DeleteFunc(slices.Clone(autoOrder), func(n string) bool { return factories[n] == nil })
		}
		for _, name := range expanded {
			if factories[name] == nil {
				return fault.New(brig.ErrInvalidRequest, "unknown provider %q: use %s or %s", name, strings.Join(Names(), ", "), Auto)
			}
			if made[name] {
				continue
			}
			p, err := factories[name](s)
			if err != nil {
				return err
			}
			made[name], c.Providers = true, append(c.Providers, p)
		}
	}
	return nil
}

// Names lists the providers that this build has.
func Names() []string { return slices.Sorted(maps.Keys(factories)) }
