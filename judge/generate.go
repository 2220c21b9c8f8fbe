package judge

import (
	"context"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/grading/problem"
)

// Generate is Load for a Polygon package that lacks its generated tests or its answers. It makes them with the
// package's generators and main solution, in sandboxes of at least the given tier.
func Generate(ctx context.Context, runner brig.Runner, path string, s Settings, floor brig.Tier) (*Problem, error) {
	p, err := problem.Generate(path, problem.Settings(s), func(req brig.Request) (*brig.Result, error) {
		req.MinimumIsolation = floor
		return runner.Run(ctx, req)
	})
	if err != nil {
		return nil, err
	}
	return &Problem{p: p}, nil
}
