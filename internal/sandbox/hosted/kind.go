package hosted

import (
	"path"
	"time"

	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// KindOf describes a hosted provider. table picks its table's common keys, and open makes it.
func KindOf(name string, table func(*config.File) config.Hosted, open func(*config.File, Config) provider.Provider) provider.Kind {
	return provider.Kind{
		Name: name, Paid: true, Setup: &provider.Setup{Summary: "Try one paid sandbox", Try: true},
		New: func(s provider.Settings) (provider.Provider, error) {
			t := table(s.File)
			c := Config{Home: s.Home, Guest: t.Guest, Lifetime: t.Lifetime.Duration, DailyBudget: 24 * time.Hour, Programs: s.Languages.Programs()}
			if t.DailyBudget != nil { // zero, for no spending, is a choice
				c.DailyBudget = t.DailyBudget.Duration
			}
			switch {
			case c.Guest != "" && !path.IsAbs(c.Guest):
				return nil, s.File.Mistake("%s.guest must be an absolute path in the sandbox", name)
			case c.Lifetime != 0 && c.Lifetime < time.Minute:
				return nil, s.File.Mistake("%s.lifetime must be a minute or more", name)
			}
			return open(s.File, c), nil
		},
	}
}
