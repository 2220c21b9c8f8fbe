package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/store/snapshot"
	"github.com/brig-sandbox/brig/receipt"
)

// A pause is a session that is in the store, and in no engine.
type pause struct {
	record *snapshot.Record
	tenure *savedTenure
	info   brig.SessionInfo
}

func readPause(record *snapshot.Record) (*pause, error) {
	var state savedState
	if err := readState(record, &state); err != nil {
		return nil, err
	}
	if state.Pause == nil {
		return nil, fault.Refuse(brig.ErrInternal, "snapshot %s is damaged: it does not describe its session", record.ID)
	}
	p := &pause{record, state.Pause, state.Pause.Info}
	p.info.State, p.info.Restored, p.info.Caller, p.info.Usage = brig.Paused, record.Kept, record.Caller.Name, nil
	if !time.Now().Before(p.info.Deadline) {
		p.info.RetainedUntil = record.Expires.UTC()
	}
	return p, nil
}

// locate returns the session if it is here, and else its pause.
func (e *Engine) locate(ctx context.Context, id, owner string) (*session, *pause, error) {
	for looked := false; ; looked = true {
		if s := e.sessions.find(ctx, owner, id); s != nil {
			select {
			case <-s.settled:
			case <-ctx.Done():
				return nil, nil, fault.Before(context.Cause(ctx))
			}
			if !s.failedToOpen && !s.isPaused() {
				return s, nil, nil
			}
		} else if looked { // it was not resumed here between the two looks
			return nil, nil, noSession(id)
		}
		switch record, err := e.config.Snapshots.FindPaused(ctx, caller.Who(ctx), id); {
		case err == nil && record.Owner == owner:
			p, err := readPause(record)
			return nil, p, err
		case err == nil:
			return nil, nil, noSession(id)
		case !errors.Is(err, brig.ErrNotFound):
			return nil, nil, fault.Before(err)
		}
	}
}

// Locate finds a session by its key, or without one by its id, and does not resume it. One that is neither
// here nor in the store has no found id.
func (e *Engine) Locate(ctx context.Context, id, owner, key string) (found string, paused bool, err error) {
	for looked := false; ; looked = true {
		if s := e.sessions.withKey(ctx, owner, key); key != "" && s != nil {
			return s.id, false, nil
		} else if key == "" && e.HasSession(ctx, id, owner) {
			return id, false, nil
		} else if looked { // it was not resumed here between the two looks
			return "", false, nil
		}
		var record *snapshot.Record
		if key != "" {
			record, err = e.config.Snapshots.FindPausedByKey(ctx, caller.Who(ctx), owner, key)
		} else {
			record, err = e.config.Snapshots.FindPaused(ctx, caller.Who(ctx), id)
		}
		if err == nil && record.Owner == owner {
			return record.Session, true, nil
		} else if err != nil && !errors.Is(err, brig.ErrNotFound) {
			return "", false, fault.Before(err)
		}
	}
}

// findByKey returns the live session with a key, which it resumes if need be, or nil.
func (e *Engine) findByKey(ctx context.Context, owner, key string) (*session, error) {
	for key != "" {
		if s := e.sessions.withKey(ctx, owner, key); s != nil {
			return s, nil
		}
		record, err := e.config.Snapshots.FindPausedByKey(ctx, caller.Who(ctx), owner, key)
		if errors.Is(err, brig.ErrNotFound) {
			break
		}
		var p *pause
		var s *session
		if err == nil {
			p, err = readPause(record)
		}
		if err == nil {
			s, err = e.resume(ctx, p)
		}
		if !errors.Is(err, errPaused) {
			return s, err
		}
	}
	return nil, nil
}

// claimPause gives this engine alone a pause's files. While another has them, or has just taken them, the error asks
// for another look.
func (e *Engine) claimPause(ctx context.Context, p *pause) (held *snapshot.Held, release func(), err error) {
	store := e.config.Snapshots
	release, err = store.Claim(ctx, p.record)
	if errors.Is(err, snapshot.ErrBusy) {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return nil, nil, fault.Before(context.Cause(ctx))
		}
	}
	if errors.Is(err, snapshot.ErrBusy) || errors.Is(err, brig.ErrNotFound) {
		err = fault.New(brig.ErrDisabled, "%w", errPaused)
	}
	if err != nil {
		return nil, nil, fault.Before(err)
	}
	if held, err = store.Open(ctx, caller.Who(ctx), p.record.Owner, p.record.ID); err != nil {
		release()
		return nil, nil, fault.Before(err)
	}
	return held, release, nil
}

