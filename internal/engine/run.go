package engine

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/caller"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/provider"
)

// A job is a request that has been admitted.
type job struct {
	id      string
	caller  string
	started time.Time
	req     brig.Request
	limits  brig.Limits // with the defaults filled in
	calls   []brig.Call // those made to grants, once the run is over
	choice
}

// Run runs one request in a sandbox of its own.
func (e *Engine) Run(ctx context.Context, req brig.Request) (*brig.Result, error) {
	ctx, leave, err := e.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	j, err := e.admit(ctx, req)
	if err != nil {
		return nil, fault.Before(err)
	}
	prog, err := e.build(ctx, j)
	if err != nil {
		return nil, fault.Before(err)
	}
	out := prog.failed
	if out == nil {
		if out, err = e.runWithGrants(ctx, j, prog); err != nil {
			return nil, err
		}
	}
	out.result.Fresh, out.result.CompileOutput = true, prog.compileOutput
	if err := e.seal(j, out, nil); err != nil {
		return nil, fault.After(err)
	}
	return out.result, nil
}

func (e *Engine) admit(ctx context.Context, req brig.Request) (j *job, err error) {
	if err := req.Validate(); err != nil {
		return nil, err
	}
	j = newJob(ctx, req)
	if j.limits, err = e.resolve(req.Limits, e.defaults()); err != nil {
		return nil, err
	}
	if err := e.checkGrants(j.caller, req.Owner, req.Grants); err != nil {
		return nil, err
	}
	n := needs{floor: req.MinimumIsolation, strict: req.Strict, commands: len(req.Argv) > 0, grants: len(req.Grants) > 0}
	if req.Language != "" {
		if n.language, err = e.config.Languages.Lookup(req.Language); err != nil {
			return nil, err
		}
	}
	if j.choice, err = e.choose(ctx, n); err != nil {
		return nil, err
	}
	return j, e.ReadyToSign()
}

func newJob(ctx context.Context, req brig.Request) *job {
	return &job{id: rand.Text(), caller: caller.From(ctx), started: time.Now(), req: req}
}

// runWithGrants runs the program with the job's grants live, and no longer.
func (e *Engine) runWithGrants(ctx context.Context, j *job, prog *program) (*outcome, error) {
	spec := provider.Spec{Limits: j.limits, Mounts: prog.mounts}
	grants, err := e.attachGrants(j.caller, j.req.Owner, j.req.Grants, &spec)
	if err != nil {
		return nil, fault.Before(err)
	}
	grants.equip(prog)
	endGrants, err := grants.begin(ctx, j)
	if err != nil {
		return nil, fault.Before(err)
	}
	out, err := e.runOnce(ctx, j, spec, prog)
	if calls := endGrants(); err == nil {
		out.result.Calls = calls
	}
	return out, err
}
