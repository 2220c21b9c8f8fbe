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

// A workspaceRun is what came of a run in a workspace.
type workspaceRun struct {
	// result is nil if the run was cut off.
	result  *brig.Result
	changes []brig.FileChange
	// unread says why there are no changes, and where the files are.
	unread error
}

// runIn uses a session, which still has the files when the call is cut off or the changes are too large. With
// signed, the result itself lists the changes. They may come with an error.
func (w *workspaceFlags) runIn(ctx context.Context, runner brig.Runner, remote, signed bool, req brig.Request) (*workspaceRun, error) {
	open := brig.SessionRequest{
		Limits: req.Limits, MinimumIsolation: req.MinimumIsolation, Strict: req.Strict, Grants: req.Grants, Owner: req.Owner,
		Networks: req.Networks, Image: req.Image, Writable: req.Writable,
	}
	if req.Limits.Wall > 30*time.Minute {
		open.Lifetime = req.Limits.Wall + 15*time.Minute
	}
	remove, err := w.place(ctx, runner, remote, &open)
	if err != nil {
		return nil, err
	}
	defer remove()
	open.Persist = false // it is never idle
	session, err := runner.OpenSession(ctx, open)
	if err != nil {
		return nil, err
	}
	var run workspaceRun
	req.Cold, req.Changes = true, signed
	run.result, err = session.Run(ctx, req)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Minute)
	defer cancel()
	defer func() {
		if _, err := session.Close(ctx); err != nil && !errors.Is(err, brig.ErrNotFound) {
			say("closing session %s: %v", session.ID(), err)
		}
	}()
	if brig.NothingRan(err) {
		return nil, err
	}
	if err == nil && signed {
		run.changes = run.result.Changes
	} else if listed, unread := w.readChanges(ctx, session, true); unread == nil {
		run.changes = listed.Changes
	} else if run.unread = unlisted(unread); w.patch != "" || w.apply {
		run.unread = keepAsSnapshot(ctx, session, unread)
	}
	return &run, err
}
