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
	infos, errs := ask[*brig.Info](ctx, g, workers, remote.Call{Method: "GET", Path: "/v1/info"}, func(ctx context.Context, worker string, c *call) error {
		return g.attempt(ctx, worker, "", c)
	})
	if ctx.Err() != nil {
		return nil, fault.Before(context.Cause(ctx))
	}
	if len(errs) > 0 && !slices.ContainsFunc(errs, func(err error) bool { return !errors.Is(err, brig.ErrUnsupported) }) {
		return nil, errs[0] // they are all of another release
	}
	return merge(slices.DeleteFunc(infos, func(i *brig.Info) bool { return i == nil }), g.Floor), nil
}

func merge(infos []*brig.Info, floor brig.Tier) *brig.Info {
	all := &brig.Info{Version: version.String(), Providers: []brig.ProviderInfo{}, Languages: []string{}, Grants: []brig.GrantInfo{}}
	for i, info := range infos {
		if i == 0 {
			all.MinimumIsolation, all.Defaults, all.Ceilings = info.MinimumIsolation, info.Defaults, info.Ceilings
		}
		all.MinimumIsolation = min(all.MinimumIsolation, info.MinimumIsolation)
		if !strings.Contains(all.PublicKey, info.PublicKey) {
			all.PublicKey += info.PublicKey
		}
		for _, p := range info.Providers {
			if p.Tier >= floor {
				all.Providers, all.Languages = withProvider(all.Providers, p), union(all.Languages, p.Languages)
			}
		}
		for _, grant := range info.Grants {
			if !slices.ContainsFunc(all.Grants, func(g brig.GrantInfo) bool { return g.Name == grant.Name }) {
				all.Grants = append(all.Grants, grant)
			}
		}
	}
	all.MinimumIsolation = max(all.MinimumIsolation, floor)
	slices.SortStableFunc(all.Providers, func(a, b brig.ProviderInfo) int { return cmp.Compare(a.Tier, b.Tier) })
	return all
}

// withProvider lists a provider once for each tier and set of means that it has somewhere.
func withProvider(all []brig.ProviderInfo, p brig.ProviderInfo) []brig.ProviderInfo {
	for i, other := range all {
		if other.Name == p.Name && other.Tier == p.Tier && maps.Equal(other.Enforced, p.Enforced) {
			all[i].Languages = union(other.Languages, p.Languages)
			return all
		}
	}
	return append(all, p)
}

func union(a, b []string) []string {
	all := append(slices.Clone(a), b...)
	slices.Sort(all)
	return slices.Compact(all)
}
