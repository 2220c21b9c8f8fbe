package batch

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/workspace"
)

// maxIdleUploads bounds what a batch with a workspace for each line takes of the caller's quota.
const maxIdleUploads = 4

// uploads are the workspaces that a daemon has been sent, the one used longest ago first.
type uploads struct {
	mu  sync.Mutex
	all []*upload
}

type upload struct {
	dir, owner string
	users      int

	mu sync.Mutex
	id string
}

// run gives a daemon a copy of the request's workspace, which the lines that name it share.
func (b *batch) run(ctx context.Context, req brig.Request) (*brig.Result, error) {
	if req.Workspace != "" {
		req.Workspace = b.resolve(req.Workspace)
	}
	if req.Workspace == "" || !b.Remote || req.Validate() != nil {
		return b.Runner.Run(ctx, req)
	}
	u := b.uploads.take(req.Workspace, req.Owner)
	defer b.uploads.release(ctx, b.Runner, u)
	id, err := u.send(ctx, b.Runner)
	if err != nil {
		return nil, fault.Before(err)
	}
	req.Workspace, req.Snapshot, req.Changes = "", id, true
	return b.Runner.Run(ctx, req)
}

func (u *upload) send(ctx context.Context, runner brig.Runner) (string, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.id == "" {
		made, err := workspace.Upload(ctx, runner, u.owner, u.dir)
		if err != nil {
			return "", err
		}
		u.id = made.ID
	}
	return u.id, nil
}

func (us *uploads) take(dir, owner string) *upload {
	us.mu.Lock()
	defer us.mu.Unlock()
	u := &upload{dir: dir, owner: owner}
	if i := slices.IndexFunc(us.all, func(u *upload) bool { return u.dir == dir && u.owner == owner }); i >= 0 {
		u = us.all[i]
		us.all = slices.Delete(us.all, i, i+1)
	}
	us.all = append(us.all, u)
	u.users++
	return u
}

func (us *uploads) release(ctx context.Context, runner brig.Runner, u *upload) {
	us.mu.Lock()
	u.users--
	us.mu.Unlock()
	us.removeIdle(ctx, runner, maxIdleUploads)
}

// removeIdle removes the oldest of those that no line uses, until keep are left.
func (us *uploads) removeIdle(ctx context.Context, runner brig.Runner, keep int) {
	us.mu.Lock()
	idle := slices.DeleteFunc(slices.Clone(us.all), func(u *upload) bool { return u.users > 0 })
	idle = idle[:max(0, len(idle)-keep)]
	us.all = slices.DeleteFunc(us.all, func(u *upload) bool { return slices.Contains(idle, u) })
	us.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	for _, u := range idle {
		if u.id != "" {
			_ = runner.RemoveSnapshot(ctx, u.id, u.owner) // one that stays expires
		}
	}
}
