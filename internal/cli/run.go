package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

const (
	exitLimit      = 124
	exitBrokenPipe = 128 + 13
)

type runFlags struct {
	where   runnerFlags
	sandbox sandboxFlags
	req     brig.Request

	files, env       []string
	stdin, out       string
	overwrite, quiet bool
	terminal         bool

	// caveat ends the status line.
	caveat      string
	inWorkspace *workspaceRun
}

func runCommand(a *app) *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] FILE [ARG...] | -l LANGUAGE -e CODE | -- ARGV...",
		Short: "Run code or a command in a fresh sandbox",
		Long: `Run code or a command in a fresh sandbox, passing stdin and output through.

The exit code is the program's (128+n for a signal), 124 for a limit, and 125 when brig refused or failed.
The default limits are 10s of CPU, 30s by the clock, 512MiB of memory, 256 processes, 256MiB of disk and
256MiB of output.`,
		Example: `  brig run -l js -e 'console.log(6 * 7)'
  brig run --cpu 1s --memory 256MiB solution.cpp < input.txt
  brig run --file data.csv --collect '*.png' plot.py
  brig run --min-tier container -- ls -l /
  brig run --workspace . --network packages --cpu 2m --wall 5m --changes fix.patch -- make test`,
		DisableFlagsInUseLine: true,
		RunE:                  func(cmd *cobra.Command, args []string) error { return a.run(cmd, args, &f) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&f.req.Language, "language", "l", "", "the code's `LANGUAGE` (default: from FILE's extension)")
	flags.StringVarP(&f.req.Code, "eval", "e", "", "run `CODE` in place of a FILE")
	f.where.bind(flags)
	bindLimits(flags, &f.req.Limits)
	flags.BoolVar(&f.req.Strict, "strict", false, "refuse to run where a limit could only be sampled, or not enforced")
	flags.StringArrayVar(&f.files, "file", nil, "copy a file or directory into /box, as `PATH` or NAME=PATH (repeatable)")
	flags.StringVar(&f.req.Cwd, "cwd", "", "start the program in `DIR`, relative to /box or absolute")
	flags.StringArrayVar(&f.req.Collect, "collect", nil, "bring back the files in /box that match `GLOB` (repeatable)")
	flags.StringVar(&f.out, "out", "", "save collected files in `DIR` (default: here, or for a wide glob a new folder; with --json, nowhere)")
	flags.BoolVar(&f.overwrite, "overwrite", false, "let collected files replace existing ones, instead of being numbered")
	flags.StringVar(&f.stdin, "stdin", "", "read the program's input from `FILE`; with - a daemon's run waits for all of stdin")
	flags.BoolVarP(&f.terminal, "terminal", "t", false, "run the program on a terminal; its escape sequences then reach yours as they are")
	flags.StringArrayVar(&f.env, "env", nil, "set a variable in the sandbox, as `K=V` (repeatable)")
	flags.StringArrayVar(&f.req.Grants, "grant", nil, "let the code call the grant `NAME` (repeatable)")
	f.sandbox.bind(flags)
	flags.StringVar(&f.req.Owner, "owner", "", "the `CUSTOMER` on whose behalf the code runs")
	flags.StringVar(&f.req.Nonce, "nonce", "", "`TEXT` to put in the receipt")
	flags.BoolVar(&a.json, "json", false, "print one result or error as JSON, in place of the program's output")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "leave out the status line when the program ends by itself")
	return cmd
}

