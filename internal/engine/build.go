package engine

import (
	"context"
	"slices"

	"github.com/brig-sandbox/brig"
)

// builds holds compiled programs. Its zero value is ready.
type builds struct{}

// build makes a job ready for a box.
func (e *Engine) build(_ context.Context, j *job) (*program, error) {
	if j.toolchain == nil {
		return &program{argv: j.req.Argv}, nil
	}
	plan := j.toolchain.Plan(j.req.Code, j.limits)
	return &program{
		files: []brig.File{plan.Source}, argv: slices.Concat(plan.Run, j.req.Args), builtin: j.toolchain.Builtin,
		env: plan.Env, path: j.toolchain.Path, mounts: j.toolchain.Mounts,
	}, nil
}
