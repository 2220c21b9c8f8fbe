package engine

import (
	"context"
	"path"
	"slices"

	"github.com/brig-sandbox/brig"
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
	box, refill := e.claim(ctx, j, spec, prog)
	isWarm := prog.resume != ""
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
	if !isWarm {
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

// A shelfKey says which boxes are alike: those of one spec, and if they are warm, of one start.
type shelfKey struct {
	provider               string
	spec                   provider.Spec
	command, env, settings provider.Paths
	library                *dialogue.Library
}

// A party has templates of its own, since the copies of one share a hash seed and an address layout.
type party struct {
	caller caller.Identity
	owner  string
}

// claim takes a box from the pool, if one is waiting. If its interpreter is waiting too, it sets prog.resume.
func (e *Engine) claim(ctx context.Context, j *job, spec provider.Spec, prog *program) (box provider.Box, refill func()) {
	can, whole := j.provider.Capabilities(), spec
	hasEgress := spec.Grants != nil || spec.Network != nil
	if e.config.Pool == nil || can.Paid || spec.Writable || spec.Agent || spec.StdinBytes > 0 {
		return nil, func() {}
	}
	spec.Grants, spec.Network, spec.Limits = nil, nil, heldByBox(spec.Limits)
	key := shelfKey{provider: j.provider.Name(), spec: spec}

	var recipe *warm.Recipe
	var resume string
	var cold warm.Cold
	if can.Linux && j.cwd() == j.req.Cwd && warm.Knows(j.toolchain) {
		cold = coldStart(j, prog, hasEgress)
		recipe, resume = warm.For(cold, &j.req)
	}
	copies := recipe != nil && can.Forks && recipe.Copies()
	switch {
	case hasEgress && !copies:
		return nil, func() {}
	case recipe == nil:
		return e.config.Pool.Take(ctx, key, func() pool.Source { return plainSource{j.provider, spec} })
	}
	key.command, key.env, key.library = provider.PathsOf(cold.Argv), provider.PathsOf(recipe.Env), j.req.Live.Peer.Library
	for _, f := range cold.Settings {
		key.settings += provider.Paths(f.Path + "\x00")
	}
	who := party{caller.Identity{Name: j.caller, ID: j.callerID}, j.req.Owner}
	if e.config.Pool.OwnersShare() && !recipe.Private {
		who.owner = ""
	}
	order := pool.Order{Key: key, Party: who, Copies: copies, Own: func() pool.Template {
		return &warm.Source{Provider: j.provider, Spec: spec, Recipe: recipe}
	}}
	switch {
	case hasEgress:
		order.Make = func(ctx context.Context, t pool.Source) (provider.Box, error) {
			return t.(*warm.Source).Host(ctx, whole)
		}
	case !recipe.Private:
		order.Common = func() pool.Source { return &warm.Source{Provider: j.provider, Spec: spec, Recipe: recipe, Apart: true} }
	}
	if box, refill = e.config.Pool.TakeFor(ctx, order); box != nil {
		prog.resume = resume
	}
	return box, refill
}

// heldByBox leaves out the limits that a box does not apply.
func heldByBox(l brig.Limits) brig.Limits {
	l.CPU, l.ExtraCPU, l.Wall, l.OutputBytes, l.KeepBytes = 0, 0, 0, 0, 0
	return l
}

func coldStart(j *job, prog *program, hasEgress bool) warm.Cold {
	cold := warm.Cold{Toolchain: j.toolchain, Argv: prog.argv[:len(prog.argv)-len(j.req.Args)], Env: environ(j, prog)}
	if cold.Base = cold.Env; len(j.req.Env) > 0 {
		cold.Base = environWith(j, prog, nil)
	}
	if hasEgress {
		cold.Settings = slices.DeleteFunc(slices.Concat(j.networks.files, prog.files), func(f brig.File) bool { return !path.IsAbs(f.Path) })
	}
	return cold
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
