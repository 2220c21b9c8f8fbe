package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

const doctorHint = `"brig doctor" shows what each provider and tier needs`

// needs is what a request asks of a provider.
type needs struct {
	floor    brig.Tier
	strict   bool
	language *language.Language
	commands bool
	sessions bool
	grants   bool
	networks bool
}

// A choice is a provider that meets some needs.
type choice struct {
	provider  provider.Provider
	evidence  *provider.Evidence
	toolchain *language.Toolchain // nil where no language was needed
	floor     brig.Tier           // the higher of the request's and the operator's
}

// choose returns the first provider that meets the floor and can carry the request.
func (e *Engine) choose(ctx context.Context, n needs) (choice, error) {
	if len(e.offers) == 0 {
		return choice{}, fault.Hint(fault.Refuse(brig.ErrDisabled, "no provider is configured"),
			`name one, such as "native" or "quickjs"; %s`, doctorHint)
	}
	floor := max(n.floor, e.config.MinTier)
	strongest := brig.TierNone
	var unfit error
	var broken []string
	for _, o := range e.offers {
		evidence, err := o.probed(ctx)
		if ctx.Err() != nil {
			return choice{}, fault.Before(context.Cause(ctx))
		}
		if err != nil {
			broken = append(broken, fmt.Sprintf("%s: %s", o.Name(), fault.From(err).Detail))
			continue
		}
		strongest = max(strongest, evidence.Tier)
		if evidence.Tier < floor {
			continue
		}
		toolchain, err := fit(ctx, o, evidence, n)
		if err == nil {
			return choice{o.Provider, evidence, toolchain, floor}, nil
		}
		if unfit == nil {
			unfit = err
		}
	}
	var refusal *brig.Error
	switch {
	case unfit != nil:
		return choice{}, fault.Before(unfit)
	case strongest > brig.TierNone:
		refusal = fault.Refuse(brig.ErrInsufficientIsolation, "the floor is %q and the strongest provider here is %q", floor, strongest)
	case floor > brig.TierNone:
		refusal = fault.Refuse(brig.ErrInsufficientIsolation, "the floor is %q and no provider is ready (%s)", floor, strings.Join(broken, "; "))
	default:
		refusal = fault.Refuse(brig.ErrUnsupported, "no provider is ready (%s)", strings.Join(broken, "; "))
	}
	return choice{}, fault.Hint(refusal, doctorHint)
}

func fit(ctx context.Context, p provider.Provider, evidence *provider.Evidence, n needs) (*language.Toolchain, error) {
	lacks := func(format string, args ...any) error {
		return fault.Hint(fault.Refuse(brig.ErrUnsupported, "provider %s %s", p.Name(), fmt.Sprintf(format, args...)), doctorHint)
	}
	switch can := p.Capabilities(); {
	case n.commands && !can.Commands:
		return nil, lacks("runs code but not commands")
	case n.sessions && !can.Sessions:
		return nil, lacks("has no sessions")
	case n.grants && !can.Grants:
		return nil, lacks("has no grants")
	case n.networks && !can.Linux:
		return nil, lacks("has no networks")
	}
	if n.strict {
		for _, limit := range slices.Sorted(maps.Keys(evidence.Enforced)) {
			if means := evidence.Enforced[limit]; means == brig.BySampling || means == brig.NotEnforced {
				return nil, lacks("cannot hold the %s limit strictly here (its enforcement is %q)", limit, means)
			}
		}
	}
	if n.language == nil {
		return nil, nil
	}
	return toolchainOf(ctx, p, n.language)
}

// toolchainOf says how a language runs in the root that the provider's boxes get.
func toolchainOf(ctx context.Context, p provider.Provider, lang *language.Language) (*language.Toolchain, error) {
	if root := p.Root(); root != nil {
		return root.Toolchain(ctx, lang)
	}
	return p.Toolchain(ctx, lang)
}

func (c choice) spec(limits brig.Limits, mounts []string) provider.Spec {
	return provider.Spec{Root: c.provider.Root(), Limits: limits, Mounts: provider.PathsOf(mounts)}
}
