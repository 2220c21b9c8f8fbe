package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/api/remote"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/grading/batch"
	"github.com/brig-sandbox/brig/internal/setup"
)

func batchCommand(a *app) *cobra.Command {
	var where runnerFlags
	var c batch.Config
	var ks []int
	cmd := &cobra.Command{
		Use: "batch IN --out OUT", Short: "Run or judge each line of a file, and resume after a crash",
		Long: `Run or judge each line of a file, and resume after a crash.

IN, or - for stdin, is JSON Lines: each has an "id", and a "request" or a "judge". OUT gets
the "id" with a "result" or an "error", as each finishes. Ids that OUT holds are skipped,
unless their error was no fault of the line's: those run again.
A status of "ok" means exit code 0: it does not prove that a test's assertions ran.
A "judge" with "test_code" does. Judgements that share a "task", or their tests, give pass@k.

The exit code is 0 if every line has a result, 1 if a line is bad or has an error, and 125
if the batch stopped early.`,
		Example: `  echo '{"id": 1, "request": {"language": "python", "code": "print(6 * 7)"}}' > in.jsonl` + "\n  brig batch in.jsonl --out out.jsonl",
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) != 1 || c.Out == "" || c.Out == "-":
				return misuse(cmd, "name one input, and a file for the results with --out")
			case c.Jobs < 0 || c.Jobs > 4096 || c.Jobs == 0 && cmd.Flags().Changed("jobs"):
				return misuse(cmd, "--jobs takes 1 to 4096")
			case slices.ContainsFunc(ks, func(k int) bool { return k < 1 }):
				return misuse(cmd, "--pass-at takes numbers from 1, such as 1,10")
			}
			c.Scores = &batch.Scores{}
			err := a.batch(cmd.Context(), &where, args[0], c)
			if _, finished := errors.AsType[exitCode](err); finished || err == nil {
				printScores(c.Scores, ks)
			}
			return err
		},
	}
	flags := cmd.Flags()
	where.bind(flags)
	flags.StringVarP(&c.Out, "out", "o", "", "add the results to `FILE`")
	flags.IntVarP(&c.Jobs, "jobs", "j", 0, "keep `N` lines going at once (default: the cores here, or 8 on a daemon)")
	flags.IntSliceVar(&ks, "pass-at", nil, "print pass@k for each `K` (default: 1, 10, 100 and the fewest samples of a task)")
	flags.DurationVar(&c.Patience, "patience", time.Minute, "stop when the daemon has been out of reach for `TIME`")
	flags.DurationVar(&c.CapacityWait, "capacity-wait", remote.DefaultCapacityWait, "stop when a line has waited `TIME` for its turn")
	return cmd
}

func (a *app) batch(ctx context.Context, where *runnerFlags, name string, c batch.Config) (err error) {
	in := os.Stdin
	if name != "-" {
		if in, err = os.Open(name); err != nil {
			return fault.Refuse(brig.ErrInvalidRequest, "%w", err)
		}
		defer in.Close()
		c.Dir = filepath.Dir(name)
	}
	progress := &batchProgress{terminal: term.IsTerminal(int(os.Stderr.Fd())), shown: time.Now()}
	if info, err := in.Stat(); err == nil && info.Mode().IsRegular() {
		if out, err := os.Stat(c.Out); err == nil && os.SameFile(info, out) {
			return fault.Refuse(brig.ErrInvalidRequest, "--out names the input: the results need a file of their own")
		}
		progress.total = batch.Count(io.NewSectionReader(in, 0, info.Size()))
	}
	c.In, c.Progress = in, progress.show
	c.Bad = func(line int, err error) {
		progress.hide()
		say("line %d is skipped: %v", line, err)
	}
	if where.daemon() != "" {
		c.Jobs = cmp.Or(c.Jobs, 8)
		c.Remote = true
		c.Runner, err = a.runner(where, client.WithCapacityWait(c.CapacityWait))
	} else {
		c.Jobs = cmp.Or(c.Jobs, runtime.GOMAXPROCS(0))
		c.Runner, err = a.pooledEngine(where)
	}
	if err != nil {
		return err
	}
	defer c.Runner.Close()
	if err := checkFloor(ctx, c.Runner, where); err != nil {
		return err
	}

	tally, err := batch.Run(ctx, c)
	progress.hide()
	if err == nil || tally.Lines() > 0 {
		say("%s", progress.describe(tally))
	}
	if tally.Errors > 0 {
		say(`each error's cause is in %s, under "error"`, c.Out)
	}
	switch {
	case err != nil && tally.Lines() > 0:
		e := fault.From(err)
		return fault.Hint(e, "%s", cmp.Or(e.Hint, "the same command goes on from here"))
	case err == nil && tally.Errors+tally.Bad > 0:
		return exitCode(1)
	}
	return err
}

