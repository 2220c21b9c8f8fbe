package client

import (
	"context"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/remote"
	"github.com/brig-sandbox/brig/internal/api/wire"
)

// Activity reports sessions, runs, the latest results, the queue and usage: with an admin's token every caller's,
// and else this caller's own. No receipt bears it out.
func (c *Client) Activity(ctx context.Context) (*brig.Activity, error) {
	return remote.Activity(ctx, c.conn)
}

// KillSession ends a live or paused session. An admin may end any caller's, and need not name its owner.
func (c *Client) KillSession(ctx context.Context, id, owner string) error {
	return remote.Kill(ctx, c.conn, wire.SessionsPath, id, owner)
}

// KillRun ends one of Activity's Runs, whose caller gets an error that says who did.
func (c *Client) KillRun(ctx context.Context, id string) error {
	return remote.Kill(ctx, c.conn, wire.RunsPath, id, "")
}
