package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/mcp"
	"github.com/brig-sandbox/brig/internal/setup"
)

func mcpCommand(a *app) *cobra.Command {
	var where runnerFlags
	var o mcp.Options
	cmd := &cobra.Command{
		Use: "mcp", Short: "Give a model a sandbox, as an MCP server on stdin and stdout", Args: cobra.NoArgs,
		Long: "Serve the Model Context Protocol on stdin and stdout. The main tool is execute_code.\n" +
			"The floor is container, unless --min-tier or the configuration names another.",
		Example: "  brig mcp --provider native\n  brig mcp --provider quickjs --min-tier process",
		RunE: func(cmd *cobra.Command, _ []string) error {
			for _, name := range []string{"owner", "conversation"} {
				if f := cmd.Flag(name); f.Changed && f.Value.String() == "" {
					return misuse(cmd, "--%s is empty: give a name, or leave it out", name)
				}
			}
			if o.MaxChars < 1 {
				return misuse(cmd, "--max-chars must be at least 1")
			}
			return a.mcp(cmd.Context(), &where, o)
		},
	}
	flags := cmd.Flags()
	where.bind(flags)
	flags.Lookup("provider").Usage = "providers to try in order, by `NAME` (default: the configuration's; with none, nothing runs)"
	bindLimits(flags, &o.Limits, "cpu", "wall", "memory", "processes", "disk")
	flags.BoolVar(&o.Strict, "strict", false, "refuse where a limit could only be sampled, or not enforced")
	flags.StringSliceVar(&o.Grants, "grant", nil, "let the code call the grant `NAME`")
	flags.StringVar(&o.Owner, "owner", "", "the `NAME` of the customer whom the code runs for")
	flags.StringVar(&o.Conversation, "conversation", "", "use the session with this `KEY`, and leave it alive in a daemon (default: a new one)")
	flags.Var((*timeFlag)(&o.Idle), "idle", "end the session after this long without a call")
	flags.Var((*timeFlag)(&o.Lifetime), "lifetime", "end the session after this long")
	flags.IntVar(&o.MaxChars, "max-chars", mcp.DefaultMaxChars, "cut the output in a result to `N` characters")
	return cmd
}

func (a *app) mcp(ctx context.Context, where *runnerFlags, o mcp.Options) (err error) {
	s, err := a.settings()
	if err != nil {
		return err
	}
	s.Providers, s.MinTier = where.providers, where.minTier
	if o.Floor, err = setup.Floor(s); err != nil {
		return err
	}
	var runner brig.Runner
	if where.daemon() != "" {
		runner, err = a.runner(where)
	} else {
		runner, err = setup.Engine(s) // with no fallback to auto
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, runner.Close()) }()

	private := o.Conversation == ""
	if private {
		o.Conversation = "mcp:" + rand.Text()
	}
	server, err := mcp.New(ctx, runner, o)
	if err != nil {
		return err
	}
	if err = server.ServeStdio(ctx); ctx.Err() != nil {
		err = nil // a signal is how many clients say goodbye
	}
	if private {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		err = errors.Join(err, server.CloseSession(ctx))
	}
	return err
}
