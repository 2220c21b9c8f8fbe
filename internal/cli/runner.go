package cli

import (
	"os"

	"github.com/spf13/pflag"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/setup"
)

// runnerFlags say where a command's code runs.
type runnerFlags struct {
	providers []string
	minTier   brig.Tier
	url       string
}

// bind adds --provider, --min-tier and --url.
func (f *runnerFlags) bind(flags *pflag.FlagSet) {
	f.bindLocal(flags)
	flags.StringVar(&f.url, "url", "", "run on the daemon at `URL` (default $BRIG_URL, unless --provider is given)")
}

// bindLocal adds --provider and --min-tier, for a command that calls app.engine.
func (f *runnerFlags) bindLocal(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.providers, "provider", nil, "providers to try in order, by `NAME` (default: the configuration's, or auto)")
	flags.Func("min-tier", "run nothing behind a weaker wall than `TIER`: process, container, kernel or vm",
		func(name string) error { return f.minTier.UnmarshalText([]byte(name)) })
}

// daemon returns the address of the daemon to use, or "" to run here.
func (f *runnerFlags) daemon() string {
	if f.url != "" || len(f.providers) > 0 {
		return f.url
	}
	return os.Getenv("BRIG_URL")
}

// runner returns a daemon's client or else an engine. Either holds every request to --min-tier, and to
// the configuration's floor.
func (a *app) runner(f *runnerFlags, options ...client.Option) (brig.Runner, error) {
	if f.daemon() == "" {
		e, err := a.engine(f)
		if err != nil {
			return nil, err
		}
		return e, nil
	}
	if len(f.providers) > 0 {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "a daemon chooses its own provider: with --url use --min-tier, not --provider")
	}
	s, err := a.settings()
	if err != nil {
		return nil, err
	}
	s.MinTier = f.minTier
	floor, err := setup.Floor(s)
	if err != nil {
		return nil, err
	}
	if a.client, err = client.New(f.daemon(), append(options, client.WithMinimumIsolation(floor))...); err != nil {
		return nil, err
	}
	return a.client, nil
}

// engine returns an engine for a command that makes a few runs and exits.
func (a *app) engine(f *runnerFlags) (*engine.Engine, error) {
	s, err := a.settings()
	if err != nil {
		return nil, err
	}
	s.Providers, s.Fallback, s.MinTier, s.OneShot = f.providers, []string{setup.Auto}, f.minTier, true
	e, err := setup.Engine(s)
	if err == nil {
		a.languages = e.Languages()
	}
	return e, err
}
