package assemble

import (
	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/units"
)

type sessionsTable struct {
	Idle           units.Time `toml:"idle"`
	Lifetime       units.Time `toml:"lifetime"`
	MaxLifetime    units.Time `toml:"max_lifetime"`
	PerCaller      uint16     `toml:"per_caller"`
	Total          uint16     `toml:"total"`
	InterruptGrace units.Time `toml:"interrupt_grace"`
	KeepReceipts   units.Time `toml:"keep_receipts"`
}

var sessionsKey = config.Declare[sessionsTable]("sessions")

func init() {
	features = append(features, func(s Settings, c *engine.Config) error {
		t := sessionsKey.In(s.File)
		if t.MaxLifetime.Duration > 0 && t.Lifetime.Duration > t.MaxLifetime.Duration {
			return fault.New(brig.ErrInvalidRequest, "%s: in [sessions], lifetime is longer than max_lifetime", s.File.Path)
		}
		c.Sessions = engine.SessionConfig{
			Idle: t.Idle.Duration, Lifetime: t.Lifetime.Duration, MaxLifetime: t.MaxLifetime.Duration,
			PerCaller: int(t.PerCaller), Total: int(t.Total),
			InterruptGrace: t.InterruptGrace.Duration, KeepReceipts: t.KeepReceipts.Duration,
		}
		return nil
	})
}
