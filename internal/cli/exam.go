package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/exam"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

type examOptions struct {
	where         runnerFlags
	submission    exam.Submission
	files, env    []string
	html, against string
}

func examCommand(a *app) *cobra.Command {
	var o examOptions
	cmd := &cobra.Command{
		Use:   "exam [NAME [CONTROLLER]]",
		Short: "Examine a controller in a simulated world",
		Long: `Examine a controller in a simulated world.

NAME is an exam, or the path of a simulator of your own that ends in .wasm. CONTROLLER is
a program that reads a line and answers a line each tick. With NAME alone, the exam's task
is printed; with neither, the exams are listed.

The exit code is 0 for a pass, 1 for a failure, and 125 if brig or the simulator fails.`,
		Example: "  brig exam cartpole > task.txt\n  brig exam cartpole pd.py --html replay.html\n  brig exam lander new.py --against old.py --html replay.html",
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) > 2:
				return misuse(cmd, "name an exam and then one controller; --against takes a second")
			case len(args) < 2 && o.html+o.against+o.submission.Seed != "":
				return misuse(cmd, "name an exam and then a controller")
			case len(args) < 2:
				return a.describeExams(cmd.Context(), &o.where, args)
			case o.against != "" && o.html == "":
				return misuse(cmd, "--against puts a second run on the page: name the page with --html")
			}
			return o.run(cmd.Context(), a, args[0], args[1])
		},
	}
	flags, s := cmd.Flags(), &o.submission
	o.where.bind(flags)
	bindLimits(flags, &s.Limits, "cpu", "wall", "memory", "processes")
	flags.StringVarP(&s.Language, "language", "l", "", "the controller's `LANGUAGE` (default: by its extension)")
	flags.StringVar(&s.Seed, "seed", "", "`TEXT` that fixes the scenario (default: drawn at random)")
	flags.StringArrayVar(&o.files, "file", nil, "give the controller the file or directory at `PATH`")
	flags.StringArrayVar(&o.env, "env", nil, "set the controller's variable `NAME=VALUE`")
	flags.BoolVar(&s.Strict, "strict", false, "refuse where a limit could only be sampled, or not enforced")
	flags.StringVar(&s.Nonce, "nonce", "", "`TEXT` to put in the receipt")
	flags.StringVar(&o.html, "html", "", "write a replay to `FILE`, as one page")
	flags.StringVar(&o.against, "against", "", "replay beside it the controller, or the saved .json result, in `FILE`")
	flags.BoolVar(&a.json, "json", false, "print the result as JSON")
	return cmd
}

func (o *examOptions) run(ctx context.Context, a *app, name, controller string) (err error) {
	e, err := a.findExam(&o.where, name)
	if err != nil {
		return err
	}
	s := o.submission
	s.MinimumIsolation = o.where.minTier
	if s.Env, err = parseEnv(o.env); err != nil {
		return err
	}
	if s.Files, err = readFiles(o.files, s.Limits.DiskBytes); err != nil {
		return err
	}
	rival, saved := s, (*exam.Result)(nil)
	if s.Language, s.Code, err = a.readSource(controller, s.Language); err != nil {
		return err
	}
	if strings.EqualFold(filepath.Ext(o.against), ".json") {
		if saved, err = readExamResult(o.against, e.Name(), s.Seed); err == nil {
			s.Seed = cmp.Or(s.Seed, saved.Seed())
		}
	} else if o.against != "" {
		rival.Language, rival.Code, err = a.readSource(o.against, "")
	}
	if err != nil {
		return err
	}
	if err := checkPagePath(o.html, name, controller, o.against); err != nil {
		return err
	}
	runner, err := a.runner(&o.where)
	if err != nil {
		return err
	}
	defer runner.Close()
	res, err := exam.Run(ctx, runner, e, s)
	if err != nil {
		return err
	}
	replays := []exam.Replay{{Title: filepath.Base(controller), Result: res}}
	if o.against != "" {
		second := exam.Replay{Result: saved}
		replays[0].Title, second.Title = distinctTitles(controller, o.against)
		if saved != nil {
			second.Unverified = !a.isVouchedFor(ctx, runner, saved.Receipt)
			sayDoubts(res, second)
		} else {
			rival.Seed = res.Seed()
			if second.Result, err = exam.Run(ctx, runner, e, rival); err != nil {
				return fault.After(err)
			}
		}
		replays = append(replays, second)
	}
	if err := writePage(o.html, replays); err != nil {
		return err
	}
	return a.reportExam(res)
}

// checkPagePath refuses, before anything runs, a page that could not be written or would replace an input.
func checkPagePath(page string, inputs ...string) error {
	if page == "" {
		return nil
	}
	if _, err := os.Stat(filepath.Dir(page)); err != nil {
		return fault.Refuse(brig.ErrInvalidRequest, "--html: %w", err)
	}
	existing, err := os.Stat(page)
	if err == nil && existing.IsDir() {
		return fault.Refuse(brig.ErrInvalidRequest, "--html %s is a directory: name a file", page)
	}
	for _, input := range inputs {
		if info, err := os.Stat(input); err == nil && os.SameFile(existing, info) {
			return fault.Refuse(brig.ErrInvalidRequest, "--html would overwrite %s: name another file", input)
		}
	}
	return nil
}

func writePage(name string, replays []exam.Replay) error {
	if name == "" {
		return nil
	}
	var page bytes.Buffer
	if err := exam.WriteHTML(&page, replays...); err != nil {
		return err
	}
	if err := os.WriteFile(name, page.Bytes(), 0o666); err != nil {
		return fault.New(brig.ErrInvalidRequest, "--html: %w", err)
	}
	return nil
}

func (a *app) reportExam(res *exam.Result) error {
	if a.json {
		if err := printJSON(res); err != nil {
			return err
		}
	} else {
		// The controller's words are indented, so that they cannot pass for brig's verdict.
		if log := strings.TrimSpace(res.Stderr); log != "" {
			printReport(os.Stderr, "brig: the controller's stderr:\n  "+strings.ReplaceAll(log, "\n", "\n  ")+"\n")
		}
		if res.Passed || res.FailedAt == nil || res.FailedAtTick == nil {
			fmt.Printf("%s: %s after %d ticks\n", oneCell(res.Exam), map[bool]string{true: "passed", false: "failed"}[res.Passed], res.Ticks)
		} else {
			fmt.Printf("%s: failed at %g s (tick %d): %s\n", oneCell(res.Exam), *res.FailedAt, *res.FailedAtTick, oneCell(res.Message))
		}
		fmt.Printf("fingerprint  %s\nseed         %s\ntier         %s (%s)\nused         %s CPU, %s\n",
			res.Fingerprint, oneCell(res.Seed()), res.Tier, oneCell(res.Provider), inSeconds(res.Usage.CPU), inMiB(res.Usage.MemoryBytes))
	}
	if !res.Passed {
		return exitCode(1)
	}
	return nil
}
