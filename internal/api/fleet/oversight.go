package fleet

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/remote"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// reportPatience is how long one worker may hold up the report of all.
const reportPatience = 3 * time.Second

// hasNothing reports whether err shows that a worker holds nothing of the caller's.
func hasNothing(err error) bool {
	d, declined := errors.AsType[*decline](err)
	return declined && d.problem.Is(brig.ErrForbidden)
}

// Report joins the reports of the workers that answer, and names those that do not.
func (g *Gateway) Report(ctx context.Context) (*wire.Report, error) {
	workers, err := g.everyWorker(ctx)
	if err != nil {
		return nil, err
	}
	asking, cancel := context.WithTimeoutCause(ctx, reportPatience, errors.New("it gave no answer in "+reportPatience.String()))
	defer cancel()
	reports, errs := ask[wire.Report](asking, g, workers, remote.Call{Method: "GET", Path: wire.ActivityPath}, g.once)
	if ctx.Err() != nil {
		return nil, fault.Before(context.Cause(ctx))
	}
	var answered []wire.Report
	var described []brig.WorkerInfo
	for i, r := range reports {
		switch {
		case errs[i] == nil:
			answered, described = append(answered, r), append(described, brig.WorkerInfo{ID: workers[i], Queue: r.Queue, Callers: r.Callers})
		case !hasNothing(errs[i]):
			described = append(described, brig.WorkerInfo{ID: workers[i], Error: fault.From(errs[i]).Detail})
		}
	}
	all := join(answered)
	all.Workers = described
	if !caller.IsAdmin(ctx) {
		all.Sessions = slices.DeleteFunc(all.Sessions, func(s brig.SessionInfo) bool { return s.Tier < g.Floor })
	}
	return all, nil
}

// join takes what is in the shared store from the worker that has read it last, and each ledger's totals once.
func join(reports []wire.Report) *wire.Report {
	slices.SortStableFunc(reports, func(a, b wire.Report) int { return cmp.Compare(a.StoredAge, b.StoredAge) })
	all, sessions := &wire.Report{}, map[string]brig.SessionInfo{}
	totals := map[[2]string]brig.CallerUsage{} // by ledger and caller
	for i, r := range reports {
		for _, s := range r.Sessions {
			if s.State != brig.Paused || i == 0 {
				sessions[s.ID] = s
			}
		}
		all.Runs, all.Ended, all.Results = append(all.Runs, r.Runs...), append(all.Ended, r.Ended...), append(all.Results, r.Results...)
		for _, u := range r.Callers {
			held := brig.CallerUsage{Caller: u.Caller, MemoryBytes: u.MemoryBytes, DiskBytes: u.DiskBytes, ResidentBytes: u.ResidentBytes, WrittenBytes: u.WrittenBytes}
			if i == 0 {
				held.Snapshots, held.SnapshotBytes = u.Snapshots, u.SnapshotBytes
			}
			all.Callers = append(all.Callers, held)
			u.MemoryBytes, u.DiskBytes, u.ResidentBytes, u.WrittenBytes, u.Snapshots, u.SnapshotBytes, u.Quota = 0, 0, 0, 0, 0, 0, brig.Quota{}
			if key := [2]string{r.Ledger, u.Caller}; u.CPUMillis >= totals[key].CPUMillis {
				totals[key] = u
			}
		}
	}
	for _, u := range totals {
		all.Callers = append(all.Callers, u)
	}
	all.Callers, all.Sessions = wire.SumByCaller(all.Callers), oldestFirst(sessions)
	slices.SortFunc(all.Runs, func(a, b brig.RunInfo) int { return a.Started.Compare(b.Started) })
	slices.SortFunc(all.Ended, func(a, b brig.SessionInfo) int { return b.Ended.Compare(a.Ended) })
	slices.SortFunc(all.Results, func(a, b brig.RunInfo) int { return b.Ended.Compare(a.Ended) })
	all.Ended, all.Results = all.Ended[:min(len(all.Ended), wire.Latest)], all.Results[:min(len(all.Results), wire.Latest)]
	return all
}

// KillSession asks twice, since a session may have moved from a worker that answered late to one that answered early.
func (g *Gateway) KillSession(ctx context.Context, id string) (*brig.Receipt, error) {
	closing, err := g.kill(ctx, wire.SessionsPath, id)
	if errors.Is(err, brig.ErrNotFound) {
		return g.kill(ctx, wire.SessionsPath, id)
	}
	return closing, err
}

// KillRun ends a run on whichever worker has it.
func (g *Gateway) KillRun(ctx context.Context, id string) error {
	_, err := g.kill(ctx, wire.RunsPath, id)
	return err
}

// kill says that there is no such thing only if each worker has.
func (g *Gateway) kill(ctx context.Context, path, id string) (*brig.Receipt, error) {
	var verdict error = fault.Refuse(brig.ErrNotFound, "no worker has %.80q", id)
	if len(id) <= idLength || len(id) > 8*idLength {
		return nil, verdict
	}
	workers, err := g.everyWorker(ctx)
	if err != nil {
		return nil, err
	} else if len(workers) == 0 {
		return nil, unavailable(errNoOne)
	}
	question := remote.Call{Method: "DELETE", Path: path + "/" + url.PathEscape(id), Needs: remote.Needs{Session: true}}
	answers, errs := ask[wire.Signed](ctx, g, workers, question, g.at)
	for i, err := range errs {
		switch {
		case err == nil:
			return answers[i].Receipt, nil
		case errors.Is(err, errAbsent) || hasNothing(err):
		case !errors.Is(err, brig.ErrNotFound) || errors.Is(verdict, brig.ErrNotFound):
			verdict = err
		}
	}
	return nil, verdict
}
