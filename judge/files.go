package judge

import (
	"cmp"
	"context"
	"fmt"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/boxpath"
)

// stepsPipe carries what the first of two steps tells the second.
const stepsPipe = ".pipe"

func (j *judgement) withInput(req brig.Request, input []byte) brig.Request {
	if name := j.problem.Task.InputFile; name != "" {
		return withFiles(req, brig.File{Path: name, Bytes: input})
	}
	req.StdinBytes = input
	return req
}

// runForFile runs a solution, and returns a file that it wrote. The finding is Accepted if there is one to judge.
func (j *judgement) runForFile(ctx context.Context, p *pass, req brig.Request, name string) (_ *brig.Result, written brig.File, _ finding, _ error) {
	req.Collect = []string{name}
	res, err := j.timed(ctx, p.run, req)
	if err != nil {
		return nil, written, finding{}, err
	}
	i := named(res.Files, name)
	switch {
	case res.Status != brig.OK:
		return res, written, failure(res, req.Limits), nil
	case i < 0:
		return res, written, told(WrongAnswer, fmt.Sprintf("the solution left no file named %s that can be read", name)), nil
	case int64(len(res.Files[i].Bytes)) > req.Limits.OutputBytes:
		return res, written, failure(&brig.Result{Status: brig.OutputLimit}, req.Limits), nil
	}
	return res, brig.File{Bytes: res.Files[i].Bytes}, finding{verdict: Accepted}, nil
}

// runTwoSteps runs one step after the other. The pipe goes one way, so a file serves for it.
func (j *judgement) runTwoSteps(ctx context.Context, p *pass) (*brig.Result, finding, error) {
	step := func(number string, pipe brig.File) brig.Request {
		pipe.Path = stepsPipe
		return withArgs(withFiles(p.solution, pipe), number, boxpath.Dir+"/"+stepsPipe)
	}
	first, pipe, found, err := j.runForFile(ctx, p, j.withInput(step("0", brig.File{}), p.input), stepsPipe)
	if err != nil || found.verdict != Accepted {
		return first, found, err
	}
	second, found, err := j.runBatch(ctx, p, step("1", pipe))
	if second == nil {
		return nil, found, err
	}
	if second = together(second, first); second.Usage.CPU > p.solution.Limits.CPU {
		return second, failure(&brig.Result{Status: brig.CPULimit}, p.solution.Limits), nil
	}
	return second, found, err
}

// together is one run, with the usage of it and of others that share its limits.
func together(res *brig.Result, others ...*brig.Result) *brig.Result {
	sum := *res
	for _, other := range others {
		sum.Usage.CPU += other.Usage.CPU
		sum.Usage.Wall, sum.Usage.MemoryBytes = max(sum.Usage.Wall, other.Usage.Wall), max(sum.Usage.MemoryBytes, other.Usage.MemoryBytes)
		sum.Stderr = cmp.Or(sum.Stderr, other.Stderr)
	}
	return &sum
}
