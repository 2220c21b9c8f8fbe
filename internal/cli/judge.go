package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/cli/grades"
	"github.com/brig-sandbox/brig/internal/cli/terminal"
	"github.com/brig-sandbox/brig/internal/grading/problem"
	"github.com/brig-sandbox/brig/judge"
)

// A judging is one use of brig judge.
type judging struct {
	*app
	where   runnerFlags
	runner  brig.Runner
	problem *judge.Problem
	// terms are what the flags say of every submission.
	terms judge.Submission

	check          bool
	each, csv, web string
}

func judgeCommand(a *app) *cobra.Command {
	var (
		j        = &judging{app: a}
		s        = &j.terms
		settings judge.Settings
		inline   inlineFlags
	)
	cmd := &cobra.Command{
		Use:   "judge PROBLEM SOLUTION...",
		Short: "Judge a solution to a contest problem",
		Long: `Judge a solution to a contest problem.

PROBLEM is a folder of inputs and answers, such as 1.in and 1.out, a package in the format
of ICPC/Kattis, Polygon or CMS, or a zip or tar.gz of any of them. Flags replace the
problem's own settings. It may also be a file of unit tests, with --functions, or a .json
file of "cases", "test_code", or the "command" that grades a --snapshot.

SOLUTION is a file, several, or a folder: a program, or the outputs that the problem takes.
The CPU limit is multiplied by the language's time_factor.

The exit code is 0 for AC, 1 for a solution that fails, and 125 for JE or if brig fails.
With --check, 1 means that a submission did not do as the package expects. With --each,
it means that one could not be judged.`,
		Example: `  brig judge problems/sum sum.cpp --cpu 2s --memory 512MiB
  brig judge tests/ solve.py --checker check.cpp --json
  brig judge --check sum.zip
  brig judge problems/sum --each handed-in/ --csv grades.csv --html grades.html`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := j.vet(cmd, len(args)); err != nil {
				return err
			}
			if cmd.Flags().Changed("tolerance") && settings.Tolerance == 0 {
				return misuse(cmd, "--tolerance must be above zero, such as 1e-6")
			}
			defer j.disconnect()
			j.problem, err = inline.problem(args[0], settings)
			if errors.Is(err, problem.ErrUngenerated) {
				if err = j.connect(); err == nil {
					j.problem, err = judge.Generate(cmd.Context(), j.runner, args[0], settings, j.where.minTier)
				}
			}
			if err != nil {
				return err
			}
			defer j.problem.Close()
			switch s.MinimumIsolation = j.where.minTier; {
			case j.check:
				return j.checkExamples(cmd.Context())
			case j.each != "":
				return j.gradeEach(cmd.Context())
			}
			return j.judgeOne(cmd.Context(), args[1:])
		},
	}
	flags := cmd.Flags()
	j.where.bind(flags)
	inline.bind(flags)
	flags.BoolVar(&j.check, "check", false, "judge the package's own submissions, and compare with what it expects of them")
	flags.StringVar(&j.each, "each", "", "judge each file or folder in `DIR` as a submission, and print a table")
	flags.StringVar(&j.csv, "csv", "", "with --each, write the table to `FILE` for a spreadsheet")
	flags.StringVar(&j.web, "html", "", "with --each, write the table and each difference to `FILE` as a web page")
	flags.StringVar(&s.Main, "main", "", "the `NAME` of the file that starts a solution of several")
	flags.StringVar(&s.Snapshot, "snapshot", "", "grade the work in the snapshot with this `ID`, in place of SOLUTION")
	bindLimits(flags, &s.Limits, "cpu", "extra-cpu", "wall", "memory", "output", "processes", "stack")
	flags.StringVarP(&s.Language, "language", "l", "", "the solution's `LANGUAGE` (default: by its extension)")
	flags.IntVarP(&s.Jobs, "jobs", "j", 0, "run `N` tests at once (default: one fewer than the physical cores)")
	flags.BoolVar(&s.FailFast, "fail-fast", false, "stop at the first test that fails")
	flags.BoolVar(&s.Strict, "strict", false, "refuse where a limit could only be sampled, or not enforced")
	flags.StringVar(&s.Nonce, "nonce", "", "`TEXT` to put in the receipt")
	flags.StringVar(&settings.Compare, "compare", "", "`HOW` to compare output: tokens (the default), lines, exact or float")
	flags.Float64Var(&settings.Tolerance, "tolerance", 0, "compare by float, within this absolute or relative `ERROR` (default 1e-6)")
	flags.StringVar(&settings.Checker, "checker", "", "judge output with this `PROGRAM`")
	flags.StringVar(&settings.Interactor, "interactor", "", "have the solution talk to this `PROGRAM`")
	flags.StringVar(&settings.Convention, "convention", "", "`NAME` of the checker's and interactor's convention: testlib (the default), kattis or cms")
	flags.BoolVar(&settings.Raw, "raw", false, "take test files byte for byte, without cleaning line ends and trailing blanks")
	flags.BoolVar(&a.json, "json", false, "print the result as JSON")
	return cmd
}

