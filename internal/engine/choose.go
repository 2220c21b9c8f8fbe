package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/store/image"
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
	terminal bool
	ground   *ground
}

// A choice is a provider that meets some needs.
type choice struct {
	provider  provider.Provider
	evidence  *provider.Evidence
	toolchain *language.Toolchain // nil where no language was needed
	floor     brig.Tier           // the higher of the request's and the operator's
	root      *image.Image        // nil for the provider's own
	writable  bool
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
	for _, o := range e.offersFor(n) {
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
		c := choice{provider: o.Provider, evidence: evidence, floor: floor, root: cmp.Or(n.ground.image, o.Root())}
		if err = c.standOn(ctx, o, n.ground); err == nil {
			c.toolchain, err = c.fit(ctx, n)
		}
		if err == nil {
			return c, nil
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

// offersFor tries first the provider that could restore a snapshot's memory.
func (e *Engine) offersFor(n needs) []*offer {
	held := n.ground.held
	if !n.sessions || held == nil || held.Kept != brig.KeptMemory {
		return e.offers
	}
	offers := slices.Clone(e.offers)
	if i := slices.IndexFunc(offers, func(o *offer) bool { return o.Name() == held.Provider }); i > 0 {
		offers = slices.Insert(slices.Delete(offers, i, i+1), 0, e.offers[i])
	}
	return offers
}

func (c *choice) lacks(format string, args ...any) error {
	return fault.Hint(fault.Refuse(brig.ErrUnsupported, "provider %s %s", c.provider.Name(), fmt.Sprintf(format, args...)), doctorHint)
}

// standOn takes the evidence of a writable sandbox where the ground needs one. A workspace gets one if it can,
// and otherwise is copied.
func (c *choice) standOn(ctx context.Context, o *offer, g *ground) error {
	can := o.Capabilities()
	if g.image != nil && !can.Images {
		return c.lacks("takes no images")
	}
	if !g.writable && g.workspace == "" {
		return nil
	}
	var evidence *provider.Evidence
	err := c.lacks("has no writable root")
	if can.Writable {
		if err = g.suits(c.root); err == nil {
			evidence, err = o.probedWritable(ctx)
		}
	}
	if err == nil {
		c.evidence, c.writable = evidence, true
	} else if g.writable || ctx.Err() != nil {
		return err
	}
	return nil
}

func (c *choice) fit(ctx context.Context, n needs) (*language.Toolchain, error) {
	p, evidence, lacks := c.provider, c.evidence, c.lacks
	switch can := p.Capabilities(); {
	case n.commands && !can.Commands:
		return nil, lacks("runs code but not commands")
	case n.sessions && !can.Sessions:
		return nil, lacks("has no sessions")
	case n.grants && !can.Grants:
		return nil, lacks("has no grants")
	case n.terminal && !can.Linux:
		return nil, lacks("has no terminals")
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
	return c.toolchainOf(ctx, n.language)
}

// toolchainOf says how a language runs in the root that the boxes get.
func (c *choice) toolchainOf(ctx context.Context, lang *language.Language) (*language.Toolchain, error) {
	if c.root != nil {
		return c.root.Toolchain(ctx, lang)
	}
	return c.provider.Toolchain(ctx, lang)
}

// spec is that of a box with a read-only root.
func (c *choice) spec(limits brig.Limits, mounts []string) provider.Spec {
	return provider.Spec{Root: c.root, Limits: limits, Mounts: provider.PathsOf(mounts)}
}
