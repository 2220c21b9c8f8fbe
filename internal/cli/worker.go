package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig/internal/api/fleet"
	"github.com/brig-sandbox/brig/internal/api/fusion"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/api/timed"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/cli/terminal"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/store/tokens"
)

type workerOptions struct {
	where        runnerFlags
	nats, listen string
	level        slog.Level
	withStdin    bool
}

func workerCommand(a *app) *cobra.Command {
	var o workerOptions
	cmd := &cobra.Command{
		Use: "worker --nats URL", Short: "Run code for a fleet's gateways", Args: cobra.NoArgs,
		Long: "Offer this machine's providers to the gateways on NATS. When it is ready, one line of JSON on stdout gives\n" +
			"its public key; the log goes to stderr. SIGTERM lets runs finish and saves the sessions for\n" +
			"other workers. A second one stops both.",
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
	defer collectSeldom()()
	abort, release := abortSignal(o.withStdin)
	defer release()
	s, err := a.settings()
	if err != nil {
		return err
	}
	c := fleet.WorkerConfig{URL: o.nats, ID: fleet.NewID(), Log: slog.New(slog.NewJSONHandler(terminal.JSON(os.Stderr), &slog.HandlerOptions{Level: o.level}))}
	places, badPlaces := server.SettingsIn(s.File)
	problems, noHome := s.Home.Cache("problems")
	if c.Settings, err = fleet.SettingsIn(s.File); cmp.Or(err, badPlaces, noHome) != nil {
		return cmp.Or(err, badPlaces, noHome)
	}
	// A full worker declines, so that another may take the call. Its gateways have bounded each body.
	places.Queue, places.Body = new(uint16(0)), 1<<40
	s.Providers, s.MinTier, s.Daemon = o.where.providers, o.where.minTier, true
	s.Patience = cmp.Or(places.QueueWait.Duration, server.DefaultQueueWait)
	s.Adjust = append(s.Adjust, func(e *engine.Config) error { e.Sessions.IDPrefix = c.ID; return nil })
	shared, err := fleet.ConnectSnapshots(ctx, o.nats, c.Settings)
	switch {
	case errors.Is(err, fleet.ErrNoJetStream):
		c.Log.Warn("snapshots and pauses are refused, and sessions end with this worker", "error", err.Error())
	case err != nil:
		return err
	default:
		defer shared.Close()
		if weakness := shared.Weakness(); weakness != "" {
			c.Log.Warn(weakness)
		}
		s.SharedSnapshots, s.SaveSessions = shared, true
	}
	if c.Engine, err = daemonEngine(s, c.Log, true); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Engine.Close()) }()
	if err := c.Engine.ReadyToSign(); err != nil {
		return err
	}
	logProviders(ctx, c.Engine, c.Log)

	var worker *fleet.Worker // set before the server listens
	// It knows no token, so over HTTP only its health routes answer.
	serving := server.Config{
		Runner: c.Engine, Engine: c.Engine, Home: s.Home, Log: c.Log, Settings: places, Ready: func() error { return worker.Ready() },
		Check:  func(string) (caller.Identity, error) { return caller.Identity{}, tokens.ErrUnknown },
		Settle: func(ctx context.Context) { worker.Settle(ctx) }, NoSnapshots: !s.SaveSessions,
	}
	if s.SaveSessions {
		ring, err := shared.JoinKeyRing(ctx, c.Engine.PublicKey())
		if err != nil {
			return err
		}
		serving.PastKeys = ring.Keys
		c.Engine.SweepSnapshots()
	}
	c.Server = server.New(serving)
	c.Server.HandleGateways()
	c.Server.Handle(fusion.Route(c.Engine))
	c.Server.Handle((&timed.Runner{Server: c.Server, Runner: c.Engine, Engine: c.Engine}).WorkerRoute())
	if err := c.Server.HandleJudge(s.File, problems); err != nil {
		return err
	}
	announce := map[string]string{"worker": c.ID, "public_key": c.Engine.PublicKey()}
	if o.listen != "" {
		if announce["url"], err = c.Server.Listen(o.listen, c.Server); err != nil {
			return err
		}
	}
	if worker, err = fleet.NewWorker(ctx, c); err != nil {
		return err
	}
	defer func() {
		_ = closeEngine(abort, c.Engine) // which reports the same error again above
		worker.Close()
	}()
	defer context.AfterFunc(ctx, worker.Drain)()
	c.Log.Info("joined the fleet", "worker", c.ID)
	if err := printJSON(announce); err != nil {
		return err
	}
	return serveUntil(worker.Lost(), ctx, abort, c.Server)
}
