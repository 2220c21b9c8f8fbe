package judge

import (
	"context"
	"path"
	"slices"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/grading/problem"
)

// sourceDir holds a C or C++ program, apart from the request's own source.
const sourceDir = "source/"

// programRequest turns one of the problem's programs into a request for compile, without limits.
func (j *judgement) programRequest(p problem.Program) (req brig.Request, err error) {
	req = j.request()
	req.Language, req.Code = p.Language, ""
	if req.Files, err = j.problem.ReadFiles(p.Files); err != nil {
		return req, err
	}
	switch p.Language {
	case "":
		req.Argv = script("./run")
	case "c", "cpp":
		// Including the real source keeps its name in the compiler's messages.
		req.Code = `#include "` + sourceDir + p.Sources[0] + "\"\n"
		for i := range req.Files {
			req.Files[i].Path = sourceDir + req.Files[i].Path
		}
	default:
		main := slices.IndexFunc(req.Files, func(f brig.File) bool { return f.Path == p.Sources[0] })
		req.Code = string(req.Files[main].Bytes)
		req.Files = slices.Delete(req.Files, main, main+1)
	}
	return req, nil
}

// script runs a file by way of the shell, which also takes one that has no #! line.
func script(name string) []string { return []string{"sh", "-c", name + ` "$@"`, name} }

// compile builds a program, and returns the request that runs it. One that does not build is a judgeError.
func (j *judgement) compile(ctx context.Context, title string, p problem.Program, req brig.Request) (brig.Request, error) {
	step := req
	switch {
	case len(p.Sources) > 1: // a request has one source, and these must not see each other's static names
		req.Language, req.Code, req.Argv = "", "", []string{"./run"}
		step = req
		step.Argv = compiler(p, req.Env["ONLINE_JUDGE"] != "")
	case p.Language != "":
		res, err := j.run(ctx, onlyCompile(req))
		if err == nil && res.Status == brig.CompileError {
			err = judgeErrorf("%s does not compile:\n%s", title, excerpt(res.CompileOutput))
		}
		return req, err
	case slices.ContainsFunc(req.Files, func(f brig.File) bool { return f.Path == "build" }):
		step.Argv = script("./build")
	default:
		return req, nil
	}
	step.Limits, step.Collect = j.validatorLimits(), []string{"**"}
	res, err := j.run(ctx, step)
	switch {
	case err != nil:
		return req, err
	case res.Status != brig.OK && p.Language != "":
		return req, judgeErrorf("%s does not compile:\n%s", title, excerpt(res.Stderr))
	case res.Status != brig.OK:
		return req, judgeErrorf("the build script of %s %s:\n%s", title, ending(res, step.Limits), excerpt(res.Stderr))
	}
	req.Files = res.Files
	return req, nil
}

// compiler is the command that makes a file named run from several C or C++ sources. The package format
// promises a package's programs the names cc and c++.
func compiler(p problem.Program, solution bool) []string {
	argv := []string{"cc", "-std=gnu17"}
	if p.Language == "cpp" {
		argv = []string{"c++", "-std=gnu++20"}
	}
	if argv = append(argv, "-O2", "-pipe", "-pthread", "-o", "run"); solution {
		argv = append(argv, "-DONLINE_JUDGE")
	}
	for _, name := range p.Sources {
		argv = append(argv, path.Join(sourceDir, name))
	}
	return append(argv, "-lm")
}
