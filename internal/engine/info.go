package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/version"
)

// A Report is the state of one provider.
type Report struct {
	brig.ProviderInfo
	// Err says why the provider is not ready.
	Err error
	// Advice names what would make it stronger.
	Advice []string
	// Missing says, for each language that it cannot run, why not.
	Missing map[string]error
}

// Survey probes every provider that has not been probed, and looks for its toolchains.
func (e *Engine) Survey(ctx context.Context) []Report {
	reports := make([]Report, len(e.offers))
	for i, o := range e.offers {
		r := &reports[i]
		r.Name = o.Name()
		evidence, err := o.probed(ctx)
		if r.Err = err; err != nil {
			continue
		}
		r.Tier, r.Advice = evidence.Tier, evidence.Advice
		r.Evidence, r.Enforced = maps.Clone(evidence.Facts), maps.Clone(evidence.Enforced)
		r.Languages, r.Missing = []string{}, map[string]error{}
		for _, lang := range e.config.Languages.All() {
			if _, err := toolchainOf(ctx, o.Provider, lang); err != nil {
				r.Missing[lang.Name] = err
			} else {
				r.Languages = append(r.Languages, lang.Name)
			}
		}
	}
	return reports
}

// Info reports on the providers that are ready and meet the operator's floor.
func (e *Engine) Info(ctx context.Context) (*brig.Info, error) {
	ctx, leave, err := e.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	info := &brig.Info{
		Version: version.String(), MinimumIsolation: e.config.MinTier,
		Providers: []brig.ProviderInfo{}, Languages: []string{}, Grants: e.grantsOf(caller.From(ctx)),
		Networks: e.config.Networks.For(caller.From(ctx)), Images: []brig.ImageInfo{},
		Defaults: e.defaults(), Ceilings: e.config.Ceilings, PublicKey: e.publicKey(),
	}
	for _, r := range e.Survey(ctx) {
		if r.Err == nil && r.Tier >= e.config.MinTier {
			info.Providers = append(info.Providers, r.ProviderInfo)
			info.Languages = append(info.Languages, r.Languages...)
		}
	}
	if ctx.Err() != nil {
		return nil, fault.Before(context.Cause(ctx))
	}
	slices.Sort(info.Languages)
	info.Languages = slices.Compact(info.Languages)
	return info, nil
}
