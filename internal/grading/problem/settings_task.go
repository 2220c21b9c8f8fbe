package problem

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
)

// A statedResult is what judge.toml expects of a submission.
type statedResult struct {
	// Verdict is one, or several with " or " between them.
	Verdict  string
	Score    *float64
	Language string
}

func slashed(name string) string { return path.Clean(strings.ReplaceAll(name, `\`, "/")) }

// part returns a file, or what a folder holds.
func (t tree) part(name string) tree {
	if e, ok := t[name]; ok {
		return tree{path.Base(name): e}
	}
	return t.under(name)
}

// claimStated sets aside the files that judge.toml names, so that none is taken for a test or a stray.
func (l *loader) claimStated() error {
	f := &l.stated
	for _, name := range slices.Concat(f.Grader, f.Include, slices.Sorted(maps.Keys(f.Expect))) {
		files := l.tree.part(slashed(name))
		if err := l.spend(len(l.tree) * yamlCost); err != nil {
			return err
		}
		if len(files) == 0 {
			return f.errorf(near(name), "the problem has no file %.80q", name)
		}
		for _, e := range files {
			l.used[e.name] = true
		}
	}
	return nil
}

// applyStated puts what judge.toml says of the task in place of what the problem's format made of it.
func (l *loader) applyStated() error {
	f, t := &l.stated, &l.Task
	t.InputFile, t.OutputFile = cmp.Or(f.InputFile, t.InputFile), cmp.Or(f.OutputFile, t.OutputFile)
	t.OutputOnly, t.FIFOs, t.TwoSteps = t.OutputOnly || f.OutputOnly, t.FIFOs || f.FIFOs, t.TwoSteps || f.TwoSteps
	if t.Processes = cmp.Or(f.Processes, t.Processes); f.SolutionFiles != nil {
		t.Stems = nil
		for _, name := range f.SolutionFiles {
			t.Stems = append(t.Stems, stem(name))
		}
	}
	if (f.Processes != 0 || f.FIFOs) && (l.Interactor == nil || l.Interactor.Convention != CMS) {
		return f.errorf(near(map[bool]string{true: "fifos", false: "processes"}[f.FIFOs]), `processes and fifos need an interactor, with convention = "cms"`)
	}
	files, drivers := tree{}, map[string]bool{}
	for i, name := range slices.Concat(f.Grader, f.Include) {
		for base, e := range l.tree.part(slashed(name)) {
			if _, twice := files[base]; twice {
				return f.errorf(near(name), "two of the files that go beside the solution are named %s", base)
			}
			files[base], drivers[base] = e, i < len(f.Grader)
		}
	}
	if err := l.addBeside(files, func(name string) bool { return drivers[name] }); err != nil {
		return err
	}
	if err := l.statedScoring(); err != nil {
		return err
	}
	if l.tree.reader() == nil {
		l.folderSolutions()
	}
	return l.statedResults()
}

func (l *loader) statedResults() error {
	f := &l.stated
	for _, name := range slices.SortedFunc(maps.Keys(f.Expect), naturally) {
		stated := f.Expect[name]
		var e Expectation
		for verdict := range strings.FieldsSeq(strings.ToUpper(stated.Verdict)) {
			if slices.Contains([]string{"AC", "PC", "WA", "TLE", "MLE", "OLE", "RE", "CE"}, verdict) {
				e.Verdicts = append(e.Verdicts, verdict)
			} else if verdict != "OR" {
				return f.errorf(near(name, verdict), "unknown verdict %.40q: use AC, PC, WA, TLE, MLE, OLE, RE or CE", verdict)
			}
		}
		switch {
		case stated.Score == nil && e.Verdicts == nil:
			return f.errorf(near(name), "give %.80s a verdict or a score", name)
		case stated.Score != nil && l.Scoring == nil:
			return f.errorf(near(name, "score"), "a score is expected, and the problem gives none: set points")
		case stated.Score != nil:
			e.Score = &[2]float64{*stated.Score, *stated.Score}
		}
		name = slashed(name)
		l.Solutions = slices.DeleteFunc(l.Solutions, func(s Solution) bool { return s.Name == name })
		l.addSolution(Solution{Name: name, Language: stated.Language, Expect: []Expectation{e}}, l.tree.part(name))
	}
	return nil
}