func printScores(s *batch.Scores, asked []int) {
	tasks, fewest := s.Tasks()
	if tasks == 0 {
		return
	}
	ks := asked
	if len(ks) == 0 {
		ks = slices.Compact(slices.Sorted(slices.Values([]int{1, 10, 100, fewest})))
	}
	for _, k := range ks {
		if k <= fewest {
			fmt.Printf("pass@%d: %.4f (samples: %d, tasks: %d)\n", k, s.PassAt(k), s.Samples, tasks)
		} else if len(asked) > 0 {
			say("there is no pass@%d: a task has only %d judged", k, fewest)
		}
	}
	if s.JudgeErrors > 0 {
		say("%d of the samples got JE, which pass@k counts as failures: look at their tests", s.JudgeErrors)
	}
}

// checkFloor keeps a floor that no line can meet from being recorded as every line's error.
// A daemon that is out of reach, or has no worker yet, is the batch's to wait for.
func checkFloor(ctx context.Context, runner brig.Runner, where *runnerFlags) error {
	floor := where.minTier
	if floor == brig.TierNone {
		return nil
	}
	info, _ := runner.Info(ctx)
	if info == nil || len(info.Providers) == 0 && where.daemon() != "" ||
		slices.ContainsFunc(info.Providers, func(p brig.ProviderInfo) bool { return p.Tier >= floor }) {
		return nil
	}
	return fault.Hint(fault.Refuse(brig.ErrInsufficientIsolation, "the floor is %q, and no provider reaches it", floor), `"brig doctor" shows what each tier needs`)
}

// pooledEngine returns an engine that prepares sandboxes ahead, as a daemon's does.
func (a *app) pooledEngine(f *runnerFlags) (brig.Runner, error) {
	s, err := a.settings()
	if err != nil {
		return nil, err
	}
	s.Providers, s.Fallback, s.MinTier, s.Daemon = f.providers, []string{setup.Auto}, f.minTier, true
	return setup.Engine(s)
}

// batchProgress rewrites one line on a terminal, and adds a line now and then to a log.
type batchProgress struct {
	total             int // zero for a pipe
	terminal, visible bool
	shown             time.Time
}

func (p *batchProgress) describe(t batch.Tally) string {
	text := fmt.Sprint(t.Lines())
	if p.total > 0 {
		text += fmt.Sprint(" of ", p.total)
	}
	text += fmt.Sprintf(" lines: %d with a result, %d with an error, %d bad", t.Results, t.Errors, t.Bad)
	if t.Resumed > 0 {
		text += fmt.Sprintf(" (%d done earlier)", t.Resumed)
	}
	return text
}

func (p *batchProgress) show(t batch.Tally) {
	switch since := time.Since(p.shown); {
	case p.terminal && since > 100*time.Millisecond:
		fmt.Fprintf(os.Stderr, "\r\x1b[Kbrig: %s", p.describe(t))
		p.shown, p.visible = time.Now(), true
	case since > 5*time.Second:
		say("%s", p.describe(t))
		p.shown = time.Now()
	}
}

func (p *batchProgress) hide() {
	if p.visible {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
		p.visible = false
	}
}
