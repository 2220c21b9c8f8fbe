package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/mcp"
	"github.com/brig-sandbox/brig/internal/setup"
)

func mcpCommand(a *app) *cobra.Command {
	var where runnerFlags
	var sandbox sandboxFlags
	var o mcp.Options
	cmd := &cobra.Command{
		Use: "mcp", Short: "Give a model a sandbox, as an MCP server on stdin and stdout", Args: cobra.NoArgs,
		Long: "Serve the Model Context Protocol on stdin and stdout. The main tool is execute_code.\n" +
			"The floor is container, unless --min-tier or the configuration names another.",
		Example: "  brig mcp --provider native\n  brig mcp --provider quickjs --min-tier process\n" +
			"  brig mcp --provider native --network packages --workspace . --changes fix.patch",
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case o.MaxChars < 1:
				return misuse(cmd, "--max-chars must be at least 1")
			case o.Persist && o.Conversation == "":
				return misuse(cmd, "--persist needs --conversation KEY, by which the session is found again")
			case cmd.Flags().Changed("owner") && o.Owner == "":
				return misuse(cmd, "--owner is empty: give a name, or leave it out")
			}
			lasts := o.Persist || o.Conversation != "" && where.daemon() != ""
			if err := cmp.Or(a.prepare(cmd, &sandbox, &where), sandbox.workspace.checkLasting(cmd, lasts)); err != nil {
				return err
			}
			o.Networks, o.Image, o.Writable, o.User, o.Snapshot = sandbox.networks, sandbox.image, sandbox.writable, sandbox.user, sandbox.snapshot
			return a.mcp(cmd.Context(), &where, o, &workspaceGuard{workspaceFlags: &sandbox.workspace}, lasts)
		},
	}
	flags := cmd.Flags()
	where.bind(flags)
	flags.Lookup("provider").Usage = "providers to try in order, by `NAME` (default: the configuration's; with none, nothing runs)"
	bindLimits(flags, &o.Limits, "cpu", "wall", "memory", "processes", "disk")
	flags.BoolVar(&o.Strict, "strict", false, "refuse where a limit could only be sampled, or not enforced")
	flags.StringSliceVar(&o.Grants, "grant", nil, "let the code call the grant `NAME`")
	sandbox.bind(flags)
	flags.BoolVar(&o.Persist, "persist", false, "keep the files of --conversation across days and restarts")
	flags.StringVar(&o.Owner, "owner", "", "the `NAME` of the customer whom the code runs for")
	flags.StringVar(&o.Conversation, "conversation", "", "use the session with this `KEY`, and leave it alive in a daemon (default: a new one)")
	flags.Var((*timeFlag)(&o.Idle), "idle", "end the session after this long without a call")
	flags.Var((*timeFlag)(&o.Lifetime), "lifetime", "end the session after this long")
	flags.IntVar(&o.MaxChars, "max-chars", mcp.DefaultMaxChars, "cut the output in a result to `N` characters")
	return cmd
}

func (a *app) mcp(ctx context.Context, where *runnerFlags, o mcp.Options, w *workspaceGuard, lasts bool) (err error) {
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

	req := brig.SessionRequest{Owner: o.Owner, Snapshot: o.Snapshot}
	removeUpload, err := w.place(ctx, runner, a.client != nil, &req)
	if err != nil {
		return err
	}
	defer func() {
		if !lasts || !startedFrom(w.session, req.Snapshot) {
			removeUpload()
		}
	}()
	o.Uploaded = req.Snapshot != o.Snapshot
	o.Workspace, o.Snapshot, o.Used, o.BeforeReset = req.Workspace, req.Snapshot, w.guard, w.beforeReset
	// A named conversation may have been paused by an earlier command, and is not this one's to end.
	ends := o.Conversation == "" || req.Persist && !lasts
	o.Persist, o.Conversation = o.Persist || req.Persist, cmp.Or(o.Conversation, "mcp:"+rand.Text())

	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // or a client that goes away would end brig before it has saved anything
	server, err := mcp.New(ctx, runner, o)
	if err != nil {
		return err
	}
	if err = server.ServeStdio(ctx); ctx.Err() != nil {
		err = nil // a signal is how many clients say goodbye
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Minute)
	defer cancel()
	kept, unsaved := w.finish(ctx, lasts)
	if lasts = lasts || kept; ends && !kept {
		err = errors.Join(err, server.CloseSession(ctx))
	}
	return worse(err, unsaved)
}