// connect makes the runner, if there is none yet. It comes after what can be refused without one.
func (j *judging) connect() error {
	if j.runner != nil {
		return nil
	}
	runner, err := j.app.runner(&j.where)
	if err == nil {
		j.runner = runner
	}
	return err
}

func (j *judging) disconnect() {
	if j.runner != nil {
		j.runner.Close()
	}
}

func (j *judging) vet(cmd *cobra.Command, args int) error {
	var given []string
	for _, name := range []string{"check", "each", "snapshot"} {
		if value := cmd.Flag(name).Value.String(); value != "" && (name != "check" || j.check) {
			given = append(given, "--"+name)
		}
	}
	switch {
	case len(given) > 1:
		return misuse(cmd, "use only one of %s", strings.Join(given, " and "))
	case len(given) == 1 && args != 1:
		return misuse(cmd, "with %s, name only a problem", given[0])
	case len(given) == 0 && args < 2:
		return misuse(cmd, "name a problem and then a solution")
	case j.each == "" && j.csv+j.web != "":
		return misuse(cmd, "--csv and --html are for --each")
	case j.check && (j.terms.FailFast || j.terms.Language+j.terms.Main != ""):
		return misuse(cmd, "--check runs every test, in the languages that the package gives: leave out --fail-fast, --language and --main")
	case j.each != "" && j.terms.FailFast:
		return misuse(cmd, "--fail-fast would leave tests out of the grades")
	}
	return nil
}

func (j *judging) judgeOne(ctx context.Context, names []string) (err error) {
	s := j.terms
	if s.Snapshot == "" {
		if s, err = j.readSubmission(names); err != nil {
			return err
		}
	}
	if err := j.connect(); err != nil {
		return err
	}
	table := newJudgeTable(j.problem.Tests(), !j.json)
	s.Progress = table.add
	table.showProgress()
	res, err := judge.Run(ctx, j.runner, j.problem, s)
	table.hideProgress()
	if err != nil {
		return err
	}
	return j.reportJudgement(res)
}

func (a *app) reportJudgement(res *judge.Result) error {
	if !a.json {
		printReport(os.Stdout, judgeSummary(res))
	} else if err := printJSON(res); err != nil {
		return err
	}
	switch res.Verdict {
	case judge.Accepted:
		return nil
	case judge.JudgeError:
		return exitCode(exitRefused)
	}
	return exitCode(1)
}

// A judgeTable prints a row as each test ends, and on a terminal a count beneath the rows.
type judgeTable struct {
	rows, counter      bool
	width, done, total int
}

func newJudgeTable(names []string, rows bool) *judgeTable {
	t := &judgeTable{rows: rows, counter: term.IsTerminal(int(os.Stderr.Fd())), width: widest("TEST", names), total: len(names)}
	if len(names) == 0 { // unit tests are found as they run
		t.width = 32
	}
	return t
}

// widest is the width of a column of names.
func widest(heading string, names []string) int {
	width := len(heading)
	for _, name := range names {
		width = max(width, min(utf8.RuneCountInString(oneCell(name)), 60))
	}
	return width
}

func (t *judgeTable) add(test judge.Test) {
	t.hideProgress()
	if t.rows {
		const row = "%-*s  %-7s  %8s  %8s  %9s\n"
		if t.done == 0 {
			fmt.Printf(row, t.width, "TEST", "VERDICT", "CPU", "WALL", "MEMORY")
		}
		u := test.Usage
		fmt.Printf(row, t.width, oneCell(test.Name), oneCell(string(test.Verdict)), inSeconds(u.CPU), inSeconds(u.Wall), inMiB(u.MemoryBytes))
	}
	t.done++
	t.showProgress()
}

