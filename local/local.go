// Package local runs untrusted code from your own process, with no daemon.
//
//	runner, err := local.New(local.WithProviders("native"))
//	if err != nil { ... }
//	defer runner.Close()
//	res, err := runner.Run(ctx, brig.Request{Language: "python", Code: "print(6 * 7)"})
//
// Nothing runs until you name a provider. To start a helper inside a sandbox, brig runs your executable
// again and takes over while packages initialise: your main never runs there, but the init functions of
// other packages may.
package local

import (
	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/setup"
)

// An Option configures New.
type Option struct {
	apply func(*setup.Settings) error
}

// New returns a Runner. With no provider configured, it answers every run with brig.ErrDisabled.
func New(options ...Option) (brig.Runner, error) {
	var settings setup.Settings
	for _, o := range options {
		if o.apply == nil {
			continue
		}
		if err := o.apply(&settings); err != nil {
			return nil, err
		}
	}
	e, err := setup.Engine(settings)
	if err != nil {
		return nil, err
	}
	return e, nil
}

// WithProviders names the providers to try, in order, in place of the configuration file's.
// "auto" stands for all that run on this machine; set a floor with it, since the last are the weakest.
func WithProviders(names ...string) Option {
	return Option{func(s *setup.Settings) error { s.Providers = names; return nil }}
}

// WithMinimumIsolation sets a floor under every request.
func WithMinimumIsolation(floor brig.Tier) Option {
	return Option{func(s *setup.Settings) error { s.MinTier = floor; return nil }}
}

// WithConfigFile reads a configuration file. Without this option the library reads none.
func WithConfigFile(name string) Option {
	return Option{func(s *setup.Settings) (err error) { s.File, err = config.Load(name); return err }}
}

// WithHome sets the directory for keys and caches, in place of BRIG_HOME.
func WithHome(dir string) Option {
	return Option{func(s *setup.Settings) error { s.Home = home.Home(dir); return nil }}
}
