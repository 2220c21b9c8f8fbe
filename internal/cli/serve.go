package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/assemble"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/fleet"
	"github.com/brig-sandbox/brig/internal/server"
	"github.com/brig-sandbox/brig/internal/tokens"
)

// serveParts add to the daemon from files of their own. Each binds its flags, and returns its hooks.
var serveParts []func(*pflag.FlagSet) servePart

// A servePart may leave either hook nil.
type servePart struct {
	// runner returns the Runner to serve in place of an engine, or nil where its flag was not given.
	runner func(context.Context, assemble.Settings, *slog.Logger) (brig.Runner, error)
	// attach adds routes and listeners.
	attach func(context.Context, *daemon) error
}

// A daemon is a server that has not begun to answer.
type daemon struct {
	*server.Server
	settings assemble.Settings
	// announce is the line that is printed when it begins; a part adds its listener's URL.
	announce map[string]string
}

type serveOptions struct {
	where              runnerFlags
	listen             string
	tlsCert, tlsKey    string
	level              slog.Level
	private, withStdin bool
	parts              []servePart
}

func init() { commands = append(commands, serveCommand) }

func serveCommand(a *app) *cobra.Command {
	var o serveOptions
	cmd := &cobra.Command{
		Use: "serve", Short: "Run code for applications, over HTTP", Args: cobra.NoArgs,
		Long: "Serve the HTTP API. When it is ready, one line of JSON on stdout gives its URL; the log goes to stderr.\n" +
			"SIGTERM lets runs finish first, and a second one stops them.",
		Example: "  export BRIG_TOKEN=$(brig token add my-app)\n  brig serve --provider native",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.private && !cmd.Flags().Changed("log-level") {
				o.level = slog.LevelWarn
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
	for _, part := range serveParts {
		o.parts = append(o.parts, part(flags))
	}
	return cmd
}

func (a *app) serve(ctx context.Context, o *serveOptions) (err error) {
	abort, release := abortSignal(o.withStdin || o.private)
	defer release()
	d := &daemon{announce: map[string]string{}}
	if d.settings, err = a.settings(); err != nil {
		return err
	}
	d.settings.Providers, d.settings.MinTier, d.settings.Daemon = o.where.providers, o.where.minTier, true
	c, err := o.serverConfig(d)
	if err != nil {
		return err
	}
	if c.Runner, err = o.runner(ctx, d.settings, c.Log); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Runner.Close()) }()

	lost := context.Background()
	if g, ok := c.Runner.(*fleet.Gateway); ok {
		c.Settings.Runs, lost = cmp.Or(c.Settings.Runs, gatewayRuns), g.Lost()
	}
	d.Server = server.New(c)
	if d.announce["url"], err = d.Listen("", d.Server); err != nil {
		return err
	}
	for _, part := range o.parts {
		if part.attach != nil {
			if err := part.attach(ctx, d); err != nil {
				return err
			}
		}
	}
	if e, ok := c.Runner.(*engine.Engine); ok {
		if err := e.ReadyToSign(); err != nil {
			return err
		}
		d.announce["public_key"] = e.PublicKey()
		// A private daemon's parent is waiting, and needs only the provider that its first run probes.
		if !o.private {
			logProviders(ctx, e, c.Log)
		}
	}
	c.Log.Info("listening", "url", d.announce["url"])
	if err := printJSON(d.announce); err != nil {
		return err
	}
	return serveUntil(lost, ctx, abort, d.Server)
}

// serveUntil also drains when lost ends, and then fails with its cause, so that a supervisor starts brig again.
func serveUntil(lost, drain, abort context.Context, s *server.Server) error {
	drain, stop := context.WithCancel(drain)
	defer stop()
	defer context.AfterFunc(lost, stop)()
	return errors.Join(s.Serve(drain, abort), context.Cause(lost))
}

func (o *serveOptions) serverConfig(d *daemon) (c server.Config, err error) {
	c.Log = slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: o.level}))
	if c.Settings, err = server.SettingsIn(d.settings.File); err != nil {
		return c, err
	}
	s := &c.Settings
	if o.private {
		s.Listen, s.TLSCert, s.TLSKey = "127.0.0.1:0", "", ""
		d.announce["token"], c.Check = tokens.Private()
		s.RunsPerCaller = cmp.Or(s.RunsPerCaller, 1<<16-1) // there is no other caller to leave room for
	} else {
		store, err := tokens.Open(d.settings.Home)
		if err != nil {
			return c, err
		}
		if callers, _ := store.List(); len(callers) == 0 {
			c.Log.Warn(`no caller has a token yet: make one with "brig token add NAME"`)
		}
		c.Check = store.Check
	}
	s.Listen, s.TLSCert, s.TLSKey = cmp.Or(o.listen, s.Listen), cmp.Or(o.tlsCert, s.TLSCert), cmp.Or(o.tlsKey, s.TLSKey)
	return c, nil
}

func (o *serveOptions) runner(ctx context.Context, s assemble.Settings, log *slog.Logger) (brig.Runner, error) {
	for _, part := range o.parts {
		if part.runner != nil {
			if runner, err := part.runner(ctx, s, log); runner != nil || err != nil {
				return runner, err
			}
		}
	}
	return assemble.Engine(s)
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
