package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/console"
	"github.com/brig-sandbox/brig/internal/api/e2bapi"
	"github.com/brig-sandbox/brig/internal/api/fleet"
	"github.com/brig-sandbox/brig/internal/api/fusion"
	"github.com/brig-sandbox/brig/internal/api/judge0"
	"github.com/brig-sandbox/brig/internal/api/mcp"
	"github.com/brig-sandbox/brig/internal/api/piston"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/api/timed"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/cli/terminal"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/setup"
	"github.com/brig-sandbox/brig/internal/store/tokens"
	"github.com/brig-sandbox/brig/internal/store/usage"
)

// gatewayRuns is a gateway's default max_runs. Its own cores say nothing of the fleet's.
const gatewayRuns = 256

type serveOptions struct {
	where              runnerFlags
	listen, e2b, nats  string
	ports              string
	tlsCert, tlsKey    string
	level              slog.Level
	allow              []string
	private, withStdin bool
	gateway            bool
}

func serveCommand(a *app) *cobra.Command {
	var o serveOptions
	cmd := &cobra.Command{
		Use: "serve", Short: "Run code for applications, over HTTP", Args: cobra.NoArgs,
		Long: "Serve the HTTP API. When it is ready, one line of JSON on stdout gives its URL; the log goes to stderr.\n" +
			"SIGTERM lets runs finish and saves the sessions for the next start. A second one stops both.",
		Example: "  export BRIG_TOKEN=$(brig token add my-app)\n  brig serve --provider native",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.private && !cmd.Flags().Changed("log-level") {
				o.level = slog.LevelWarn
			}
			o.gateway = cmd.Flags().Changed("nats")
			if len(o.allow) > 0 {
				if !o.private || o.gateway {
					return misuse(cmd, "--allow is for a private daemon: list the hosts under [networks.NAME] in the configuration")
				}
				a.adjust = append(a.adjust, func(c *engine.Config) error { return addAllowed(&c.Networks, o.allow) })
			}
			return a.serve(cmd.Context(), &o)
		},
	}
	flags := cmd.Flags()
	o.where.bindLocal(flags)
	flags.Lookup("provider").Usage = "providers to try in order, by `NAME` (default: the configuration's; with none, nothing runs)"
	flags.StringVar(&o.listen, "listen", "", "listen on `HOST:PORT`; port 0 picks one (default "+server.DefaultAddress+")")
	flags.StringVar(&o.tlsCert, "tls-cert", "", "serve HTTPS with the certificate chain in `FILE`")
	flags.StringVar(&o.tlsKey, "tls-key", "", "the certificate's private key, in `FILE`")
	flags.TextVar(&o.level, "log-level", slog.LevelInfo, "log from `LEVEL` up: debug, info, warn or error")
	flags.BoolVar(&o.withStdin, "exit-with-stdin", false, "stop at once when stdin closes, as a parent's pipe does when it dies")
	flags.BoolVar(&o.private, "private", false, "serve only the parent process: pick a port, print a new token, and exit with stdin")
	flags.StringSliceVar(&o.allow, "allow", nil, "with --private, offer `HOST[:PORT]` as the network \""+allowNetwork+"\"; add =ADDRESS for a private address (repeatable)")
	flags.StringVar(&o.e2b, "e2b-listen", "", "also serve E2B's API, for its SDKs, on `HOST:PORT`")
	flags.StringVar(&o.ports, "ports-listen", "", "also show the HTTP servers in sessions, to their callers and by links, on `HOST:PORT`")
	flags.StringVar(&o.nats, "nats", "", "run nothing here, and be a gateway to the workers on NATS at `URL`")
	return cmd
}

