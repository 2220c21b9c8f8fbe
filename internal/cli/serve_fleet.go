package cli

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/spf13/pflag"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/assemble"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/fleet"
	"github.com/brig-sandbox/brig/internal/server"
)

// gatewayRuns is a gateway's default max_runs. Its own cores say nothing of the fleet's.
const gatewayRuns = 256

func init() {
	serveParts = append(serveParts, func(flags *pflag.FlagSet) servePart {
		url := flags.String("nats", "", "run nothing here, and be a gateway to the workers on NATS at `URL`")
		return servePart{runner: func(_ context.Context, s assemble.Settings, log *slog.Logger) (brig.Runner, error) {
			if !flags.Changed("nats") {
				return nil, nil
			}
			return newGateway(*url, s, log)
		}}
	})
}

func newGateway(url string, s assemble.Settings, log *slog.Logger) (_ brig.Runner, err error) {
	if len(s.Providers) > 0 {
		return nil, fault.Refuse(brig.ErrInvalidRequest, `a gateway runs nothing itself: give --provider to "brig worker"`)
	}
	c := fleet.GatewayConfig{URL: url, Log: log}
	if c.Settings, err = fleet.SettingsIn(s.File); err != nil {
		return nil, err
	}
	if c.Floor, c.Languages, err = assemble.Routing(s); err != nil {
		return nil, err
	}
	daemon, err := server.SettingsIn(s.File)
	if err != nil {
		return nil, err
	}
	c.Wait = cmp.Or(daemon.QueueWait.Duration, 10*time.Second)
	return fleet.NewGateway(c)
}
