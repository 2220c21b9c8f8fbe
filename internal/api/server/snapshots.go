package server

import (
	"cmp"
	"context"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/spooljson"
	"github.com/brig-sandbox/brig/internal/api/wire"
)

// snapshotRoutes need no relay, since a gateway's Runner has them too.
func (s *Server) snapshotRoutes() []Route {
	return append(s.inSession([]sessionRoute{{Route{
		Method: "POST", Path: "/snapshots", ID: "createSnapshot", Summary: "Save a session's files, and its memory where that can be. The session goes on.",
		In: brig.SnapshotRequest{}, Out: brig.Snapshot{},
	}, createSnapshot}, {Route{
		Method: "POST", Path: "/pause", ID: "pauseSession", Summary: "Save a session and destroy its sandbox. Its next call resumes it.", Out: brig.SessionInfo{},
	}, pauseSession}}), Route{
		Method: "GET", Path: "/v1/snapshots", ID: "listSnapshots", Summary: "List the caller's snapshots that have this owner.", Out: wire.SnapshotList{},
		Handler: forOwner(func(c *Call, owner string) (any, error) {
			list, err := s.runner.Snapshots(c.Context(), owner)
			return wire.SnapshotList{Snapshots: orEmpty(list)}, err
		}),
	}, Route{
		Method: "POST", Path: "/v1/snapshots", ID: "uploadSnapshot", Summary: "Make a snapshot whose /box is a tar archive's tree.", In: Media(wire.Bytes), Out: brig.Snapshot{},
		Handler: forOwner(func(c *Call, owner string) (any, error) {
			return admitted(c.Context(), s, func(ctx context.Context, owner string) (*brig.Snapshot, error) {
				return s.runner.Upload(ctx, owner, c.Request.Body)
			}, owner)
		}),
	}, Route{
		Method: "DELETE", Path: "/v1/snapshots/{id}", ID: "removeSnapshot", Summary: "Delete a snapshot. What has started from it goes on.", Out: struct{}{},
		Handler: forOwner(func(c *Call, owner string) (any, error) {
			return struct{}{}, s.runner.RemoveSnapshot(c.Context(), c.Request.PathValue("id"), owner)
		}),
	}, Route{
		Method: "GET", Path: "/v1/snapshots/{id}/receipts", ID: "listSnapshotReceipts", Summary: "Return the receipts that lead to a snapshot, from its root on.", Out: wire.Chain{},
		Handler: forOwner(func(c *Call, owner string) (any, error) {
			if err := c.spool.Borrow(spooljson.ChainCost); err != nil {
				return nil, err
			}
			receipts, err := s.runner.SnapshotReceipts(c.Context(), c.Request.PathValue("id"), owner)
			return wire.Chain{Receipts: orEmpty(receipts)}, err
		}),
	})
}

func forOwner(handle func(*Call, string) (any, error)) func(*Call) (any, error) {
	return func(c *Call) (any, error) {
		owner, err := c.owner()
		if err = cmp.Or(err, c.server.needsStore(true)); err != nil {
			return nil, err
		}
		return handle(c, owner)
	}
}

// createSnapshot takes an empty body for the defaults.
func createSnapshot(c *Call, session brig.Session) (any, error) {
	if err := c.server.needsStore(true); err != nil {
		return nil, err
	}
	var req brig.SnapshotRequest
	if c.Request.ContentLength != 0 {
		if err := c.Decode(&req); err != nil {
			return nil, err
		}
	}
	return session.Snapshot(c.Context(), req)
}

func pauseSession(c *Call, session brig.Session) (any, error) {
	if err := c.server.needsStore(true); err != nil {
		return nil, err
	}
	if err := session.Pause(c.Context()); err != nil {
		return nil, err
	}
	return describeSession(c, session)
}