func (a *app) serve(ctx context.Context, o *serveOptions) (err error) {
	defer collectSeldom()()
	abort, release := abortSignal(o.withStdin || o.private)
	defer release()
	s, err := a.settings()
	if err != nil {
		return err
	}
	s.Providers, s.MinTier, s.Daemon = o.where.providers, o.where.minTier, true
	announce := map[string]string{}
	c, err := o.serverConfig(s, announce)
	if err != nil {
		return err
	}
	s.Patience = cmp.Or(c.Settings.QueueWait.Duration, server.DefaultQueueWait)
	lost := context.Background()
	if o.gateway {
		g, err := newGateway(o.nats, s, c.Log)
		if err != nil {
			return err
		}
		c.Runner, c.Fleet, c.Overseer, c.EndCaller, lost = g, g, g, g.EndCaller, g.Lost()
		if len(s.File.Quotas) > 0 {
			c.Log.Warn("a gateway applies no quotas: put them in each worker's configuration")
		}
		c.Settings.Runs = cmp.Or(c.Settings.Runs, gatewayRuns)
		defer g.Close()
	} else {
		s.SaveSessions = !o.private
		if c.Engine, err = daemonEngine(s, c.Log, !o.private); err != nil {
			return err
		}
		c.Runner, c.EndCaller = c.Engine, c.Engine.EndCaller
		c.Callers = append(c.Callers, c.Engine.Callers()...)
		defer func() { err = errors.Join(err, closeEngine(abort, c.Engine)) }()
	}

	daemon := server.New(c)
	if o.gateway {
		daemon.Handle(fusion.Route(nil))
	} else {
		daemon.Handle(fusion.Route(c.Engine))
	}
	daemon.Handle(console.Route())
	submissions, err := o.addJudgesAPIs(daemon, c, s)
	if err == nil {
		err = o.addRoutes(daemon, c.Runner, s, announce)
	}
	if err != nil {
		return err
	}
	if c.Settings.PortsListen != "" {
		if announce["ports_url"], err = daemon.ListenForPorts(s.Home); err != nil {
			return err
		}
	}
	if e := c.Engine; e != nil {
		if err := e.ReadyToSign(); err != nil {
			return err
		}
		announce["public_key"] = e.PublicKey()
		// A private daemon's parent is waiting, and needs only the provider that its first run probes.
		if !o.private {
			logProviders(ctx, e, c.Log)
			e.SweepSnapshots()
		}
	}
	c.Log.Info("listening", "url", announce["url"], "console", announce["url"]+console.Path)
	if err := printJSON(announce); err != nil {
		return err
	}
	if submissions != nil {
		submissions.Start()
		defer submissions.Close()
	}
	return serveUntil(lost, ctx, abort, daemon)
}

// daemonEngine logs what becomes of each session. If it has callers, it stores their usage and applies their quotas.
func daemonEngine(s setup.Settings, log *slog.Logger, hasCallers bool) (_ *engine.Engine, err error) {
	var ledger *usage.Ledger
	if hasCallers {
		if s.Quotas, err = usage.QuotasIn(s.File); err == nil {
			ledger, err = usage.Open(s.Home, s.Quotas, log)
		}
		if err != nil {
			return nil, err
		}
	}
	s.Adjust = append(s.Adjust, func(c *engine.Config) error {
		c.Usage, c.Log = ledger, log
		c.Sessions.Saved = func(id, caller string, err error) {
			if err != nil {
				log.Error("session not saved", "session", id, "caller", caller, "error", err.Error())
			} else {
				log.Info("session saved", "session", id, "caller", caller)
			}
		}
		return nil
	})
	return setup.Engine(s)
}

// closeEngine saves only the sessions with persist once abort has ended.
func closeEngine(abort context.Context, e *engine.Engine) error {
	if abort.Err() != nil {
		e.StopSaving()
	}
	defer context.AfterFunc(abort, e.StopSaving)()
	return e.Close()
}

// addJudgesAPIs adds Piston's and Judge0's. A private daemon has neither: it would take up others' submissions.
func (o *serveOptions) addJudgesAPIs(daemon *server.Server, c server.Config, s setup.Settings) (*judge0.API, error) {
	if o.private {
		return nil, nil
	}
	languages, err := setup.Languages(s)
	if err != nil {
		return nil, err
	}
	runner := &timed.Runner{Server: daemon, Runner: c.Runner, Engine: c.Engine, Fleet: c.Fleet}
	routes, err := piston.Routes(runner, languages, s.File)
	if err != nil {
		return nil, err
	}
	submissions, err := judge0.New(runner, languages, s.File, s.Home)
	if err != nil {
		return nil, err
	}
	for _, route := range append(routes, submissions.Routes()...) {
		daemon.Handle(route)
	}
	return submissions, nil
}

