package assemble

import (
	"cmp"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/pool"
	"github.com/brig-sandbox/brig/internal/units"
)

var poolKey = config.Declare[struct {
	Enabled *bool      `toml:"enabled"`
	Memory  units.Size `toml:"memory"`
	Idle    units.Time `toml:"idle"`
}]("pool")

func init() {
	features = append(features, func(s Settings, c *engine.Config) error {
		table := poolKey.In(s.File)
		if table.Memory < 0 {
			return fault.New(brig.ErrInvalidRequest, "%s: pool.memory is negative", s.File.Path)
		}
		if enabled := cmp.Or(table.Enabled, &s.Daemon); *enabled && !s.OneShot {
			c.Pool = pool.New(pool.Config{MemoryBytes: int64(cmp.Or(table.Memory, 1<<30)), Idle: cmp.Or(table.Idle.Duration, 2*time.Minute)})
		}
		return nil
	})
}
