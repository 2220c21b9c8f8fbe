package engine

import (
	"context"

	"github.com/brig-sandbox/brig/internal/base/budget"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/dialogue"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/engine/pool"
	"github.com/brig-sandbox/brig/internal/engine/warm"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// runOnce gives the program a box that nobody has used, and destroys the box.
func (e *Engine) runOnce(ctx context.Context, j *job, spec provider.Spec, prog *program, hold *budget.Hold) (*outcome, error) {
	argv, prelude := warm.WithPrelude(j.toolchain, prog.argv, j.limits)
	prog.argv, prog.files = argv, append(prog.files, prelude...)
	box, isWarm, refill := e.claim(ctx, j, spec, prog)
	defer refill()
	if box == nil {
		var err error
		if box, err = j.ground.start(ctx, e, j.provider, spec); err != nil {
			return nil, fault.Before(err)
		}
	}
	defer box.Close()
	if j.req.Live.Peer.Pair == nil {
		hold.Meter(func() int64 { return heldBy(box) })
		defer hold.Meter(nil)
	}
	if err := j.networks.furnish(ctx, box, j.limits); err != nil {
		return nil, fault.Before(err)
	}
	if isWarm {
		prog.resume = warm.Message(&j.req)
	} else {
		prog.files = append(prog.files, warm.Modules(j.req.Live.Peer.Library, "")...)
	}
	out, err := j.tab.execute(ctx, box, j, prog)
	if err == nil {
		out.result.Warm = isWarm
		if err = e.takeFiles(ctx, box, j, prog, out.result); err != nil {
			return nil, fault.After(err)
		}
	}
	return out, err
}

// A shelfKey says which boxes are alike: those of one spec. A warm one is also kept to one command, caller and
// owner, since forks share a hash seed and an address layout.
type shelfKey struct {
	provider     string
	spec         provider.Spec
	caller       caller.Identity
	owner        string
	command, env provider.Paths
	library      *dialogue.Library
}

// claim takes a box from the pool, if one is waiting.
func (e *Engine) claim(ctx context.Context, j *job, spec provider.Spec, prog *program) (box provider.Box, isWarm bool, refill func()) {
	can := j.provider.Capabilities()
	if e.config.Pool == nil || can.Paid || spec.Grants != nil || spec.Network != nil || spec.Writable || spec.Agent || spec.StdinBytes > 0 {
		return nil, false, func() {}
	}
	l := &spec.Limits // a box does not apply these
	l.CPU, l.ExtraCPU, l.Wall, l.OutputBytes, l.KeepBytes = 0, 0, 0, 0, 0
	key := shelfKey{provider: j.provider.Name(), spec: spec}

	cold := prog.argv[:len(prog.argv)-len(j.req.Args)]
	if recipe := warm.For(j.toolchain, cold, &j.req); recipe != nil && can.Linux && j.cwd() == j.req.Cwd {
		env := environ(j, prog)
		key.library = j.req.Live.Peer.Library
		key.caller, key.owner, key.command, key.env = caller.Identity{Name: j.caller, ID: j.callerID}, j.req.Owner, provider.PathsOf(cold), provider.PathsOf(env)
		box, refill = e.config.Pool.Take(ctx, key, func() pool.Source {
			return &warm.Source{Provider: j.provider, Spec: spec, Recipe: recipe, Env: env}
		})
		return box, box != nil, refill
	}
	box, refill = e.config.Pool.Take(ctx, key, func() pool.Source { return plainSource{j.provider, spec} })
	return box, false, refill
}

// A plainSource makes boxes in which nothing has started.
type plainSource struct {
	provider provider.Provider
	spec     provider.Spec
}

func (s plainSource) Make(ctx context.Context) (provider.Box, error) {
	box, err := s.provider.Start(ctx, s.spec)
	if err != nil {
		return nil, err
	}
	if err := box.Ready(); err != nil {
		box.Close()
		return nil, err
	}
	return box, nil
}

func (plainSource) MemoryBytes() int64 { return 0 }
func (plainSource) Close()             {}

// PoolStats reports on the sandboxes that are prepared ahead.
func (e *Engine) PoolStats() pool.Stats {
	if e.config.Pool == nil {
		return pool.Stats{}
	}
	return e.config.Pool.Stats()
}
