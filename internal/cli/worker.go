package cli

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig/internal/assemble"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/fleet"
	"github.com/brig-sandbox/brig/internal/server"
	"github.com/brig-sandbox/brig/internal/tokens"
)

type workerOptions struct {
	where        runnerFlags
	nats, listen string
	level        slog.Level
	withStdin    bool
}

func init() { commands = append(commands, workerCommand) }

func workerCommand(a *app) *cobra.Command {
	var o workerOptions
	cmd := &cobra.Command{
		Use: "worker --nats URL", Short: "Run code for a fleet's gateways", Args: cobra.NoArgs,
		Long: "Offer this machine's providers to the gateways on NATS. When it is ready, one line of JSON on stdout gives\n" +
			"its public key; the log goes to stderr. SIGTERM lets runs finish first, and a second one stops them.",
		Example: "  brig worker --nats tls://nats.internal:4222 --provider native,gvisor\n  brig serve --nats tls://nats.internal:4222",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.nats == "" {
				return misuse(cmd, "name the NATS server with --nats")
			}
			return a.work(cmd.Context(), &o)
		},
	}
	flags := cmd.Flags()
	o.where.bindLocal(flags)
	flags.Lookup("provider").Usage = "providers to try in order, by `NAME` (default: the configuration's)"
	flags.StringVar(&o.nats, "nats", "", "join the fleet on NATS at `URL`; commas separate a cluster's")
	flags.StringVar(&o.listen, "listen", "", "serve /healthz, /readyz and /metrics on `HOST:PORT`")
	flags.TextVar(&o.level, "log-level", slog.LevelInfo, "log from `LEVEL` up: debug, info, warn or error")
	flags.BoolVar(&o.withStdin, "exit-with-stdin", false, "stop at once when stdin closes, as a parent's pipe does when it dies")
	return cmd
}

func (a *app) work(ctx context.Context, o *workerOptions) (err error) {
	abort, release := abortSignal(o.withStdin)
	defer release()
	c := fleet.WorkerConfig{URL: o.nats, ID: fleet.NewID(), Log: slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: o.level}))}
	places, err := a.configureWorker(o, &c)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Engine.Close()) }()
	if err := c.Engine.ReadyToSign(); err != nil {
		return err
	}
	logProviders(ctx, c.Engine, c.Log)

	var worker *fleet.Worker // set before the daemon serves
	// A daemon that knows no token lends the worker its places, its health routes and its way to drain.
	daemon := server.New(server.Config{
		Runner: c.Engine, Log: c.Log, Settings: places, Check: func(string) (string, error) { return "", tokens.ErrUnknown },
		Ready: func() error { return worker.Ready() },
	})
	c.Admit = daemon.Admit
	announce := map[string]string{"worker": c.ID, "public_key": c.Engine.PublicKey()}
	if o.listen != "" {
		if announce["url"], err = daemon.Listen(o.listen, daemon); err != nil {
			return err
		}
	}
	if worker, err = fleet.NewWorker(ctx, c); err != nil {
		return err
	}
	defer func() {
		_ = c.Engine.Close() // which reports the same error again above
		worker.Close()
	}()
	defer context.AfterFunc(ctx, worker.Drain)()
	c.Log.Info("joined the fleet", "worker", c.ID)
	if err := printJSON(announce); err != nil {
		return err
	}
	return serveUntil(worker.Lost(), ctx, abort, daemon)
}

// configureWorker makes the engine last, so that after an error there is nothing to close.
func (a *app) configureWorker(o *workerOptions, c *fleet.WorkerConfig) (places server.Settings, err error) {
	s, err := a.settings()
	if err != nil {
		return places, err
	}
	if c.Settings, err = fleet.SettingsIn(s.File); err != nil {
		return places, err
	}
	if places, err = server.SettingsIn(s.File); err != nil {
		return places, err
	}
	places.Queue = new(uint16(0)) // a full worker declines, so that another may take the call
	dir, err := s.Home.Cache("problems")
	if err != nil {
		return places, err
	}
	if c.Problems, c.Jobs, err = server.JudgeSettings(s.File, dir); err != nil {
		return places, err
	}
	s.Providers, s.MinTier, s.Daemon = o.where.providers, o.where.minTier, true
	s.Adjust = append(s.Adjust, func(e *engine.Config) error { e.Sessions.IDPrefix = c.ID; return nil })
	c.Engine, err = assemble.Engine(s)
	return places, err
}
