package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/remote"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/caller"
)

// Sessions asks every worker. Those that share a store all list its pauses.
func (g *Gateway) Sessions(ctx context.Context) ([]brig.SessionInfo, error) {
	workers, err := g.everyWorker(ctx)
	if err != nil {
		return nil, err
	}
	lists, errs := ask[wire.SessionList](ctx, g, workers, remote.Call{Method: "GET", Path: "/v1/sessions"}, g.at)
	found := map[string]brig.SessionInfo{}
	for i, list := range lists {
		if errs[i] != nil && !errors.Is(errs[i], errAbsent) && !hasNothing(errs[i]) {
			return nil, errs[i]
		}
		for _, info := range list.Sessions {
			if (info.Tier >= g.Floor || caller.IsAdmin(ctx)) && found[info.ID].State != brig.Running {
				found[info.ID] = info
			}
		}
	}
	return oldestFirst(found), nil
}

func oldestFirst(byID map[string]brig.SessionInfo) []brig.SessionInfo {
	return slices.SortedFunc(maps.Values(byID), func(a, b brig.SessionInfo) int { return cmp.Or(a.Opened.Compare(b.Opened), cmp.Compare(a.ID, b.ID)) })
}
