package engine

import (
	"context"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/provider"
)

// GrantConfig holds the operator's grants.
type GrantConfig struct{}

// boxGrants are the grants of one box. They answer only between begin and its end.
type boxGrants struct{}

// checkGrants refuses names that this caller and owner may not use.
func (e *Engine) checkGrants(_, _ string, names []string) error {
	if len(names) > 0 {
		return fault.Refuse(brig.ErrInvalidRequest, "unknown grant %q", names[0])
	}
	return nil
}

// attachGrants joins the named grants to a box that is about to start.
func (e *Engine) attachGrants(_, _ string, _ []string, _ *provider.Spec) (*boxGrants, error) {
	return &boxGrants{}, nil
}

// equip gives a program the files and variables through which it reaches the grants.
func (g *boxGrants) equip(*program) {}

// begin makes the job's credentials. end cancels the calls in flight, and lists all that were made.
func (g *boxGrants) begin(context.Context, *job) (end func() []brig.Call, err error) {
	return func() []brig.Call { return nil }, nil
}

func (e *Engine) grantsOf(string) []brig.GrantInfo { return []brig.GrantInfo{} }