func (e *Engine) removePause(ctx context.Context, p *pause) error {
	return e.config.Snapshots.Remove(context.WithoutCancel(ctx), caller.Who(ctx), p.record.Owner, p.record.ID)
}

// resume makes a pause a live session, behind at least the wall that it had. The operator's rules of today
// apply. Until it has succeeded, the pause stays.
func (e *Engine) resume(ctx context.Context, p *pause) (*session, error) {
	ctx, leave, err := e.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	held, release, err := e.claimPause(ctx, p)
	if err != nil {
		return nil, err
	}
	defer release()
	t, g := p.tenure, &ground{origin: p.tenure.Origin, originLayers: p.tenure.OriginLayers, workspace: p.tenure.Workspace, since: p.tenure.Since}
	var s *session
	var links []brig.Receipt
	if err = errors.Join(g.hold(held), attached(held, ownReceipts, &links)); err == nil {
		err = e.findImage(ctx, g, "")
	}
	if err == nil {
		s, err = e.admitSession(ctx, p.info.ID, brig.SessionRequest{
			MinimumIsolation: p.info.Tier, Strict: t.Strict, Grants: p.info.Grants, Networks: p.info.Networks,
			Owner: p.record.Owner, Key: p.record.SessionKey, Idle: t.Idle, Persist: p.info.Persist, Labels: p.info.Labels, Pauses: p.info.Pauses,
		}, g)
	}
	if err == nil {
		s.floor, s.sliding, s.opened, s.deadline = max(t.Floor, e.config.MinTier), t.Sliding, p.info.Opened, p.info.Deadline
		s.lifetime = cmp.Or(t.Lifetime, s.lifetime)
		s.chain.resume(e.config.Home, links)
		var twin *session
		if twin, err = e.sessions.add(s); twin != nil {
			err = fault.New(brig.ErrInvalidRequest, "session %s has taken this session's key: close it first", twin.id)
		}
	}
	if err != nil {
		g.release()
		return nil, fault.Before(err)
	}
	if err := s.open(ctx, func() error {
		if err := e.removePause(ctx, p); err != nil {
			return err
		}
		// Where nothing can be signed, each later call says so.
		_, _ = e.link(s.chain, s.record(receipt.Resume, &receipt.SnapshotRef{ID: held.ID, SHA256: held.SHA256, Kept: s.restored, Parent: g.saved.Receipt}))
		return nil
	}); err != nil {
		return nil, fault.Before(err)
	}
	e.sessions.resumed.Add(1)
	return s, nil
}

func (e *Engine) receiptsOfPaused(ctx context.Context, p *pause) (links []brig.Receipt, err error) {
	held, release, err := e.claimPause(ctx, p)
	if err != nil {
		return nil, err
	}
	defer release()
	defer held.Release()
	err = attached(held, ownReceipts, &links)
	return links, err
}

// closePaused ends the chain, and starts no sandbox. A pause that is damaged is removed all the same.
func (e *Engine) closePaused(ctx context.Context, p *pause, w why) (*brig.Receipt, error) {
	held, release, err := e.claimPause(ctx, p)
	if errors.Is(err, snapshot.ErrDamaged) && e.removePause(ctx, p) == nil {
		e.logSession(ctx, "session ended", p.info.ID, caller.From(ctx), w)
	}
	if err != nil {
		return nil, err
	}
	defer release()
	defer held.Release()
	who := caller.Who(ctx)
	s := &session{
		e: e, config: e.config.Sessions.withDefaults(), id: p.info.ID, caller: who.Name, callerID: who.ID, owner: p.record.Owner,
		choice: choice{evidence: &provider.Evidence{Tier: p.info.Tier}}, ground: &ground{}, limits: p.info.Limits,
		opened: p.info.Opened, deadline: p.info.Deadline, settled: make(chan struct{}), done: make(chan struct{}),
	}
	var links []brig.Receipt
	if s.chain, err = e.newChain(s.id, s.caller, s.owner); err == nil {
		err = attached(held, ownReceipts, &links)
	}
	if err == nil {
		err = e.removePause(ctx, p)
	}
	if err != nil {
		return nil, fault.Before(err)
	}
	s.chain.resume(e.config.Home, links)
	s.life, s.kill = context.WithCancelCause(context.Background())
	s.die(w)
	s.closing, s.closeErr = e.sealClose(s.chain, w.reason, nil)
	e.logSession(ctx, "session ended", s.id, s.caller, w)
	close(s.settled)
	close(s.done)
	e.sessions.retire(s, true)
	return s.close(ctx, w)
}
