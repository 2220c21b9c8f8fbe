package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/cli/terminal"
)

var errDetached = errors.New("detached")

type shellFlags struct {
	where   runnerFlags
	sandbox sandboxFlags
	open    brig.SessionRequest
	start   brig.Request
	env     []string
	another bool
}

func shellCommand(a *app) *cobra.Command {
	var f shellFlags
	cmd := &cobra.Command{
		Use: "shell [flags] [SESSION] [-- ARGV...]", Short: "Open a terminal in a new session, or in a live one",
		Long: `Run Bash, or ARGV, on a terminal in a new session. With SESSION, attach to its newest terminal, or start one.

Ctrl-] and then d detaches, and a daemon's session goes on. A new session that is local, or has a workspace, ends.
The exit code is the program's.

Bytes pass as they are, so the code can send your terminal any escape sequence, as a host can through ssh.`,
		Example:               "  brig shell --workspace . --network packages\n  brig shell --image debian --writable --user root\n  brig shell --url $URL SESSION -- python3",
		DisableFlagsInUseLine: true,
		RunE:                  func(cmd *cobra.Command, args []string) error { return a.shell(cmd, args, &f) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.where.bind(flags)
	bindLimits(flags, &f.open.Limits)
	flags.Var((*timeFlag)(&f.open.Idle), "idle", "end the session after this long without a call")
	flags.Var((*timeFlag)(&f.open.Lifetime), "lifetime", "end the session this long after it was opened")
	flags.BoolVar(&f.open.Strict, "strict", false, "refuse to run where a limit could only be sampled, or not enforced")
	flags.StringVar(&f.start.Cwd, "cwd", "", "start the program in `DIR`, relative to /box or absolute")
	flags.StringArrayVar(&f.env, "env", nil, "set a variable in the sandbox, as `K=V` (repeatable)")
	flags.StringArrayVar(&f.open.Grants, "grant", nil, "let the code call the grant `NAME` (repeatable)")
	f.sandbox.bind(flags)
	flags.StringVar(&f.open.Owner, "owner", "", "the `CUSTOMER` on whose behalf the code runs")
	flags.BoolVar(&f.another, "new", false, "start another terminal, even if SESSION has one")
	return cmd
}

func (a *app) shell(cmd *cobra.Command, args []string, f *shellFlags) (err error) {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		args, f.start.Argv = args[:dash], args[dash:]
	}
	switch len(args) {
	case 0:
		err = a.prepare(cmd, &f.sandbox, &f.where)
	case 1:
		err = refuseOpeningFlags(cmd)
	default:
		err = misuse(cmd, "give one SESSION at most: a command goes after --")
	}
	if err != nil {
		return err
	}
	if f.start.Env, err = parseEnv(f.env); err != nil {
		return err
	}
	runner, err := a.runner(&f.where)
	if err != nil {
		return err
	}
	defer func() { err = worse(err, runner.Close()) }()
	ctx, stop := untilHangUp(cmd.Context())
	defer stop()
	if len(args) == 0 {
		return f.inNewSession(ctx, runner, a.client != nil)
	}
	session, err := runner.Session(ctx, args[0], f.open.Owner)
	if errors.Is(err, brig.ErrNotFound) {
		return fault.Hint(fault.From(err), "--url names a session's daemon, and --owner its owner; a command goes after --")
	} else if err != nil {
		return err
	}
	if err = f.attend(ctx, session); errors.Is(err, errDetached) {
		sayDetached(session)
		return nil
	}
	return err
}

func sayDetached(session brig.Session) {
	say(`detached: "brig shell %s" attaches again, with the same --url and --owner`, session.ID())
}

// refuseOpeningFlags refuses what was fixed when the session was opened.
func refuseOpeningFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if !slices.Contains([]string{"config", "url", "provider", "min-tier", "owner", "user", "cwd", "env", "cpu", "wall", "new"}, flag.Name) {
			err = misuse(cmd, "--%s is for a new session: leave out either it or SESSION", flag.Name)
		}
	})
	return err
}

