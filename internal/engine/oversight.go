package engine

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/trace"
	"github.com/brig-sandbox/brig/internal/store/snapshot"
	"github.com/brig-sandbox/brig/internal/store/usage"
)

// This file and session_list.go are all that heed caller.IsAdmin. Neither hands out a session.

// storeAge is how long a report may miss what another process has done to the snapshots.
const storeAge = 5 * time.Second

// sees reports whether the context's caller may list and end what is whose.
func sees(ctx context.Context) func(whose caller.Identity) bool {
	who, admin := caller.Who(ctx), caller.IsAdmin(ctx)
	return func(whose caller.Identity) bool { return admin || whose == who }
}

// Report describes all that the context's caller may see, but for the queue.
func (e *Engine) Report(ctx context.Context) (*wire.Report, error) {
	r := &wire.Report{Ledger: e.config.Usage.ID()}
	survey := snapshot.Survey{MaxAge: storeAge, Describe: describePause}
	var accounts []*usage.Account
	if caller.IsAdmin(ctx) {
		accounts = e.config.Usage.Accounts()
	} else {
		accounts = append(accounts, e.config.Usage.Of(caller.Who(ctx)))
		survey.Only = &accounts[0].Who
	}
	before := e.sessions.list()
	stored, err := e.config.Snapshots.Summarize(ctx, survey)
	if err != nil {
		return nil, fault.Before(err)
	}
	var paused []brig.SessionInfo
	for _, s := range stored {
		paused, r.StoredAge = append(paused, s.Paused...), max(r.StoredAge, time.Since(s.Made))
		r.Callers = append(r.Callers, brig.CallerUsage{Caller: s.Who.Name, Snapshots: s.Count, SnapshotBytes: s.Bytes})
	}
	r.Sessions, r.Ended = e.listSessions(ctx, before, paused, false), e.sessions.latestEnded(ctx)
	r.Runs, r.Results = e.runs.describe(ctx)
	for _, a := range accounts { // after the looks at the sandboxes, which charge them
		r.Callers = append(r.Callers, a.Usage())
	}
	measured := func(name string, u *brig.Usage) {
		if u != nil {
			r.Callers = append(r.Callers, brig.CallerUsage{Caller: name, ResidentBytes: u.MemoryBytes, WrittenBytes: u.WrittenBytes})
		}
	}
	for _, s := range r.Sessions {
		measured(s.Caller, s.Usage)
	}
	for _, run := range r.Runs {
		measured(run.Caller, &run.Usage)
	}
	r.Callers = wire.SumByCaller(slices.DeleteFunc(r.Callers, func(u brig.CallerUsage) bool { return u.Caller == "" }))
	for i, u := range r.Callers {
		r.Callers[i].Quota.SnapshotBytes = e.config.Snapshots.QuotaOf(u.Caller)
	}
	return r, nil
}

func (all *sessions) latestEnded(ctx context.Context) (list []brig.SessionInfo) {
	all.mu.Lock()
	visible, found := sees(ctx), []*session{}
	for _, s := range slices.Backward(all.ended) {
		if len(found) < wire.Latest && visible(s.who()) {
			found = append(found, s)
		}
	}
	all.mu.Unlock()
	for _, s := range found {
		list = append(list, s.describe(nil, false))
	}
	return list
}

func (all *runs) describe(ctx context.Context) (live, ended []brig.RunInfo) {
	visible := sees(ctx)
	all.mu.Lock()
	jobs := slices.Collect(maps.Values(all.live))
	for i := all.count - 1; i >= all.count-len(all.ended) && len(ended) < wire.Latest; i-- {
		if run := &all.ended[i%keptResults]; visible(run.who) {
			ended = append(ended, run.RunInfo)
		}
	}
	all.mu.Unlock()
	for _, j := range jobs {
		if !visible(j.tab.account.Who) {
			continue
		}
		info := j.describe()
		if now := j.tab.look(); now != nil {
			info.Usage.MemoryBytes, info.Usage.WrittenBytes, info.Usage.Source = now.MemoryBytes, now.WrittenBytes, now.Source
		}
		_, info.Usage.CPU = j.tab.spent()
		live = append(live, info)
	}
	slices.SortFunc(live, func(a, b brig.RunInfo) int { return a.Started.Compare(b.Started) })
	return live, ended
}

// KillRun ends a run that has a sandbox of its own. Its caller gets an error that says who did.
func (e *Engine) KillRun(ctx context.Context, id string) error {
	e.runs.mu.Lock()
	j := e.runs.live[id]
	if e.runs.mu.Unlock(); j == nil || !sees(ctx)(j.tab.account.Who) {
		return fault.Hint(fault.Refuse(brig.ErrNotFound, "no run %.80q is going on", id), `"brig ps" lists the runs`)
	}
	role := "caller"
	if caller.IsAdmin(ctx) {
		role = "admin"
	}
	j.kill(fault.New(brig.ErrForbidden, "the %s %q %w", role, caller.From(ctx), errKilled))
	if e.config.Log != nil {
		attrs := []slog.Attr{slog.String("run", id), slog.String("caller", j.caller)}
		if caller.IsAdmin(ctx) {
			attrs = append(attrs, slog.String("admin", caller.From(ctx)))
		}
		e.config.Log.LogAttrs(ctx, slog.LevelInfo, "run killed", trace.Attach(ctx, attrs)...)
	}
	return nil
}

// KillSession is an admin's way to close anyone's session, live or paused. Only the admin's own gives its receipt.
func (e *Engine) KillSession(ctx context.Context, id string) (*brig.Receipt, error) {
	if !caller.IsAdmin(ctx) {
		return nil, noSession(id)
	}
	whose, owner, err := e.holderOf(ctx, id)
	if err != nil {
		return nil, err
	}
	r := e.refer(caller.As(ctx, whose), id, owner, brig.TierNone, nil)
	if whose == caller.Who(ctx) {
		return r.Close(ctx)
	}
	_, err = r.close(ctx, byAdmin(caller.From(ctx)))
	return nil, err
}

// holderOf looks among the sessions here, then in the store, and here again in case it was resumed meanwhile.
func (e *Engine) holderOf(ctx context.Context, id string) (whose caller.Identity, owner string, _ error) {
	for looked := false; ; looked = true {
		if s := e.sessions.findAny(id); s != nil {
			return s.who(), s.owner, nil
		} else if looked {
			return whose, "", noSession(id)
		}
		if record, err := e.config.Snapshots.FindAnyPaused(ctx, id); err == nil {
			return record.Caller, record.Owner, nil
		} else if !errors.Is(err, brig.ErrNotFound) {
			return whose, "", fault.Before(err)
		}
	}
}

// Callers are those that have used anything, also before this engine began.
func (e *Engine) Callers() (all []caller.Identity) {
	for _, a := range e.config.Usage.Accounts() {
		all = append(all, a.Who)
	}
	return all
}

// forgetCaller logs the totals of a revoked caller, which are then gone.
func (e *Engine) forgetCaller(who caller.Identity) {
	if a := e.config.Usage.Forget(who); a != nil && e.config.Log != nil {
		e.config.Log.Info("caller's last usage", "caller", who.Name, "usage", a.Usage())
	}
}
