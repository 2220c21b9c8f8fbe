package judge

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/grading/compare"
	"github.com/brig-sandbox/brig/internal/grading/problem"
)

func stem(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }

func takesOutput(p *problem.Problem, name string) bool {
	return p.Task.OutputOnly || slices.ContainsFunc(p.Tests, func(t problem.Test) bool { return strings.EqualFold(t.Output, path.Base(name)) })
}

// outputsByTest finds each output's test. A file that fits none is refused, since it would quietly score nothing.
func (s Submission) outputsByTest(p *problem.Problem) (map[string][]byte, error) {
	if len(s.Outputs) == 0 {
		return nil, nil
	}
	byName, example := map[string][]string{}, ""
	for _, t := range slices.Backward(p.Tests) {
		if t.Output == "" && !p.Task.OutputOnly {
			continue
		}
		if example = t.Output; example == "" {
			example = t.Name + ".out"
		}
		for _, name := range slices.Compact([]string{t.Output, t.Name, path.Base(t.Name)}) {
			byName[strings.ToLower(name)] = append(byName[strings.ToLower(name)], t.Name)
		}
	}
	if example == "" {
		return nil, refuse(`the problem takes a program, and no "outputs"`)
	}
	outputs, from := map[string][]byte{}, map[string]string{}
	for _, f := range s.Outputs {
		var tests []string
		// An archive may have put folders before the name.
		for name := strings.ToLower(f.Path); name != "" && tests == nil; _, name, _ = strings.Cut(name, "/") {
			if tests = byName[name]; tests == nil && stem(name) != "" {
				tests = byName[stem(name)]
			}
		}
		switch {
		case len(tests) == 0:
			return nil, refuse("%.80q is the output of no test: name it like %s", f.Path, example)
		case len(tests) > 1:
			return nil, refuse("%.80q could be the output of %s or of %s: give it the test's whole name", f.Path, tests[1], tests[0])
		case from[tests[0]] != "":
			return nil, refuse("%.80q and %.80q are both the output of test %s: remove one", from[tests[0]], f.Path, tests[0])
		}
		outputs[tests[0]], from[tests[0]] = f.Content(), f.Path
	}
	return outputs, nil
}

// prepareOutputs is for a submission with no program. One run is still needed, which says what wall the checkers have.
func (j *judgement) prepareOutputs(ctx context.Context) error {
	req := j.request()
	req.Argv, req.Limits = []string{"true"}, j.validatorLimits()
	res, err := j.run(ctx, req)
	if err != nil {
		return err
	}
	j.keep(res)
	j.solution.Limits = j.solutionLimits(j.Limits, defaultCPU)
	j.result.Limits = brig.Limits{OutputBytes: j.solution.Limits.OutputBytes}
	return j.buildValidators(ctx)
}

// checkSubmitted judges an output that came with the submission, as it was saved by whatever editor.
func (j *judgement) checkSubmitted(ctx context.Context, p *pass) (finding, error) {
	output, given := j.outputs[p.Name]
	switch limits := j.solution.Limits; {
	case !given:
		return told(WrongAnswer, "no output was submitted"), nil
	case int64(len(output)) > limits.OutputBytes:
		return failure(&brig.Result{Status: brig.OutputLimit}, limits), nil
	case p.Compare == nil || p.Compare.Unit != compare.Bytes:
		output = problem.Cleaned(output)
	}
	return j.check(ctx, p, brig.File{Bytes: output})
}