// addRoutes gives the daemon its judge, its exams and MCP, and binds its listeners.
func (o *serveOptions) addRoutes(daemon *server.Server, runner brig.Runner, s setup.Settings, announce map[string]string) error {
	problems, err := s.Home.State("problems")
	if err == nil {
		err = daemon.HandleJudge(s.File, problems)
	}
	if err != nil {
		return err
	}
	exams, err := configuredExams(s.File)
	if err != nil {
		return err
	}
	daemon.HandleExams(exams)
	daemon.Handle(mcp.Route(daemon.Queued(), o.gateway))
	if announce["url"], err = daemon.Listen("", daemon); err == nil && o.e2b != "" {
		var handler http.Handler
		needed := func() ([]string, error) {
			snapshots, err := setup.Snapshots(s, nil)
			if err != nil {
				return nil, err
			}
			return snapshots.ImagesInUse(context.Background())
		}
		if handler, err = e2bapi.New(daemon, runner, s.Home, needed, s.File.E2BAPI); err == nil {
			announce["e2b_url"], err = daemon.Listen(o.e2b, handler)
		}
	}
	return err
}

func newGateway(url string, s setup.Settings, log *slog.Logger) (_ *fleet.Gateway, err error) {
	if len(s.Providers) > 0 {
		return nil, fault.Refuse(brig.ErrInvalidRequest, `a gateway runs nothing itself: give --provider to "brig worker"`)
	}
	c := fleet.GatewayConfig{URL: url, Log: log, Wait: s.Patience}
	if c.Settings, err = fleet.SettingsIn(s.File); err != nil {
		return nil, err
	}
	if c.Floor, err = setup.Floor(s); err != nil {
		return nil, err
	}
	if c.Languages, err = setup.Languages(s); err != nil {
		return nil, err
	}
	return fleet.NewGateway(c)
}

// serveUntil also drains when lost ends, and then fails with its cause, so that a supervisor starts brig again.
func serveUntil(lost, drain, abort context.Context, s *server.Server) error {
	drain, stop := context.WithCancel(drain)
	defer stop()
	defer context.AfterFunc(lost, stop)()
	return errors.Join(s.Serve(drain, abort), context.Cause(lost))
}

func (o *serveOptions) serverConfig(settings setup.Settings, announce map[string]string) (c server.Config, err error) {
	c.Log = slog.New(slog.NewJSONHandler(terminal.JSON(os.Stderr), &slog.HandlerOptions{Level: o.level}))
	if c.Settings, err = server.SettingsIn(settings.File); err != nil {
		return c, err
	}
	c.Home = settings.Home
	s := &c.Settings
	if o.private {
		s.Listen, s.TLSCert, s.TLSKey = "127.0.0.1:0", "", ""
		s.PortsListen, s.PortsURL = "", ""
		announce["token"], c.Check = tokens.Private()
		s.RunsPerCaller = cmp.Or(s.RunsPerCaller, 1<<16-1) // there is no other caller to leave room for
	} else {
		store, err := tokens.Open(settings.Home)
		if err != nil {
			return c, err
		}
		entries, _ := store.List()
		for _, entry := range entries {
			c.Callers = append(c.Callers, entry.Identity())
		}
		if len(entries) == 0 {
			c.Log.Warn(`no caller has a token yet: make one with "brig token add NAME"`)
		}
		for name := range settings.File.Quotas {
			if name != "*" && !slices.ContainsFunc(entries, func(e tokens.Entry) bool { return e.Name == name }) {
				c.Log.Warn("a quota names no caller: check its spelling and letter case", "quota", name)
			}
		}
		c.Check, c.Revoked, c.IsAdmin = store.Check, store.Revoked, store.IsAdmin
	}
	s.PortsListen = cmp.Or(o.ports, s.PortsListen)
	s.Listen, s.TLSCert, s.TLSKey = cmp.Or(o.listen, s.Listen), cmp.Or(o.tlsCert, s.TLSCert), cmp.Or(o.tlsKey, s.TLSKey)
	return c, nil
}

// logProviders probes each provider.
func logProviders(ctx context.Context, e *engine.Engine, log *slog.Logger) {
	reports := e.Survey(ctx)
	if len(reports) == 0 {
		log.Warn("no provider is configured, so every run is refused: name one with --provider")
	}
	for _, r := range reports {
		if r.Err != nil {
			log.Warn("provider failed its probe", "provider", r.Name, "error", r.Err.Error())
		} else {
			log.Info("provider ready", "provider", r.Name, "tier", r.Tier, "enforced", r.Enforced, "languages", r.Languages)
		}
	}
}

// abortSignal ends at the second SIGINT or SIGTERM, or when stdin does.
func abortSignal(withStdin bool) (context.Context, func()) {
	ctx, abort := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	// A log that nobody reads any more must not kill the daemon before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() {
		defer abort()
		for range 2 {
			select {
			case <-signals:
			case <-ctx.Done():
			}
		}
	}()
	if withStdin {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			abort()
		}()
	}
	return ctx, abort
}