func (f *shellFlags) inNewSession(ctx context.Context, runner brig.Runner, remote bool) (err error) {
	s, req := &f.sandbox, f.open
	req.MinimumIsolation = f.where.minTier
	req.Networks, req.Image, req.Writable, req.Snapshot = s.networks, s.image, s.writable, s.snapshot
	removeUpload, err := s.workspace.place(ctx, runner, remote, &req)
	if err != nil {
		return err
	}
	defer removeUpload()
	session, err := runner.OpenSession(ctx, req)
	if err != nil {
		return err
	}
	workspace := workspaceGuard{workspaceFlags: &s.workspace}
	workspace.guard(session)
	canDetach := remote && s.workspace.dir == ""
	if terminal.Is(os.Stdin) {
		say("session %s at tier %s; Ctrl-] d %s", session.ID(), session.Tier(), map[bool]string{true: "detaches", false: "ends it"}[canDetach])
	}
	if err = f.attend(ctx, session); errors.Is(err, errDetached) {
		if err = nil; canDetach {
			sayDetached(session)
			return nil
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Minute)
	defer cancel()
	kept, unsaved := workspace.finish(ctx, false)
	if !kept {
		if _, unclosed := session.Close(ctx); !errors.Is(unclosed, brig.ErrNotFound) {
			err = worse(err, unclosed)
		}
	}
	return worse(err, unsaved)
}

// process finds the terminal to attach to, or starts one.
func (f *shellFlags) process(ctx context.Context, session brig.Session) (*brig.Process, error) {
	req := f.start
	req.User, req.Limits.CPU, req.Limits.Wall = f.sandbox.user, f.open.Limits.CPU, f.open.Limits.Wall
	if !f.another && len(req.Argv)+len(req.Env) == 0 && req.User+req.Cwd == "" && req.Limits == (brig.Limits{}) {
		all, err := session.Processes(ctx)
		if err != nil {
			return nil, err
		}
		for _, p := range slices.Backward(all) {
			if p.Terminal && p.Running {
				return &p, nil
			}
		}
	}
	if len(req.Argv) == 0 {
		req.Argv = []string{"sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"}
	}
	req.Terminal, req.MinimumIsolation = new(consoleSize()), f.where.minTier
	return session.Start(ctx, req)
}

// attend joins the user's terminal to the session's. It returns the program's exit code, or errDetached.
func (f *shellFlags) attend(ctx context.Context, session brig.Session) error {
	if session.Tier() < f.where.minTier {
		return fault.Refuse(brig.ErrInsufficientIsolation, "the floor is %q and the session's tier is %q", f.where.minTier, session.Tier())
	}
	p, err := f.process(ctx, session)
	if err != nil {
		return err
	}
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	restore, err := lendConsole(ctx, true)
	if err != nil {
		return err
	}
	defer restore()
	handle := session.Attach(ctx, p.ID)
	var size brig.Terminal
	go onResize(ctx, func() {
		if now := consoleSize(); now != size && handle.Resize(now) == nil {
			size = now
		}
	})
	go sendKeys(handle, func() { leave(errDetached) })
	if p, err = handle.Wait(os.Stdout, os.Stdout); err == nil {
		return exitCode(p.ExitCode)
	}
	if restore(); terminal.Is(os.Stderr) {
		_, _ = os.Stderr.WriteString("\n")
	}
	if errors.Is(context.Cause(ctx), errDetached) {
		return errDetached
	}
	return err
}

// sendKeys leaves errors to the handle's Wait, which meets them too.
func sendKeys(to io.WriteCloser, detach func()) {
	if !terminal.Is(os.Stdin) {
		_, _ = io.Copy(to, os.Stdin)
		to.Close()
		return
	}
	// The queue lets the user detach from a program that has stopped reading.
	queue := make(chan []byte, 1024)
	defer close(queue)
	go func() {
		for keys := range queue {
			_, _ = to.Write(keys)
		}
	}()
	var filter keyFilter
	for typed := make([]byte, 4096); ; {
		n, err := os.Stdin.Read(typed)
		keys, detached := filter.pass(typed[:n])
		if len(keys) > 0 {
			queue <- keys
		}
		if detached {
			detach()
		}
		if detached || err != nil {
			return
		}
	}
}
