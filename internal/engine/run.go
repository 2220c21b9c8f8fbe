package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// A job is a request that has been admitted.
type job struct {
	id       string
	caller   string
	callerID string
	started  time.Time
	req      brig.Request
	limits   brig.Limits // with the defaults filled in
	calls    []brig.Call // those made to grants, once the run is over
	networks *boxNetworks
	ground   *ground
	// tab is for the sandboxes that are the job's alone, such as its compiler's. kill is set outside a session.
	tab  tab
	kill context.CancelCauseFunc
	choice
}

// stdinIsFile holds for the runs that can never be warm. The others get a pipe, warm or not.
func (j *job) stdinIsFile() bool {
	return j.req.Cold && j.req.Live.Stdin == nil && j.req.Terminal == nil
}

func (j *job) wantsChanges() bool { return j.req.Changes || j.req.Workspace != "" }

// cwd is the directory that the program starts in, or empty for /box.
func (j *job) cwd() string { return cmp.Or(j.req.Cwd, j.ground.cwd(j.writable)) }

// Run runs one request in a sandbox of its own.
func (e *Engine) Run(ctx context.Context, req brig.Request) (*brig.Result, error) {
	return e.run(ctx, req, nil)
}

// run takes the request's own ground unless it is given one.
func (e *Engine) run(ctx context.Context, req brig.Request, g *ground) (res *brig.Result, err error) {
	ctx, leave, err := e.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()

	if err = req.Validate(); err == nil && g == nil {
		g, err = e.findGround(ctx, req)
	}
	if err != nil {
		return nil, fault.Before(err)
	}
	defer g.release()
	j, err := e.admit(ctx, req, g)
	if err != nil {
		return nil, fault.Before(err)
	}
	ctx = e.runs.begin(ctx, j)
	defer func() { err = e.runs.end(ctx, j, "", res, err) }()
	prog, err := e.build(ctx, j)
	if err != nil {
		return nil, fault.Before(err)
	}
	out := prog.failed
	if out == nil {
		if out, err = e.runWithEgress(ctx, j, prog); err != nil {
			return nil, err
		}
	}
	out.result.Fresh, out.result.CompileOutput = g.held == nil, prog.compileOutput
	if err := e.seal(j, out, nil); err != nil {
		return nil, fault.After(err)
	}
	return out.result, nil
}

func (e *Engine) admit(ctx context.Context, req brig.Request, g *ground) (j *job, err error) {
	switch {
	case req.Interpreter != "" || req.Interactive || req.Shell:
		return nil, fault.New(brig.ErrInvalidRequest, "interpreter, shell and interactive apply only in a session")
	case namesNoProgram(req):
		return nil, fault.New(brig.ErrInvalidRequest, "there is nothing to run: give language and code, or argv")
	case req.User != "" && !g.writable:
		return nil, userNeedsWritable()
	}
	j = newJob(ctx, req)
	j.ground, j.tab.account = g, e.config.Usage.Of(caller.Who(ctx))
	if _, err = e.resolve(req.Limits, brig.Limits{}); err != nil {
		return nil, err
	}
	if err := e.checkGrants(j.caller, req.Owner, req.Grants); err != nil {
		return nil, err
	}
	if err := e.config.Networks.Check(j.caller, req.Networks); err != nil {
		return nil, err
	}
	n := needs{
		floor: req.MinimumIsolation, strict: req.Strict, commands: len(req.Argv) > 0, grants: len(req.Grants) > 0, networks: len(req.Networks) > 0,
		terminal: req.Terminal != nil, ground: g,
	}
	if req.Language != "" {
		if n.language, err = e.config.Languages.Lookup(req.Language); err != nil {
			return nil, err
		}
	}
	if j.choice, err = e.choose(ctx, n); err != nil {
		return nil, err
	}
	j.limits = fill(req.Limits, e.limitsOn(g, j.writable))
	return j, cmp.Or(checkQuotas(j.tab.account, req.Grants, req.Networks), e.ReadyToSign())
}

func namesNoProgram(req brig.Request) bool { return req.Language == "" && len(req.Argv) == 0 }

func userNeedsWritable() error {
	return fault.New(brig.ErrInvalidRequest, "user applies only in a writable sandbox: set writable")
}

func newJob(ctx context.Context, req brig.Request) *job {
	return &job{id: rand.Text(), caller: caller.From(ctx), callerID: caller.ID(ctx), started: time.Now(), req: req}
}

// runWithEgress runs the program with the job's grants and networks live, and no longer.
func (e *Engine) runWithEgress(ctx context.Context, j *job, prog *program) (*outcome, error) {
	if err := j.tab.account.Hold(ctx, j.claim(), e.config.Patience); err != nil {
		return nil, err
	}
	defer j.tab.account.Release(j.claim())
	need := j.need(j.limits, prog.files, j.req.Files, []brig.File{stdinOf(j.req)})
	need.Pair = j.req.Live.Peer.Pair
	ctx, hold, err := e.reserve(ctx, need)
	if err != nil {
		return nil, err
	}
	defer hold.Release()
	spec := j.spec(j.limits, prog.mounts)
	if spec.Writable, spec.Agent = j.writable, j.wantsChanges() || j.ground.held != nil; spec.Agent && j.toolchain != nil {
		hide(prog, j) // /box is not empty, and may have a file of that name
	}
	spec.Agent = spec.Agent || j.req.Terminal != nil
	// A small input fits in any box's spare room, and leaves the box like others in the pool.
	if _, size := open(stdinOf(j.req)); j.stdinIsFile() && size > 1<<20 {
		spec.StdinBytes = size
	}
	grants, err := e.attachGrants(j.caller, j.req.Owner, j.req.Grants, &spec)
	if err != nil {
		return nil, fault.Before(err)
	}
	if j.networks, err = e.attachNetworks(j.caller, j.req.Networks, &spec); err != nil {
		return nil, fault.Before(err)
	}
	defer j.networks.close()
	chargeTraffic(j.tab.account, grants, j.networks)
	if j.ground.export != nil {
		j.networks.forBuild()
	}
	j.networks.equip(j, prog)
	grants.equip(prog)
	endGrants, err := grants.begin(ctx, j)
	if err != nil {
		return nil, fault.Before(err)
	}
	out, err := e.runOnce(ctx, j, spec, prog, hold)
	if calls := endGrants(); err == nil {
		out.result.Calls = calls
		j.networks.close()
		j.networks.report(out.result)
	}
	return out, err
}
