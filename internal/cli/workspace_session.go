package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// A workspaceGuard sees to it that a session's changes come out, however the session ends.
type workspaceGuard struct {
	*workspaceFlags
	// seen is given each result that lists the changes.
	seen func(*brig.Result)

	mu      sync.Mutex
	session brig.Session
	unwatch context.CancelFunc
	// late are the changes as they were just before the session's deadline.
	late *brig.Result
}

// checkLasting refuses what cannot go with a session that outlasts the command.
func (w *workspaceFlags) checkLasting(cmd *cobra.Command, lasts bool) error {
	if lasts && w.apply {
		return misuse(cmd, "--apply would change the workspace under a session that goes on: use --changes FILE")
	}
	return nil
}

// place puts the workspace in a request. Call remove once no session needs it.
func (w *workspaceFlags) place(ctx context.Context, runner brig.Runner, remote bool, req *brig.SessionRequest) (remove func(), err error) {
	if w.dir == "" {
		return func() {}, nil
	}
	req.Persist = true // or idleness would end the session, and its changes with it
	if !remote {
		req.Workspace = w.dir
		return func() {}, nil
	}
	made, remove, err := w.upload(ctx, runner, req.Owner)
	if err == nil {
		req.Snapshot = made.ID
	}
	return remove, err
}

// startedFrom tells whether a session needs this upload, or was found by its key and has an earlier one.
func startedFrom(session brig.Session, snapshot string) bool {
	if session == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	chain, err := session.Receipts(ctx)
	return err != nil || len(chain) == 0 || bytes.Contains(chain[0].Payload, []byte(snapshot))
}

// readChanges may delete what is ignored from a session that is ending, where the changes are too large with it.
func (w *workspaceFlags) readChanges(ctx context.Context, session brig.Session, ending bool) (*brig.Result, error) {
	res, err := session.Run(ctx, brig.Request{Changes: true})
	if ending && len(w.ignore) > 0 && errors.Is(err, brig.ErrTooLarge) {
		w.removeIgnored(ctx, session, ".")
		return session.Run(ctx, brig.Request{Changes: true})
	}
	return res, err
}

// removeIgnored removes what it can. The next listing tells whether that was enough.
func (w *workspaceFlags) removeIgnored(ctx context.Context, session brig.Session, dir string) {
	entries, _ := session.List(ctx, dir)
	for _, entry := range entries {
		if name := path.Join(dir, entry.Name); w.ignores(name) {
			_ = session.Remove(ctx, name)
		} else if entry.Type == brig.Directory && entry.Name != ".git" {
			w.removeIgnored(ctx, session, name)
		}
	}
}

func unlisted(cause error) *brig.Error {
	e := fault.From(cause)
	return &brig.Error{Code: e.Code, Detail: "the changes cannot be listed: " + e.Detail}
}

// keepAsSnapshot saves the files of a session whose changes cannot be listed. The error says where they are.
func keepAsSnapshot(ctx context.Context, session brig.Session, cause error) error {
	made, err := session.Snapshot(ctx, brig.SnapshotRequest{Name: "unlisted changes"})
	if err != nil {
		return fault.Hint(unlisted(cause), "they could not be saved in a snapshot either: %s", fault.From(err).Detail)
	}
	return fault.Hint(unlisted(cause), `the files are in a snapshot, which "brig repl --snapshot %s" opens; next time, --ignore large files`, made.ID)
}

// guard takes on a session, in place of any earlier one.
func (g *workspaceGuard) guard(session brig.Session) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.dir == "" || g.session != nil && g.session.ID() == session.ID() {
		return
	}
	if g.unwatch != nil {
		g.unwatch()
	}
	ctx, cancel := context.WithCancel(context.Background())
	g.session, g.unwatch, g.late = session, cancel, nil
	go g.watch(ctx, session)
}

// watch saves the changes shortly before the session's lifetime is over. The deadline may move meanwhile.
func (g *workspaceGuard) watch(ctx context.Context, session brig.Session) {
	for {
		info, err := session.Info(ctx)
		wait := 10 * time.Second
		if errors.Is(err, brig.ErrNotFound) {
			return
		} else if err == nil {
			if wait = time.Until(info.Deadline) - min(time.Minute, info.Deadline.Sub(info.Opened)/4); wait <= 0 {
				break
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
	res, err := g.ask(ctx, session, false)
	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil && ctx.Err() == nil {
		g.late, err = res, g.putAside(res, "the session's lifetime is nearly over")
	}
	if err != nil && ctx.Err() == nil {
		say("the session's lifetime is nearly over, and its changes could not be saved: %v", err)
	}
}

func (g *workspaceGuard) ask(ctx context.Context, session brig.Session, ending bool) (*brig.Result, error) {
	res, err := g.readChanges(ctx, session, ending)
	if err == nil && g.seen != nil {
		g.seen(res)
	}
	return res, err
}

func (g *workspaceGuard) putAside(res *brig.Result, why string) error {
	changes, _ := g.wanted(res.Changes)
	if len(changes) == 0 {
		return nil
	}
	name, err := g.rescue(changes)
	if err == nil {
		say("%s: its changes are in %s", why, name)
	}
	return err
}

// beforeReset saves the changes of a session that is about to be replaced.
func (g *workspaceGuard) beforeReset(ctx context.Context, session brig.Session) error {
	if g.dir == "" {
		return nil
	}
	res, err := g.ask(ctx, session, true)
	if err == nil {
		err = g.putAside(res, "the session was reset")
	}
	if err != nil {
		return fault.Before(err)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unwatch()
	g.session = nil
	return nil
}

// finish lists the changes, and sends them where the flags say. With no flag they are saved all the same, unless
// the session lasts. If they could not be read, kept is set: the session then has the only copy, and must not be closed.
func (g *workspaceGuard) finish(ctx context.Context, lasts bool) (kept bool, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.session == nil {
		return false, nil
	}
	g.unwatch()
	res, err := g.ask(ctx, g.session, !lasts)
	switch ended := errors.Is(err, brig.ErrNotFound); {
	case ended && g.late != nil:
		res = g.late
		say("the session has ended: these are its changes as of shortly before")
	case ended:
		return false, fault.New(brig.ErrNotFound, "the changes are lost: %s", fault.From(err).Detail)
	case err != nil:
		return true, fault.Hint(unlisted(err), `the session is kept: "brig snapshot create %s" saves its files`, g.session.ID())
	}
	earlier := g.keepEarlierPatch()
	notes, err := g.settle(res.Changes, false)
	say("%s", g.list(res.Changes))
	for _, note := range append(notes, earlier...) {
		say("%s", note)
	}
	if g.patch == "" && !g.apply && !lasts {
		err = g.putAside(res, "the workspace is untouched")
	}
	return false, err
}

// keepEarlierPatch copies what --changes is about to replace: an MCP client repeats one command for every conversation.
func (g *workspaceGuard) keepEarlierPatch() []string {
	if info, err := os.Stat(g.patch); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil
	}
	name, err := keepAside(func(to *os.File) error {
		from, err := os.Open(g.patch)
		if err == nil {
			defer from.Close()
			_, err = io.Copy(to, from)
		}
		return err
	})
	if err != nil {
		return []string{fmt.Sprintf("the earlier %s was replaced: %v", g.patch, err)}
	}
	return []string{fmt.Sprintf("the earlier %s is now %s", g.patch, name)}
}
