package remote

import (
	"context"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// Activity asks a daemon what it is doing.
func Activity(ctx context.Context, link Link) (*brig.Activity, error) {
	var a brig.Activity
	if err := JSON(ctx, link, Call{Method: "GET", Path: wire.ActivityPath}, &a); err != nil {
		return nil, err
	}
	return &a, nil
}

// Kill ends the session or the run that has an id under path.
func Kill(ctx context.Context, link Link, path, id, owner string) error {
	if id == "" {
		return fault.Refuse(brig.ErrNotFound, "the id is empty")
	}
	return JSON(ctx, link, Call{Method: "DELETE", Path: path + "/" + escape(id), Owner: owner}, &struct{}{})
}
