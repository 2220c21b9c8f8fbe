package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/brig-sandbox/brig"
)

// addScript lists a program that lies in the workspace among the files, so that it runs under its own name.
func (w *workspaceFlags) addScript(req *brig.Request, name string) error {
	within := w.inside(name)
	if within == "" || slices.ContainsFunc(req.Files, func(f brig.File) bool { return inBox(f.Path) == within }) {
		return nil
	}
	in := inputFiles{disk: 2 * maxSourceBytes}
	err := in.add(within, name)
	req.Files = append(in.files, req.Files...)
	return err
}

// runHere stops the program when ctx ends, and not its sandbox, so that the result has the changes so far.
func (w *workspaceFlags) runHere(ctx context.Context, runner brig.Runner, req brig.Request) (*brig.Result, error) {
	run, abandon := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abandon(nil)
	beforeStart := context.AfterFunc(ctx, func() { abandon(context.Cause(ctx)) })
	req.Workspace = w.dir
	req.Live.Peer.Started = func(kill func()) {
		beforeStart()
		spare := context.AfterFunc(ctx, kill)
		context.AfterFunc(run, func() { spare() })
	}
	return runner.Run(run, req)
}

// runOnDaemon uses a session, which still has the changes when a call is cut off. They may come with an error.
func (w *workspaceFlags) runOnDaemon(ctx context.Context, runner brig.Runner, req brig.Request) (*brig.Result, error) {
	made, remove, err := w.upload(ctx, runner, req.Owner)
	if err != nil {
		return nil, err
	}
	defer remove()
	session, err := runner.OpenSession(ctx, brig.SessionRequest{
		Limits: req.Limits, MinimumIsolation: req.MinimumIsolation, Strict: req.Strict, Grants: req.Grants, Owner: req.Owner,
		Networks: req.Networks, Image: req.Image, Writable: req.Writable, Snapshot: made.ID,
	})
	if err != nil {
		return nil, err
	}
	req.Cold, req.Changes = true, true
	res, err := session.Run(ctx, req)
	after, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Minute)
	defer cancel()
	if err != nil && !brig.NothingRan(err) {
		var lost error
		if res, lost = session.Run(after, brig.Request{Changes: true}); lost != nil {
			say("the changes are lost: %v", lost)
		}
	}
	if _, err := session.Close(after); err != nil && !errors.Is(err, brig.ErrNotFound) {
		say("closing session %s: %v", session.ID(), err)
	}
	return res, err
}
