package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/base/nolink"
	"github.com/brig-sandbox/brig/internal/cli/grades"
	"github.com/brig-sandbox/brig/judge"
)

// gradeEach judges all that a folder holds. A submission that cannot be judged still gets its row.
func (j *judging) gradeEach(ctx context.Context) error {
	if err := cmp.Or(canSave(j.csv), canSave(j.web)); err != nil {
		return err
	}
	tree, err := nolink.Open(j.each)
	if err != nil {
		return fault.Refuse(brig.ErrInvalidRequest, "reading the submissions: %w", err)
	}
	defer tree.Close()
	names, err := j.handedIn(tree)
	if err != nil {
		return err
	}
	if err := j.connect(); err != nil {
		return err
	}
	book := grades.Book{Tests: j.problem.Tests(), ProblemSHA256: j.problem.SHA256()}
	table, judged, code := newSubmissionTable(names, "", !j.json), 0, 0
	var notes []string
	var stopped error
	for _, name := range names {
		row := grades.Row{Name: name, Error: "judging stopped before this submission"}
		if stopped == nil {
			if row.Result, err = j.gradeOne(ctx, tree, name); err == nil {
				row.Error, judged, notes = "", judged+1, append(notes, row.Result.Notes...)
			} else if row.Error, code = fault.From(err).Detail, max(code, 1); !aboutOneSubmission(err) {
				stopped = afterOthers(err, judged)
			}
		}
		if book.Rows = append(book.Rows, row); stopped != nil {
			continue
		}
		table.add(name, row.Result, "")
		if table.explain(row.Error); row.Result != nil && row.Result.Verdict == judge.JudgeError {
			table.explain(cause(row.Result))
			code = exitRefused
		}
	}
	if judged == 0 { // an earlier table is worth more than an empty one
		if stopped == nil {
			stopped = fault.New(brig.ErrInvalidRequest, "no submission could be judged, so no table was written: %s: %s", names[0], book.Rows[0].Error)
		}
		return stopped
	}
	if err := errors.Join(stopped, save(j.csv, book.CSV), save(j.web, book.HTML)); err != nil {
		return err
	}
	if j.json {
		return orExit(printJSON(book), code)
	}
	fmt.Printf("\n%d of %d submissions judged\n", judged, len(names))
	printNotes(notes)
	return orExit(nil, code)
}

// handedIn lists the submissions. The tables of an earlier run are none.
func (j *judging) handedIn(tree *nolink.Tree) (names []string, _ error) {
	csv, _ := os.Stat(j.csv)
	web, _ := os.Stat(j.web)
	err := tree.Walk(".", func(name string, info fs.FileInfo) error {
		if !isLitter(name) && !os.SameFile(info, csv) && !os.SameFile(info, web) {
			names = append(names, name)
		}
		return fs.SkipDir
	})
	if err != nil {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "reading the submissions: %w", err)
	} else if len(names) == 0 {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "%s is empty: put a file or a folder in it for each submission", j.each)
	}
	return names, nil
}

func (j *judging) gradeOne(ctx context.Context, tree *nolink.Tree, name string) (*judge.Result, error) {
	var files submitted
	info, err := tree.Lstat(name)
	switch {
	case info == nil:
		err = cmp.Or(err, fs.ErrNotExist)
	case info.IsDir():
		err = files.addBeneath(tree, name)
	default:
		err = files.addEntry(tree, name, name, info)
	}
	if err != nil {
		return nil, unreadSubmission(err)
	}
	s, err := j.submissionOf(files.files)
	if err != nil {
		return nil, err
	}
	return judge.Run(ctx, j.runner, j.problem, s)
}

// canSave finds out before the work, and not after it, that a table has nowhere to go.
func canSave(name string) error {
	if name == "" {
		return nil
	}
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return fault.Refuse(brig.ErrInvalidRequest, "%s is not a regular file: name one for the table", name)
	}
	probe, err := os.CreateTemp(filepath.Dir(name), ".new-*")
	if err != nil {
		return fault.Refuse(brig.ErrInvalidRequest, "%s cannot be written: %w", name, errors.Unwrap(err))
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

func save(name string, content func() []byte) error {
	if name == "" {
		return nil
	}
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	}
	return home.WriteFile(name, content())
}
