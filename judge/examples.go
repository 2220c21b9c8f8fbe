package judge

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/grading/problem"
)

// An Example is one of a package's own submissions, with what the package expects of it.
type Example struct {
	// Name is its path in the package.
	Name string

	solution problem.Solution
	problem  *problem.Problem
}

// Examples returns the package's own submissions. A stored problem has none.
func (p *Problem) Examples() []Example {
	examples := make([]Example, len(p.p.Solutions))
	for i, s := range p.p.Solutions {
		examples[i] = Example{s.Name, s, p.p}
	}
	return examples
}

// Submission reads the example. Its Language is empty if neither the package nor its files' endings tell.
func (e Example) Submission() (Submission, error) {
	files, err := e.solution.Files()
	isOutput := func(f brig.File) bool { return takesOutput(e.problem, f.Path) }
	outputs := slices.DeleteFunc(slices.Clone(files), func(f brig.File) bool { return !isOutput(f) })
	if files = slices.DeleteFunc(files, isOutput); err != nil || len(files) == 0 {
		return Submission{Outputs: outputs}, err
	}
	s := Submission{Language: e.solution.Language, Main: e.solution.Main, Sources: files, Outputs: outputs}
	for _, f := range files {
		of := problem.LanguageOf(f.Path)
		if first, _, _ := bytes.Cut(f.Bytes, []byte("\n")); of == "python" && bytes.HasPrefix(first, []byte("#!")) && bytes.Contains(first, []byte("python2")) {
			of = "python2"
		}
		if e.solution.Language == "" && (s.Main == "" || s.Main == f.Path) && (s.Language == "" || s.Language == "c" && of == "cpp") {
			s.Language = of
		}
	}
	if len(files) == 1 && utf8.Valid(files[0].Bytes) {
		s.Code, s.Main, s.Sources = string(files[0].Bytes), files[0].Path, nil
	}
	return s, nil
}

// Check says how a judgement of the example differs from what the package expects, or returns nil.
func (e Example) Check(res *Result) error {
	allowed := slices.ContainsFunc(e.solution.Expect, func(want problem.Expectation) bool {
		return slices.Contains(want.Verdicts, string(res.Verdict))
	})
	if res.Verdict == JudgeError || res.Verdict == CompileError && !allowed {
		return fmt.Errorf("got %s", res.Verdict)
	}
	for _, want := range e.solution.Expect {
		if err := cmp.Or(checkWhole(want, res), e.checkTests(want, res)); err != nil {
			return err
		}
	}
	return nil
}

func either(verdicts []string) string { return strings.Join(verdicts, " or ") }

func checkWhole(want problem.Expectation, res *Result) error {
	verdict, score, where := res.Verdict, res.Score, ""
	if want.Group != "" {
		i := slices.IndexFunc(res.Groups, func(g Group) bool { return g.Name == want.Group })
		if i < 0 {
			return fmt.Errorf("got %s, and no score for group %s", verdict, want.Group)
		}
		verdict, score, where = res.Groups[i].Verdict, &res.Groups[i].Score, " in group "+want.Group
	}
	switch bounds := want.Score; {
	case len(want.Verdicts) > 0 && !slices.Contains(want.Verdicts, string(verdict)):
		return fmt.Errorf("expected %s%s, and got %s", either(want.Verdicts), where, verdict)
	case bounds == nil:
	case score == nil:
		return fmt.Errorf("expected a score, and got %s without one", verdict)
	case bounds[0] == bounds[1] && (exceeds(bounds[0], *score) || exceeds(*score, bounds[1])):
		return fmt.Errorf("expected a score of %g%s, and got %g", bounds[0], where, *score)
	case exceeds(bounds[0], *score) || exceeds(*score, bounds[1]):
		return fmt.Errorf("expected a score from %g to %g%s, and got %g", bounds[0], bounds[1], where, *score)
	}
	return nil
}

func (e Example) checkTests(want problem.Expectation, res *Result) error {
	tests, which := res.Tests, "some test"
	if want.Tests != nil {
		chosen := map[string]bool{}
		for _, i := range want.Tests {
			chosen[e.problem.Tests[i].Name] = true
		}
		tests = slices.DeleteFunc(slices.Clone(tests), func(t Test) bool { return !chosen[t.Name] })
		if len(want.Tests) > 0 && len(want.Tests) < len(e.problem.Tests) {
			which = fmt.Sprintf("one of %d tests from %s on", len(want.Tests), e.problem.Tests[want.Tests[0]].Name)
		}
	}
	for _, t := range tests {
		if len(want.Permitted) > 0 && !slices.Contains(want.Permitted, string(t.Verdict)) {
			return fmt.Errorf("expected %s on test %s, and got %s", either(want.Permitted), t.Name, t.Verdict)
		}
	}
	if len(want.Required) > 0 && !slices.ContainsFunc(tests, func(t Test) bool { return slices.Contains(want.Required, string(t.Verdict)) }) {
		return fmt.Errorf("expected %s on %s, and got it on none", either(want.Required), which)
	}
	if want.Message != "" && !slices.ContainsFunc(tests, func(t Test) bool { return strings.Contains(t.Message, want.Message) }) {
		return fmt.Errorf("expected the message %q on %s, and got it on none", want.Message, which)
	}
	return nil
}
