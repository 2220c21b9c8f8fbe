package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/version"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/store/image"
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
	// Packages are the notable ones in its own root.
	Packages map[string][]string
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
		can, c, commands := o.Capabilities(), choice{provider: o.Provider, root: o.Root()}, map[string]string{}
		if r.Images, r.Writable = can.Images, can.Writable; can.Memory {
			r.Keeps = brig.KeptMemory
		} else if can.Sessions {
			r.Keeps = brig.KeptFiles
		}
		for _, lang := range e.config.Languages.All() {
			if t, err := c.toolchainOf(ctx, lang); err != nil {
				r.Missing[lang.Name] = err
			} else {
				if r.Languages = append(r.Languages, lang.Name); !t.Builtin {
					commands[lang.Name] = t.Command
				}
			}
		}
		if c.root != nil {
			r.Packages = c.root.Packages()
		} else if can.HostRoot {
			r.Packages = image.HostPackages(commands[python], commands[javascript])
		}
	}
	return reports
}

// SurveyWritable probes a ready provider's writable root, which Survey leaves for the first request that needs it.
func (e *Engine) SurveyWritable(ctx context.Context, name string) (*provider.Evidence, error) {
	o := e.offers[slices.IndexFunc(e.offers, func(o *offer) bool { return o.Name() == name })]
	c := choice{provider: o.Provider, root: o.Root()}
	err := c.standOn(ctx, o, &ground{writable: true})
	return c.evidence, err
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
		Defaults: e.defaults(), Ceilings: e.config.Ceilings, PublicKey: e.publicKey(), Checkpoints: e.checkpoints(),
	}
	for _, r := range e.Survey(ctx) {
		if r.Err == nil && r.Tier >= e.config.MinTier {
			if info.Providers = append(info.Providers, r.ProviderInfo); len(info.Providers) == 1 {
				info.Packages = r.Packages
			}
			info.Languages = append(info.Languages, r.Languages...)
		}
	}
	if ctx.Err() != nil {
		return nil, fault.Before(context.Cause(ctx))
	}
	if slices.ContainsFunc(info.Providers, func(p brig.ProviderInfo) bool { return p.Images }) {
		for _, img := range e.imagesOf(caller.Who(ctx)) {
			info.Images = append(info.Images, brig.ImageInfo{Name: img.Name, Digest: img.Digest, Packages: img.Packages()})
		}
	}
	slices.Sort(info.Languages)
	info.Languages = slices.Compact(info.Languages)
	return info, nil
}
