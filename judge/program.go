package judge

import (
	"context"
	"slices"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/boxpath"
	"github.com/brig-sandbox/brig/internal/grading/problem"
)

// programRequest turns one of the problem's programs into a request for compile, without limits.
func (j *judgement) programRequest(p problem.Program) (req brig.Request, err error) {
	req = j.request()
	req.Language, req.Code = p.Language, ""
	if req.Files, err = j.problem.ReadFiles(p.Files); err != nil {
		return req, err
	}
	if p.Language == "" {
		req.Argv = script("run")
		return req, nil
	}
	return assemble(req, p.Language, req.Files, p.Sources[0]), nil
}

// script runs a file by way of the shell, which also takes one that has no #! line.
func script(name string) []string {
	name = boxpath.Dir + "/" + name
	return []string{"sh", "-c", name + ` "$@"`, name}
}

// withArgs gives a program arguments, whether it is code or a command.
func withArgs(req brig.Request, args ...string) brig.Request {
	if req.Language == "" {
		req.Argv = slices.Concat(req.Argv, args)
	} else {
		req.Args = slices.Concat(req.Args, args)
	}
	return req
}

// withFiles adds files that the compiler does not see, in place of any of the same names.
func withFiles(req brig.Request, files ...brig.File) brig.Request {
	added := map[string]bool{}
	for _, f := range files {
		added[f.Path] = true
	}
	req.Files = slices.DeleteFunc(slices.Clone(req.Files), func(f brig.File) bool { return added[f.Path] })
	for _, f := range files {
		f.AfterCompile = true
		req.Files = append(req.Files, f)
	}
	return req
}

// compile builds a program, and returns the request that runs it. One that does not build is a judgeError.
func (j *judgement) compile(ctx context.Context, title string, p problem.Program, req brig.Request) (brig.Request, error) {
	if p.Language != "" {
		res, err := j.run(ctx, onlyCompile(req))
		if err == nil && res.Status == brig.CompileError {
			err = judgeErrorf("%s does not compile:\n%s", title, excerpt(res.CompileOutput))
		}
		return req, err
	}
	if named(req.Files, "build") < 0 {
		return req, nil
	}
	step := req
	step.Argv, step.Limits, step.Collect = script("build"), j.validatorLimits(), []string{"**"}
	res, err := j.run(ctx, step)
	if err != nil {
		return req, err
	}
	if res.Status != brig.OK {
		return req, judgeErrorf("the build script of %s %s:\n%s", title, ending(res, step.Limits), excerpt(res.Stderr))
	}
	req.Files = res.Files
	return req, nil
}
