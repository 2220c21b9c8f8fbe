package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// keptResults is how many runs are remembered, of all callers together.
const keptResults = 256

// runs holds those that have a sandbox of their own and are going on, and the latest of any kind to have ended.
type runs struct {
	mu   sync.Mutex
	live map[string]*job
	// ended is a ring, whose next place is count.
	ended []endedRun
	count int
}

type endedRun struct {
	who caller.Identity
	brig.RunInfo
}

// errKilled is in the error of a run that KillRun has ended.
var errKilled = errors.New("ended the run")

// begin lists a job until end is called. The context ends if the job is killed.
func (all *runs) begin(ctx context.Context, j *job) context.Context {
	ctx, j.kill = context.WithCancelCause(ctx)
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.live == nil {
		all.live = map[string]*job{}
	}
	all.live[j.id] = j
	return ctx
}

// end counts a job that was admitted, and returns its error. That of a killed one never says that nothing ran, or a
// client or a gateway might send it again.
func (all *runs) end(ctx context.Context, j *job, session string, res *brig.Result, err error) error {
	if err != nil && errors.Is(context.Cause(ctx), errKilled) {
		err = fault.After(context.Cause(ctx))
	}
	if j.kill != nil {
		j.kill(nil)
	}
	info := j.describe()
	if info.Session, info.Ended = session, time.Now().UTC(); res != nil {
		info.Status, info.Usage = res.Status, res.Usage
	} else if err != nil {
		info.Error = fault.From(err).Code
		_, info.Usage.CPU = j.tab.spent()
	}
	ran := !brig.NothingRan(err)
	if ran {
		j.tab.account.Count(1, 0)
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if delete(all.live, j.id); !ran {
		return err
	}
	if len(all.ended) < keptResults {
		all.ended = append(all.ended, endedRun{})
	}
	all.ended[all.count%keptResults] = endedRun{j.tab.account.Who, info}
	all.count++
	return err
}

// describe has nothing that the caller wrote but the owner.
func (j *job) describe() brig.RunInfo {
	info := brig.RunInfo{
		ID: j.id, Caller: j.caller, Owner: j.req.Owner, Provider: j.provider.Name(), Tier: j.evidence.Tier, Started: j.started.UTC(),
		Usage: brig.Usage{Wall: time.Since(j.started), Source: brig.FromSandbox},
	}
	if j.toolchain != nil {
		info.Language = j.toolchain.Language.Name
	}
	return info
}
