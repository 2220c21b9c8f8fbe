// Package timed runs code as contest judges' APIs ask: by a clock that stands still while the code waits for a
// core. The clock must be beside the sandbox, so a gateway passes each job to a worker.
package timed

import (
	"context"
	"encoding/json"
	"maps"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/remote"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/grading/clock"
)

const workerPath = "/v1/fleet/timed"

// An Engine runs code in this process.
type Engine interface {
	Run(context.Context, brig.Request) (*brig.Result, error)
	Ceilings() brig.Limits
}

// A Job is a request with a wall limit, and what brig's own API has no field for.
type Job struct {
	Request brig.Request `json:"request"`
	// Code stands in for the request's. It need not be UTF-8, which a string in JSON must.
	Code        []byte        `json:"code,omitempty"`
	CompileCPU  time.Duration `json:"compile_cpu,omitempty"`
	CompileArgs []string      `json:"compile_args,omitempty"`
	// MergeStderr gives the program one stream for both. Interleave keeps two, and asks for Outcome.Both.
	MergeStderr bool `json:"merge_stderr,omitempty"`
	Interleave  bool `json:"interleave,omitempty"`
}

// An Outcome is what a Job did.
type Outcome struct {
	Result *brig.Result `json:"result"`
	// Both is stdout and stderr, in the order in which brig read them.
	Both []byte `json:"both,omitempty"`
}

// A Runner runs jobs in the daemon's places.
type Runner struct {
	Server *server.Server
	// Runner is the daemon's. Engine is set on a daemon or a worker, and Fleet on a gateway.
	Runner brig.Runner
	Engine Engine
	Fleet  remote.Link

	offers offers
}

// Run runs a job in the name of the context's caller.
func (r *Runner) Run(ctx context.Context, job Job) (out Outcome, err error) {
	_, err = r.Server.RunInTurn(ctx, r.doing(job, &out), job.Request)
	return out, err
}

// Answer runs a job as part of a call, whose line in the log then has the result.
func (r *Runner) Answer(c *server.Call, job Job) (out Outcome, err error) {
	job.Request.MinimumIsolation = c.Floor()
	_, err = c.RunInTurn("", r.doing(job, &out), job.Request)
	return out, err
}

// WorkerRoute is how a worker takes jobs from gateways.
func (r *Runner) WorkerRoute() server.Route {
	return server.Route{Path: workerPath, Handler: func(c *server.Call) (any, error) {
		body, err := c.ReadAll()
		if err != nil {
			return nil, err
		}
		var job Job
		if err := json.Unmarshal(body, &job); err != nil {
			return nil, fault.Refuse(brig.ErrInvalidRequest, "%w", err)
		}
		return r.Answer(c, job)
	}}
}

func (r *Runner) doing(job Job, out *Outcome) func(context.Context, brig.Request) (*brig.Result, error) {
	return func(ctx context.Context, req brig.Request) (_ *brig.Result, err error) {
		if job.Request = req; r.Fleet != nil {
			err = remote.JSON(ctx, r.Fleet, remote.Call{Method: "POST", Path: workerPath, In: job, Needs: remote.NeedsOf(req)}, out)
		} else {
			*out, err = r.here(ctx, job)
		}
		return out.Result, err
	}
}

func (r *Runner) here(ctx context.Context, job Job) (out Outcome, err error) {
	req := job.Request
	if job.Code != nil {
		req.Code = string(job.Code)
	}
	req.Cold = req.Cold || job.MergeStderr
	peer := &req.Live.Peer
	peer.CompileCPU, peer.CompileArgs, peer.MergeStderr = job.CompileCPU, job.CompileArgs, job.MergeStderr
	if len(job.CompileArgs) > 0 { // so that the receipt covers them
		req.Env = map[string]string{"COMPILER_OPTIONS": strings.Join(job.CompileArgs, " ")}
		maps.Copy(req.Env, job.Request.Env)
	}
	var both strings.Builder // the output limit bounds it
	if job.Interleave {
		req.Live.Stdout, req.Live.Stderr = &both, &both
	}
	own := clock.On(&req, r.Engine.Ceilings().Wall)
	if out.Result, err = own.Stop(r.Engine.Run(ctx, req)); err != nil {
		return Outcome{}, err
	}
	if out.Result.Status == brig.CompileError && strings.HasSuffix(out.Result.Stderr, "brig: the compiler reached its wall limit\n") {
		return Outcome{}, fault.New(brig.ErrInternal, "the compiler had too little of the machine to finish")
	}
	out.Both = []byte(both.String())
	return out, nil
}
