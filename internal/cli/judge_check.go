package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/cli/grades"
	"github.com/brig-sandbox/brig/judge"
)

// A checkReport is what brig judge --check found.
type checkReport struct {
	Passed      int       `json:"passed"`
	Failed      int       `json:"failed"`
	Skipped     int       `json:"skipped"`
	Submissions []checked `json:"submissions"`
}

type checked struct {
	Name string `json:"name"`
	// Status is passed, failed or skipped, and Why explains the last two.
	Status string        `json:"status"`
	Why    string        `json:"why,omitempty"`
	Result *judge.Result `json:"result,omitempty"`
}

func (j *judging) checkExamples(ctx context.Context) error {
	examples := j.problem.Examples()
	if len(examples) == 0 {
		return fault.Refuse(brig.ErrInvalidRequest, "the problem has no submissions of its own: put them in folders such as submissions/accepted, or under [expect] in judge.toml")
	}
	if err := j.connect(); err != nil {
		return err
	}
	var names, notes []string
	for _, e := range examples {
		names = append(names, e.Name)
	}
	var report checkReport
	table, code := newSubmissionTable(names, "CHECK", !j.json), 0
	for _, e := range examples {
		c, err := j.checkExample(ctx, e)
		if err != nil {
			return afterOthers(err, report.Passed+report.Failed)
		}
		report.Submissions = append(report.Submissions, c)
		table.add(c.Name, c.Result, c.Status)
		switch c.Status {
		case "passed":
			report.Passed++
		case "skipped":
			report.Skipped++
			table.explain(c.Why)
		default:
			report.Failed, code = report.Failed+1, max(code, 1)
			table.explain(c.Why, cause(c.Result))
		}
		if c.Result != nil {
			if notes = append(notes, c.Result.Notes...); c.Result.Verdict == judge.JudgeError {
				code = exitRefused
			}
		}
	}
	if report.Skipped == len(examples) { // nothing was checked
		code = exitRefused
	}
	if j.json {
		return orExit(printJSON(report), code)
	}
	fmt.Printf("\n%d of %d submissions did as the package expects; %d did not, and %d could not run here\n", report.Passed, len(examples), report.Failed, report.Skipped)
	printNotes(notes)
	return orExit(nil, code)
}

// checkExample returns an error only where brig could judge no other either.
func (j *judging) checkExample(ctx context.Context, e judge.Example) (c checked, err error) {
	c = checked{Name: e.Name, Status: "failed"}
	own, err := e.Submission()
	if err != nil {
		c.Why = fault.From(err).Detail
		return c, nil
	}
	s := j.terms
	s.Language, s.Code, s.Main, s.Sources, s.Outputs = own.Language, own.Code, own.Main, own.Sources, own.Outputs
	if s.Language == "" && (len(s.Outputs) == 0 || len(s.Sources) > 0) {
		if s.Language, err = j.languageOfAll(append(slices.Clip(s.Sources), brig.File{Path: e.Name}), s.Main); err != nil {
			c.Status, c.Why = "skipped", "brig does not know its language"
			return c, nil
		}
	}
	c.Result, err = judge.Run(ctx, j.runner, j.problem, s)
	switch {
	case err == nil:
		if mismatch := e.Check(c.Result); mismatch != nil {
			c.Why = mismatch.Error()
		} else {
			c.Status = "passed"
		}
	case !aboutOneSubmission(err):
		return c, err
	default:
		if c.Why = fault.From(err).Detail; errors.Is(err, brig.ErrUnsupported) || strings.HasPrefix(c.Why, "unknown language") {
			c.Status = "skipped"
		}
	}
	return c, nil
}

func aboutOneSubmission(err error) bool {
	return errors.Is(err, brig.ErrInvalidRequest) || errors.Is(err, brig.ErrUnsupported) || errors.Is(err, brig.ErrTooLarge)
}

// afterOthers keeps an error from saying that nothing ran, if earlier submissions did.
func afterOthers(err error, judged int) error {
	if judged > 0 {
		return fault.After(err)
	}
	return err
}

func orExit(err error, code int) error {
	if err == nil && code != 0 {
		return exitCode(code)
	}
	return err
}

// cause says why a judgement is not AC, as the jury may read it.
func cause(res *judge.Result) string {
	switch {
	case res == nil:
		return ""
	case res.Verdict == judge.CompileError:
		return res.CompileOutput
	case res.Message != "":
		return res.Message
	}
	for _, t := range res.Tests {
		if t.Verdict == res.Verdict && t.Verdict != judge.Accepted {
			return fmt.Sprintf("test %s: %s", t.Name, t.Message)
		}
	}
	return ""
}

func printNotes(notes []string) {
	seen := map[string]bool{}
	for _, note := range notes {
		if !seen[note] {
			fmt.Printf("note: %s\n", oneCell(note))
		}
		seen[note] = true
	}
}

// A submissionTable prints a row as each judgement ends.
type submissionTable struct {
	shown, begun bool
	width        int
	last         string // the last column's heading
}

func newSubmissionTable(names []string, last string, shown bool) *submissionTable {
	return &submissionTable{shown: shown, width: widest("SUBMISSION", names), last: last}
}

func (t *submissionTable) add(name string, res *judge.Result, last string) {
	if !t.shown {
		return
	}
	row := func(cells ...any) {
		fmt.Println(strings.TrimRight(fmt.Sprintf("%-*s  %-7s  %9s  %12s  %8s  %s", append([]any{t.width}, cells...)...), " "))
	}
	if !t.begun {
		row("SUBMISSION", "VERDICT", "TESTS", "SCORE", "CPU", t.last)
	}
	if t.begun = true; res == nil {
		row(oneCell(name), "-", "-", "-", "-", last)
		return
	}
	passed, worst := grades.Tally(res)
	row(oneCell(name), oneCell(string(res.Verdict)), fmt.Sprintf("%d of %d", passed, res.TotalTests), cmp.Or(outOf(res.Score, res.MaxScore), "-"), inSeconds(worst.CPU), last)
}

// explain indents, so that what a program wrote cannot pass for a row.
func (t *submissionTable) explain(texts ...string) {
	for _, text := range texts {
		if text = strings.TrimSpace(text); t.shown && text != "" {
			printReport(os.Stdout, "  "+strings.ReplaceAll(text, "\n", "\n  ")+"\n")
		}
	}
}
