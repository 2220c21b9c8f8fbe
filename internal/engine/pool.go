package engine

import (
	"context"
	"fmt"

	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/pool"
	"github.com/brig-sandbox/brig/internal/provider"
	"github.com/brig-sandbox/brig/internal/warm"
)

// runOnce gives the program a box that nobody has used, and destroys the box.
func (e *Engine) runOnce(ctx context.Context, j *job, spec provider.Spec, prog *program) (*outcome, error) {
	box, isWarm, refill := e.claim(ctx, j, spec, prog)
	defer refill()
	if box == nil {
		var err error
		if box, err = j.provider.Start(ctx, spec); err != nil {
			return nil, fault.Before(err)
		}
	}
	defer box.Close()
	if isWarm {
		prog.argv = []string{warm.Message(j.req.Args)}
	}
	out, err := execute(ctx, box, j, prog)
	if err == nil {
		out.result.Warm = isWarm
	}
	return out, err
}

// claim takes a box from the pool, if one is waiting. Boxes are alike when all that is fixed at their start
// is; a warm one is also kept to one caller and owner, since forks share a hash seed and an address layout.
func (e *Engine) claim(ctx context.Context, j *job, spec provider.Spec, prog *program) (box provider.Box, isWarm bool, refill func()) {
	can := j.provider.Capabilities()
	if e.config.Pool == nil || can.Paid || len(spec.Grants) > 0 {
		return nil, false, func() {}
	}
	l := &spec.Limits
	l.CPU, l.ExtraCPU, l.Wall, l.OutputBytes, l.KeepBytes = 0, 0, 0, 0, 0
	key := fmt.Sprintf("%s %d %q", j.provider.Name(), []int64{l.MemoryBytes, l.Processes, l.DiskBytes, l.StackBytes, l.OpenFiles, l.FileBytes}, spec.Mounts)

	cold := prog.argv[:len(prog.argv)-len(j.req.Args)]
	if recipe := warm.For(j.toolchain, cold, &j.req); recipe != nil && can.Linux {
		env := environ(j, prog)
		box, refill = e.config.Pool.Take(ctx, fmt.Sprintf("%s %q %q %q %q", key, j.caller, j.req.Owner, cold, env), func() pool.Source {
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
	if building, ok := box.(interface{ Ready() error }); ok && err == nil {
		if err := building.Ready(); err != nil {
			box.Close()
			return nil, err
		}
	}
	return box, err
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
