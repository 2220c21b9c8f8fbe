package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

const replHelp = `Each entry is a cell; on a terminal an empty line ends a block. Ctrl-C interrupts a cell, and Ctrl-D leaves.
  !COMMAND      run a shell command in /box
  %put PATH     copy a file, as PATH or NAME=PATH, into /box
  %get PATH     copy a file out of /box
  %changes      list what has changed in the workspace
  %snapshot     save the session for --snapshot, with a name if one follows
  %close        leave, and end the session even if it has a key
  %LANGUAGE     go on in another language, such as %js
  %help         show this`

type replFlags struct {
	where         runnerFlags
	sandbox       sandboxFlags
	req           brig.SessionRequest
	language, out string
	files         []string
}

func replCommand(a *app) *cobra.Command {
	var f replFlags
	cmd := &cobra.Command{
		Use: "repl [flags]", Short: "Try a session from the terminal", Args: cobra.NoArgs,
		Long: "Open a session, and run what is typed in it.\n\n" + replHelp +
			"\n\nWhere stdin is not a terminal, the exit code is that of the last entry that failed.",
		Example:               "  brig repl --file sales.csv\n  brig repl -l js --min-tier container\n  brig repl --network packages --persist --key report",
		DisableFlagsInUseLine: true,
		RunE:                  func(cmd *cobra.Command, _ []string) error { return a.repl(cmd, &f) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&f.language, "language", "l", "", "start in `LANGUAGE` (default: python, or javascript where there is none)")
	f.where.bind(flags)
	bindLimits(flags, &f.req.Limits)
	flags.Var((*timeFlag)(&f.req.Idle), "idle", "end the session after this long without a call")
	flags.Var((*timeFlag)(&f.req.Lifetime), "lifetime", "end the session this long after it was opened")
	flags.BoolVar(&f.req.Strict, "strict", false, "refuse to run where a limit could only be sampled, or not enforced")
	flags.StringArrayVar(&f.files, "file", nil, "copy a file into /box, as `PATH` or NAME=PATH (repeatable)")
	flags.StringVar(&f.out, "out", ".", "save charts and copied files in `DIR`; no file is replaced")
	flags.StringArrayVar(&f.req.Grants, "grant", nil, "let the code call the grant `NAME` (repeatable)")
	f.sandbox.bind(flags)
	flags.BoolVar(&f.req.Persist, "persist", false, "keep the session when you leave, and pause it when it is idle")
	flags.StringVar(&f.req.Key, "key", "", "find the session with this `KEY` again, or open it; implies --persist")
	flags.StringVar(&f.req.Owner, "owner", "", "the `CUSTOMER` on whose behalf the code runs")
	flags.BoolVar(&a.json, "json", false, `print each result as a line of JSON, and then the chain of receipts, for "brig verify"`)
	return cmd
}

type repl struct {
	*replFlags
	session brig.Session
	json    bool
	screen  passThrough
	// started holds the languages that have run, so that a fresh result for one means a loss.
	started   map[string]bool
	code      int
	workspace workspaceGuard
	// lasts says that the session outlasts the command.
	lasts bool
}

func (a *app) repl(cmd *cobra.Command, f *replFlags) (err error) {
	ctx, s := cmd.Context(), &f.sandbox
	r := &repl{replFlags: f, json: a.json, started: map[string]bool{}, lasts: f.req.Persist || f.req.Key != ""}
	if err := cmp.Or(a.prepare(cmd, s, &f.where), s.workspace.checkLasting(cmd, r.lasts)); err != nil {
		return err
	}
	runner, err := a.runner(&f.where)
	if err != nil {
		return err
	}
	// Closing an engine is what saves a session that lasts.
	defer func() { err = worse(err, runner.Close()) }()
	f.req.MinimumIsolation = f.where.minTier
	f.req.Networks, f.req.Image, f.req.Writable, f.req.Snapshot = s.networks, s.image, s.writable, s.snapshot
	if r.lasts {
		f.req.Persist, f.req.Key = true, cmp.Or(f.req.Key, strings.ToLower(rand.Text()[:10]))
	}
	removeUpload, err := s.workspace.place(ctx, runner, a.client != nil, &f.req)
	if err != nil {
		return err
	}
	defer func() {
		if !r.lasts || !startedFrom(r.session, f.req.Snapshot) {
			removeUpload()
		}
	}()
	if r.session, err = runner.OpenSession(ctx, f.req); err != nil {
		return err
	}
	if r.workspace.workspaceFlags = &s.workspace; r.json {
		r.workspace.seen = func(res *brig.Result) { _ = printJSON(res) } // the closing receipts would fail too
	}
	r.workspace.guard(r.session)
	if info, err := r.session.Info(ctx); err == nil && info.Restored != "" && (r.lasts || s.snapshot != "") {
		say("%s", map[bool]string{true: "the files and variables are back", false: "the files are back, without variables or processes"}[info.Restored == brig.KeptMemory])
	}
	// From here Ctrl-C belongs to the cell.
	ctx, stop := signal.NotifyContext(context.WithoutCancel(ctx), syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // or a reader that goes away would leave the session open
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer func() { err = worse(err, r.close()) }()
	for _, spec := range f.files {
		if err := r.put(ctx, spec); err != nil {
			return err
		}
	}
	if f.language == "" {
		f.language = firstLanguage(ctx, runner, r.session.Tier())
	}
	in := newEntries(os.Stdin, os.Stderr)
	defer in.restore()
	if in.terminal != nil {
		say("%s in a session at tier %s; %%help lists the commands", f.language, r.session.Tier())
	}
	return r.loop(ctx, in, interrupts)
}

// worse returns the error that a command ends with, where its cleaning up may have failed too.
func worse(err, later error) error {
	if later == nil {
		return err
	}
	if _, isCode := errors.AsType[exitCode](err); err != nil && !isCode {
		say("%v", err)
	}
	return later
}

func firstLanguage(ctx context.Context, runner brig.Runner, tier brig.Tier) string {
	if tier == brig.TierProcess {
		return "javascript"
	}
	if info, err := runner.Info(ctx); err == nil && !slices.Contains(info.Languages, "python") {
		return "javascript"
	}
	return "python"
}

func (r *repl) loop(ctx context.Context, in *entries, interrupts <-chan os.Signal) error {
	for {
		call, cancel := context.WithCancelCause(ctx)
		go func() {
			select {
			case <-interrupts:
				cancel(interruption(syscall.SIGINT))
			case <-call.Done():
			}
		}()
		var entry string
		err := interruptibly(call, func() (err error) { entry, err = in.next(r.language); return err })
		read := err == nil
		if read {
			err = r.obey(call, entry)
		}
		stopped := call.Err() != nil
		cancel(nil)
		r.screen.endLine()
		switch {
		case errors.Is(err, io.EOF) && in.terminal != nil:
			return nil
		case errors.Is(err, io.EOF):
			return exitCode(r.code)
		case err == nil:
		case errors.Is(r.screen.err, syscall.EPIPE):
			return exitCode(exitBrokenPipe)
		case !read, ctx.Err() != nil, stopped && in.terminal == nil:
			return err
		case stopped:
			say("interrupted")
		default:
			if _, gone := r.session.Processes(ctx); gone != nil {
				return err
			}
			say("%s", strings.TrimSuffix(err.Error()+"\nhint: "+fault.From(err).Hint, "\nhint: "))
			r.code = exitRefused
		}
	}
}

func (r *repl) obey(ctx context.Context, entry string) error {
	line := strings.TrimSpace(entry)
	word, rest, _ := strings.Cut(line, " ")
	switch rest = strings.TrimSpace(rest); {
	case line == "":
		return nil
	case line == "exit" || line == "exit()" || line == "quit()" || line == ".exit":
		return io.EOF
	case line[0] == '!':
		return r.run(ctx, "bash", line[1:])
	case word == "%help":
		say("%s", replHelp)
		return nil
	case line == "%close":
		r.lasts = false
		return io.EOF
	case line == "%changes":
		return r.listChanges(ctx)
	case word == "%snapshot":
		return r.snapshot(ctx, rest)
	case word == "%put" && rest != "":
		return r.put(ctx, rest)
	case word == "%get" && rest != "":
		return r.get(ctx, rest)
	case line[0] == '%' && (rest != "" || word == "%put" || word == "%get"):
		return fault.New(brig.ErrInvalidRequest, "%.80q is not a command: %%help lists them", line)
	case line[0] == '%':
		r.language = word[1:]
		return nil
	}
	return r.run(ctx, r.language, entry)
}

func (r *repl) run(ctx context.Context, language, code string) error {
	req := brig.Request{Language: language, Code: code, User: r.sandbox.user}
	if !r.json {
		req.Live.Stdout, req.Live.Stderr = r.screen.streams()
	}
	res, err := r.session.Run(ctx, req)
	if err != nil {
		return err
	}
	r.code = cmp.Or(exitCodeOf(res), r.code)
	if r.json {
		return printJSON(res)
	}
	r.screen.endLine()
	if res.Fresh && r.started[language] {
		say("the earlier variables are gone")
	}
	r.started[language] = true
	if res.Value != "" {
		r.print(os.Stdout, res.Value)
	}
	if res.Exception != nil {
		r.print(os.Stderr, strings.TrimRight(res.Exception.Traceback, "\n"))
	}
	for _, note := range notesOn(res) {
		say("%s", note)
	}
	if res.Status != brig.OK && (res.Exception == nil || res.Status != brig.Failed) {
		say("%s", statusLine(res))
	}
	return r.show(res)
}

// print shows a text that a cell made as it shows the cell's output.
func (r *repl) print(to *os.File, text string) {
	fmt.Fprintln(r.screen.stream(to), text)
	r.screen.finish()
}

// show saves a cell's displays. A terminal cannot draw them, and the value stands for its own.
func (r *repl) show(res *brig.Result) (err error) {
	extensions := map[string]string{"image/png": "png", "image/jpeg": "jpg", "image/svg+xml": "svg", "text/html": "html"}
	for i, d := range res.Displays {
		switch isValue := res.Value != "" && i == len(res.Displays)-1 && strings.HasPrefix(d.MIME, "text/"); {
		case isValue:
		case extensions[d.MIME] != "":
			err = errors.Join(err, r.save(brig.File{Path: "display." + extensions[d.MIME], Text: d.Text, Bytes: d.Bytes}))
		case d.Text != "":
			r.print(os.Stdout, d.Text)
		default:
			say("a display of type %.80q is not shown: --json has it", d.MIME)
		}
	}
	return err
}

func (r *repl) save(f brig.File) error {
	out, err := openOutputDir(r.out, false)
	if err != nil {
		return err
	}
	defer out.Close()
	name, err := out.save(brig.File{Path: f.Path, Bytes: f.Content()})
	if err != nil {
		return fmt.Errorf("saving %q: %w", f.Path, err)
	}
	say("saved %s", filepath.Join(r.out, name))
	return nil
}

func (r *repl) put(ctx context.Context, spec string) error {
	name, source := splitFileSpec(spec)
	file, err := os.Open(source)
	if err != nil {
		return fault.New(brig.ErrInvalidRequest, "%w", err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return fault.New(brig.ErrInvalidRequest, "%s is a directory: copy an archive of it, and unpack that with !tar", source)
	}
	return r.session.WriteFile(ctx, name, file)
}

func (r *repl) get(ctx context.Context, name string) error {
	file, err := r.session.ReadFile(ctx, name)
	if err != nil {
		return err
	}
	defer file.Close()
	// A sparse file can claim any size.
	most := cmp.Or(r.req.Limits.DiskBytes, 256<<20)
	content, err := io.ReadAll(io.LimitReader(file, most+1))
	if err != nil {
		return err
	}
	if int64(len(content)) > most {
		return fault.New(brig.ErrTooLarge, "%q is larger than the session's disk", name)
	}
	return r.save(brig.File{Path: path.Base(name), Bytes: content})
}

func (r *repl) listChanges(ctx context.Context) error {
	res, err := r.workspace.ask(ctx, r.session, false)
	if err == nil && !r.json {
		say("%s", r.workspace.list(res.Changes))
	}
	return err
}

func (r *repl) snapshot(ctx context.Context, name string) error {
	made, err := r.session.Snapshot(ctx, brig.SnapshotRequest{Name: name})
	if err == nil {
		say("%s", describeSnapshot(made))
	}
	return err
}

// close ends the session unless it lasts, also when a signal has ended the command.
func (r *repl) close() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	kept, unsaved := r.workspace.finish(ctx, r.lasts)
	defer func() { err = worse(err, unsaved) }()
	if r.lasts = r.lasts || kept; !r.lasts {
		_, err = r.session.Close(ctx)
	} else if info, _ := r.session.Info(ctx); !kept && info != nil && info.State != brig.Ended {
		say("session %s lasts until %s: the same flags with --key %s find it, and %%close ends it", info.ID, minute(info.Deadline), r.req.Key)
	}
	if err != nil || !r.json {
		return err
	}
	chain, err := r.session.Receipts(ctx)
	if err != nil {
		return err
	}
	return printJSON(map[string]any{"receipts": chain})
}