func (a *app) run(cmd *cobra.Command, args []string, f *runFlags) error {
	if err := a.prepare(cmd, &f.sandbox, &f.where); err != nil {
		return err
	}
	runner, err := a.runner(&f.where)
	if err != nil {
		return err
	}
	defer runner.Close()

	req, s, w := f.req, &f.sandbox, &f.sandbox.workspace
	req.MinimumIsolation = f.where.minTier
	req.Networks, req.Image, req.Writable, req.User, req.Snapshot = s.networks, s.image, s.writable, s.user, s.snapshot
	// Reading the input may block on a pipe, and Ctrl-C must work then too.
	if err := interruptibly(cmd.Context(), func() error { return a.readInput(cmd, args, f, &req) }); err != nil {
		return err
	}
	var out *outputDir
	if len(req.Collect) > 0 && (f.out != "" || !a.json) {
		if out, err = openOutputDir(cmp.Or(f.out, "."), f.overwrite); err != nil {
			return err
		}
		defer out.Close()
	}
	screen := passThrough{raw: f.terminal}
	if !a.json {
		req.Live.Stdout, req.Live.Stderr = screen.streams()
		// Without this, a reader that goes away would kill brig before it has cleaned up.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	}

	ctx, restore := cmd.Context(), func() {}
	if f.terminal {
		req.Terminal = new(consoleSize())
	}
	if f.terminal && !a.json {
		var stop func()
		ctx, stop = untilHangUp(ctx)
		defer stop()
		if restore, err = lendConsole(ctx, req.Live.Stdin == os.Stdin); err != nil {
			return err
		}
		defer restore()
	}

	var res *brig.Result
	if w.dir == "" {
		res, err = runner.Run(ctx, req)
	} else {
		res, err = a.runInWorkspace(ctx, runner, req, f, &screen)
	}
	restore()
	screen.finish()
	if errors.Is(screen.err, syscall.EPIPE) {
		return exitCode(exitBrokenPipe)
	}
	if err != nil {
		screen.endLine()
		return err
	}
	if a.client != nil && !a.client.Pinned() {
		f.caveat = "; key unpinned (set BRIG_PUBLIC_KEY)"
	}
	return a.finishRun(res, f, out, &screen)
}

// runInWorkspace itself settles the changes of a run that was cut off.
func (a *app) runInWorkspace(ctx context.Context, runner brig.Runner, req brig.Request, f *runFlags, screen *passThrough) (*brig.Result, error) {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	run, err := f.sandbox.workspace.runIn(ctx, runner, a.client != nil, a.json, req)
	if run == nil {
		return nil, err
	}
	if f.inWorkspace = run; err == nil {
		return run.result, nil
	}
	notes, unsaved := f.settle(true, true)
	screen.endLine()
	for _, note := range notes {
		say("%s", note)
	}
	if unsaved != nil {
		screen.err = nil
	}
	return nil, worse(err, unsaved)
}

// settle sends the workspace's changes where the flags say.
func (f *runFlags) settle(cutShort, listed bool) (notes []string, err error) {
	w, run := &f.sandbox.workspace, f.inWorkspace
	asked := w.patch != "" || w.apply
	switch {
	case run.unread != nil && asked:
		return nil, run.unread
	case run.unread != nil:
		return []string{run.unread.Error()}, nil
	case listed:
		notes = append(notes, w.list(run.changes))
		if changes, _ := w.wanted(run.changes); len(changes) > 0 && !asked {
			notes = append(notes, "the workspace is untouched: --changes FILE or --apply keeps the changes")
		}
	}
	settled, err := w.settle(run.changes, cutShort)
	return append(notes, settled...), err
}

func (a *app) finishRun(res *brig.Result, f *runFlags, out *outputDir, screen *passThrough) error {
	code := exitCodeOf(res)
	var notes []string
	var saveErr error
	if out != nil {
		notes, saveErr = out.saveAll(res, f.req.Collect, f.out == "")
	}
	if f.inWorkspace != nil {
		settled, err := f.settle(res.Status != brig.OK && res.Status != brig.Failed, !a.json && !f.quiet)
		if notes = append(notes, settled...); saveErr == nil {
			saveErr = err
		} else if err != nil {
			notes, saveErr = append(notes, saveErr.Error()), err
		}
	}
	if !a.json {
		notes = append(notes, notesOn(res)...)
	}
	if a.json {
		// The files are in the result, so it is printed even where they could not be saved.
		if err := printJSON(res); err != nil {
			return err
		}
		a.json = false
	} else if !f.quiet || code == exitLimit && res.Status != brig.Failed {
		notes = append(notes, statusLine(res)+f.caveat)
	}
	for _, note := range notes {
		screen.endLine()
		say("%s", note)
	}
	if saveErr != nil {
		return saveErr
	}
	return exitCode(code)
}

// readInput fills in all that comes from files and stdin.
func (a *app) readInput(cmd *cobra.Command, args []string, f *runFlags, req *brig.Request) (err error) {
	eval, isArgv := cmd.Flags().Changed("eval"), cmd.ArgsLenAtDash() == 0
	switch {
	case eval && req.Language == "":
		return misuse(cmd, "-e needs a language, as in -l python")
	case eval && len(args) > 0 && !isArgv:
		return misuse(cmd, "give either -e or the file %q; arguments for the code go after --", args[0])
	case eval:
		req.Args = args
	case len(args) == 0:
		return misuse(cmd, "there is nothing to run: give a FILE, or -l LANGUAGE -e CODE, or -- ARGV")
	case isArgv && req.Language != "":
		return misuse(cmd, "-l is for code, and what follows -- is a command: put the FILE before --")
	case isArgv:
		req.Argv = args
	default:
		if req.Language, req.Code, err = a.readSource(args[0], req.Language); err != nil {
			return fault.Hint(fault.From(err), `-l LANGUAGE names a file's language, and "brig run -- %s" runs a command`, args[0])
		}
		req.Args = args[1:]
	}
	if req.Env, err = parseEnv(f.env); err != nil {
		return err
	}
	if req.Files, err = readFiles(f.files, req.Limits.DiskBytes); err != nil {
		return err
	}
	if f.sandbox.workspace.given = req.Files; !eval && !isArgv {
		if err := f.sandbox.workspace.addScript(req, args[0]); err != nil {
			return fault.Refuse(brig.ErrInvalidRequest, "reading the program: %w", err)
		}
	}
	return setStdin(req, f.stdin, f.where.daemon() != "")
}

// interruptibly returns what work returns, or abandons it when ctx ends.
func interruptibly(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fault.Before(context.Cause(ctx))
	}
}

func exitCodeOf(res *brig.Result) int {
	switch res.Status {
	case brig.OK:
		return 0
	case brig.CPULimit, brig.WallLimit, brig.MemoryLimit, brig.OutputLimit, brig.DiskLimit:
		return exitLimit
	}
	if res.ExitCode < 1 || res.ExitCode > 255 {
		return 1
	}
	return res.ExitCode
}