func (t *judgeTable) showProgress() {
	if t.counter && t.total > 0 {
		fmt.Fprintf(os.Stderr, "judging: %d of %d tests done", t.done, t.total)
	}
}

func (t *judgeTable) hideProgress() {
	if t.counter {
		fmt.Fprintf(os.Stderr, "\r%40s\r", "")
	}
}

// oneCell keeps a test's name from passing for further rows.
func oneCell(text string) string {
	return strings.NewReplacer("\n", `\n`, "\t", `\t`).Replace(terminal.Printable(text))
}

func inSeconds(d time.Duration) string { return fmt.Sprintf("%.3f s", d.Seconds()) }

func inMiB(n int64) string { return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20)) }

// outOf gives a score, and the most that there is to score, as far as there are any.
func outOf(score, most *float64) string {
	if score == nil || most == nil {
		return grades.Points(score)
	}
	return grades.Points(score) + " of " + grades.Points(most)
}

func groupTable(groups []judge.Group) string {
	if len(groups) == 0 {
		return ""
	}
	var names []string
	for _, g := range groups {
		names = append(names, g.Name)
	}
	const row = "%-*s  %-7s  %s\n"
	width := widest("GROUP", names)
	table := "\n" + fmt.Sprintf(row, width, "GROUP", "VERDICT", "SCORE")
	for _, g := range groups {
		table += fmt.Sprintf(row, width, oneCell(g.Name), oneCell(string(g.Verdict)), outOf(&g.Score, g.MaxScore))
	}
	return table
}

// judgeSummary explains the first failure, then gives the verdict and the terms on which it was reached.
func judgeSummary(res *judge.Result) string {
	var b strings.Builder
	// What the solution or a checker wrote is indented, so that it cannot pass for brig's verdict.
	quote := func(heading, text string) {
		if text = strings.TrimSpace(text); text != "" {
			fmt.Fprintf(&b, "\n%s:\n  %s\n", heading, strings.ReplaceAll(text, "\n", "\n  "))
		}
	}
	if res.Verdict == judge.CompileError {
		quote("the compiler said", res.CompileOutput)
	}
	quote("the problem is at fault", res.Message)
	var worst brig.Usage
	passed, firstFailure := 0, ""
	for _, t := range res.Tests {
		worst = brig.Usage{CPU: max(worst.CPU, t.Usage.CPU), MemoryBytes: max(worst.MemoryBytes, t.Usage.MemoryBytes), Source: t.Usage.Source}
		switch {
		case t.Verdict == judge.Accepted:
			passed++
		case firstFailure == "":
			firstFailure = " on test " + oneCell(t.Name)
			quote("test "+oneCell(t.Name), t.Message)
			quote("the solution's stderr", t.Stderr)
		case t.Verdict == judge.JudgeError:
			quote("test "+oneCell(t.Name), t.Message)
		}
	}
	quote("feedback for the contestant", res.Feedback)
	b.WriteString(groupTable(res.Groups))
	var score string
	if res.Score != nil {
		score = ", score " + outOf(res.Score, res.MaxScore)
	}
	if res.Verdict == judge.Accepted { // a grader may accept in spite of a test
		firstFailure = ""
	}
	fmt.Fprintf(&b, "\n%s%s: %d of %d tests passed%s, tier %s (%s)\n", res.Verdict, firstFailure, passed, res.TotalTests, score, res.Tier, res.Provider)
	if len(res.Tests) > 0 && (res.Limits.CPU > 0 || worst.Source != "") { // outputs that were submitted took no run
		fmt.Fprintf(&b, "at most %s of %v CPU (%s), %s of %v memory (%s)\n", inSeconds(worst.CPU), res.Limits.CPU, res.Enforced[brig.LimitCPU],
			inMiB(worst.MemoryBytes), units.Size(res.Limits.MemoryBytes), res.Enforced[brig.LimitMemory])
		switch worst.Source {
		case brig.FromGuest:
			b.WriteString("note: time and memory were reported from inside the sandbox, where a solution might falsify them\n")
		case brig.FromSandbox:
			b.WriteString("note: time and memory include the sandbox's own runtime\n")
		}
		if res.Provider != "native" {
			b.WriteString("note: only the native provider measures to contest precision\n")
		}
	}
	for _, note := range res.Notes {
		fmt.Fprintf(&b, "note: %s\n", oneCell(note))
	}
	if len(res.Tests) == 0 {
		return strings.TrimPrefix(b.String(), "\n") // there is no table above
	}
	return b.String()
}
