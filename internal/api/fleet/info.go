package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/remote"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/version"
)

// everyWorker waits until the roster is whole, or NATS is known to be away.
func (g *Gateway) everyWorker(ctx context.Context) ([]string, error) {
	for {
		if !g.link.conn.IsConnected() {
			return nil, unavailable(errOffline)
		}
		if workers, settled := g.roster.workers(); settled {
			return workers, nil
		}
		select {
		case <-time.After(beat / 10):
		case <-ctx.Done():
			return nil, fault.Before(context.Cause(ctx))
		}
	}
}

// Info is the union of what the workers that answer offer to this caller.
func (g *Gateway) Info(ctx context.Context) (*brig.Info, error) {
	workers, err := g.everyWorker(ctx)
	if err != nil {
		return nil, err
	}
	infos, errs := ask[*brig.Info](ctx, g, workers, remote.Call{Method: "GET", Path: "/v1/info"}, g.once)
	if ctx.Err() != nil {
		return nil, fault.Before(context.Cause(ctx))
	}
	if len(errs) > 0 && !slices.ContainsFunc(errs, func(err error) bool { return !errors.Is(err, brig.ErrUnsupported) }) {
		return nil, errs[0] // they are all of another release
	}
	return merge(slices.DeleteFunc(infos, func(i *brig.Info) bool { return i == nil }), g.Floor), nil
}

func merge(infos []*brig.Info, floor brig.Tier) *brig.Info {
	all := &brig.Info{
		Version: version.String(), Providers: []brig.ProviderInfo{}, Languages: []string{},
		Grants: []brig.GrantInfo{}, Networks: []brig.NetworkInfo{}, Images: []brig.ImageInfo{}, Packages: map[string][]string{},
	}
	var keys []string
	for i, info := range infos {
		if i == 0 {
			all.MinimumIsolation, all.Defaults, all.Ceilings = info.MinimumIsolation, info.Defaults, info.Ceilings
		}
		all.MinimumIsolation, keys = min(all.MinimumIsolation, info.MinimumIsolation), append(keys, info.PublicKey)
		all.Checkpoints = union(all.Checkpoints, info.Checkpoints)
		all.Grants = withNew(all.Grants, info.Grants, func(a, b brig.GrantInfo) bool { return a.Name == b.Name })
		usable := slices.DeleteFunc(slices.Clone(info.Providers), func(p brig.ProviderInfo) bool { return p.Tier < floor })
		if len(usable) == 0 {
			continue
		}
		all.Networks = withNew(all.Networks, info.Networks, func(a, b brig.NetworkInfo) bool { return a.Name == b.Name })
		// A caller that chooses a network by its hosts must see those of every worker.
		for _, theirs := range info.Networks {
			ours := &all.Networks[slices.IndexFunc(all.Networks, func(n brig.NetworkInfo) bool { return n.Name == theirs.Name })]
			ours.Allow = withNew(ours.Allow, theirs.Allow, strings.EqualFold)
		}
		for _, p := range usable {
			if all.Providers, all.Languages = withProvider(all.Providers, p), union(all.Languages, p.Languages); p.Images {
				all.Images = withNew(all.Images, info.Images, func(a, b brig.ImageInfo) bool { return a.Name == b.Name && a.Digest == b.Digest })
			}
		}
		// Any worker with the language may take a run, so a package counts only if each has it.
		for _, language := range info.Languages {
			theirs := info.Packages[language]
			if ours, met := all.Packages[language]; met {
				theirs = slices.DeleteFunc(ours, func(name string) bool { return !slices.Contains(theirs, name) })
			}
			all.Packages[language] = theirs
		}
	}
	maps.DeleteFunc(all.Packages, func(_ string, names []string) bool { return len(names) == 0 })
	all.MinimumIsolation, all.PublicKey = max(all.MinimumIsolation, floor), wire.JoinKeys(keys...)
	slices.SortStableFunc(all.Providers, func(a, b brig.ProviderInfo) int { return cmp.Compare(a.Tier, b.Tier) })
	slices.SortStableFunc(all.Networks, func(a, b brig.NetworkInfo) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortStableFunc(all.Images, func(a, b brig.ImageInfo) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func withNew[T any](all, more []T, same func(a, b T) bool) []T {
	for _, item := range more {
		if !slices.ContainsFunc(all, func(other T) bool { return same(item, other) }) {
			all = append(all, item)
		}
	}
	return all
}

// withProvider lists a provider once for each tier and set of means that it has somewhere.
func withProvider(all []brig.ProviderInfo, p brig.ProviderInfo) []brig.ProviderInfo {
	for i, other := range all {
		if other.Name == p.Name && other.Tier == p.Tier && maps.Equal(other.Enforced, p.Enforced) &&
			other.Images == p.Images && other.Writable == p.Writable && other.Keeps == p.Keeps {
			all[i].Languages = union(other.Languages, p.Languages)
			return all
		}
	}
	return append(all, p)
}

func lacksImage(err error) bool {
	return errors.Is(err, brig.ErrInvalidRequest) && strings.HasPrefix(fault.From(err).Detail, "unknown image ")
}

// withFleetsImages replaces one worker's list of images in a hint with the fleet's.
func (g *Gateway) withFleetsImages(ctx context.Context, refusal error) error {
	info, err := g.Info(ctx)
	if err != nil || len(info.Images) == 0 {
		return refusal
	}
	var names []string
	for _, image := range info.Images {
		names = append(names, image.Name)
	}
	names = slices.Compact(names)
	return fault.Hint(fault.From(refusal), "your images in this fleet are %s", strings.Join(names[:min(len(names), 100)], ", "))
}

func union(a, b []string) []string {
	all := append(slices.Clone(a), b...)
	slices.Sort(all)
	return slices.Compact(all)
}
