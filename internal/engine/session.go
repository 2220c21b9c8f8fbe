package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/budget"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// A session is a kept box, replaced if it dies, and the chain of all that was done in it.
type session struct {
	e                        *Engine
	config                   SessionConfig
	id, caller, owner, key   string
	callerID                 string
	grantNames, networkNames []string
	limits                   brig.Limits
	idle, lifetime           time.Duration
	// persist makes it pause when idle, and sliding then moves its deadline on with each use.
	persist, sliding bool
	strict           bool
	choice
	ground *ground
	// restored is what it got back from its ground's snapshot.
	restored brig.Kept
	chain    *chain
	keeper   *keeper
	tenant   *budget.Tenant
	tab      tab

	// These are set before settled is closed.
	boxSpec      provider.Spec
	path         []string
	grants       *boxGrants
	networks     *boxNetworks
	opened       time.Time
	failedToOpen bool
	claimed      bool
	settled      chan struct{}

	life  context.Context
	kill  context.CancelCauseFunc
	calls sync.WaitGroup
	// turn is held by the run in progress, and boxTurn guards box.
	turn, boxTurn chan struct{}
	box           *sessionBox

	ports reachedPorts

	mu sync.Mutex
	// awake ends the calls in progress for a pause. pausing is closed when that has succeeded or failed.
	awake   context.Context
	lull    context.CancelCauseFunc
	pausing chan struct{}
	left    bell
	// news is for the next result's hint.
	news         string
	labels       map[string]string
	pauses       brig.PausePolicy
	busy         int
	lastUse      time.Time
	deadline     time.Time
	alarm        *time.Timer
	unhook       func() bool
	interpreters []*interpreterSlot
	processes    []*background
	lastID       int
	starting     int
	stopped      why
	endedAt      time.Time

	// These are set before done is closed.
	closing                       *brig.Receipt
	closeErr, destroyErr, saveErr error
	forgotten                     time.Time
	done                          chan struct{}
}

func (s *session) Tier() brig.Tier { return s.evidence.Tier }

func (s *session) who() caller.Identity { return caller.Identity{Name: s.caller, ID: s.callerID} }

func (s *session) Info(context.Context) (*brig.SessionInfo, error) {
	return new(s.describe(s.tab.look(), true)), nil
}

func (s *session) describe(usage *brig.Usage, withLabels bool) brig.SessionInfo {
	s.mu.Lock()
	defer s.mu.Unlock()
	info := brig.SessionInfo{
		ID: s.id, Tier: s.Tier(), State: brig.Running, Limits: s.limits, Opened: s.opened.UTC(), Deadline: s.deadline.UTC(),
		Grants: s.grantNames, Networks: s.networkNames, Writable: s.writable, Persist: s.persist, Restored: s.restored,
		Keeps: brig.KeptFiles, Owner: s.owner, Pauses: s.pauses, Usage: usage,
		Caller: s.caller, Reason: s.stopped.reason, Detail: s.stopped.detail, Ended: s.endedAt,
	}
	if withLabels {
		info.Labels = maps.Clone(s.labels)
	}
	if s.provider != nil && s.provider.Capabilities().Memory {
		info.Keeps = brig.KeptMemory
	}
	if s.ground.image != nil {
		info.Image = s.ground.image.Name
	}
	if s.life.Err() != nil {
		info.State = brig.Ended
	}
	return info
}

func (s *session) SetLifetime(ctx context.Context, left time.Duration) error {
	if err := s.lockAwake(ctx); err != nil {
		return err
	}
	defer s.mu.Unlock()
	if left < 0 || time.Now().Add(left).After(s.latest()) {
		return fault.Refuse(brig.ErrInvalidRequest, "the operator lets a session live for at most %s", s.config.longest(s.persist))
	}
	s.deadline, s.lastUse, s.sliding = time.Now().Add(left), time.Now(), false
	s.alarm.Reset(0)
	return nil
}

// latest is the furthest that the deadline can be moved now.
func (s *session) latest() time.Time {
	if s.persist && !s.config.bounded {
		return time.Now().Add(s.config.longest(true))
	}
	return s.opened.Add(s.config.MaxLifetime)
}

// open starts the first box, and calls commit before any call can be made. If that fails, the session gives up its place and leaves no trace.
func (s *session) open(ctx context.Context, commit func() error) (err error) {
	defer close(s.settled)
	s.keeper = newKeeper(s.config.BackgroundCPU, &s.e.background, &s.tab)
	s.tenant = s.e.config.Budget.Lodge(s.keeper)
	mounts, path := s.toolchains(ctx)
	s.boxSpec, s.path = s.spec(s.limits, mounts), path
	s.boxSpec.Kept, s.boxSpec.Writable = true, s.writable
	if s.grants, err = s.e.attachGrants(s.caller, s.owner, s.grantNames, &s.boxSpec); err == nil {
		s.networks, err = s.e.attachNetworks(s.caller, s.networkNames, &s.boxSpec)
	}
	if err == nil {
		chargeTraffic(s.tab.account, s.grants, s.networks)
		err = s.tab.account.Hold(ctx, s.claim(), s.e.config.Patience)
	}
	if s.claimed = err == nil; s.claimed {
		err = s.firstBox(ctx)
	}
	if err == nil {
		err = commit()
	}
	if err != nil {
		s.failedToOpen = true
		s.kill(noSession(s.id))
		s.chain.freeze()
		s.destroy()
		s.e.sessions.retire(s, false)
		close(s.done)
		return err
	}
	s.logStart(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lastUse = time.Now(); s.opened.IsZero() {
		s.tab.account.Count(0, 1)
		s.opened, s.deadline = s.lastUse, s.lastUse.Add(s.lifetime)
	} else if s.pauses.RetainMillis > 0 && !s.deadline.After(s.lastUse) {
		s.deadline = sooner(s.lastUse.Add(s.lifetime), s.latest())
	}
	s.slide()
	s.alarm = time.AfterFunc(min(s.idle, time.Until(s.deadline)), s.expire)
	s.unhook = context.AfterFunc(s.e.life, s.shutDown)
	return nil
}

// toolchains gathers all that the provider has, since any of them may be asked for later.
func (s *session) toolchains(ctx context.Context) (mounts, path []string) {
	languages := s.e.config.Languages.All()
	found := make([]*language.Toolchain, len(languages))
	var searches sync.WaitGroup
	for i, l := range languages {
		searches.Go(func() {
			if t, err := s.toolchainOf(ctx, l); err == nil {
				found[i] = t
			}
		})
	}
	searches.Wait()
	for _, t := range found {
		if t != nil {
			mounts, path = append(mounts, t.Mounts...), union(path, t.Path)
		}
	}
	slices.Sort(mounts)
	return slices.Compact(mounts), path
}

func union(first, second []string) []string {
	all := slices.Clone(first)
	for _, item := range second {
		if !slices.Contains(all, item) {
			all = append(all, item)
		}
	}
	return all
}

// meets checks a later request's needs against the provider that the session has.
func (s *session) meets(ctx context.Context, n needs) (*language.Toolchain, error) {
	if n.floor > s.Tier() {
		return nil, fault.Hint(fault.Refuse(brig.ErrInsufficientIsolation, "the floor is %q and this session's tier is %q", n.floor, s.Tier()),
			"open a session with that min_tier")
	}
	return s.fit(ctx, n)
}

// enter registers a call. The session is not idle, and its chain stays open, until leave is called.
func (s *session) enter(ctx context.Context) (_ context.Context, leave func(), err error) {
	if err := s.lockAwake(ctx); err != nil {
		return nil, nil, err
	}
	awake := s.awake
	s.busy++
	s.calls.Add(1)
	s.mu.Unlock()
	s.keeper.callBegins()
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(awake, func() { cancel(context.Cause(awake)) })
	return ctx, func() {
		stop()
		cancel(nil)
		s.keeper.callEnds()
		s.mu.Lock()
		s.busy, s.lastUse = s.busy-1, time.Now()
		s.slide()
		s.mu.Unlock()
		s.left.ring()
		s.calls.Done()
	}, nil
}

// lockAwake takes mu once no pause is being made, unless the session has ended or is paused by then.
func (s *session) lockAwake(ctx context.Context) error {
	for {
		s.mu.Lock()
		pausing := s.pausing
		if pausing == nil && s.life.Err() == nil {
			return nil
		}
		if s.mu.Unlock(); pausing == nil {
			return fault.Before(context.Cause(s.life))
		}
		select {
		case <-pausing:
		case <-ctx.Done():
			return fault.Before(context.Cause(ctx))
		}
	}
}

// slide needs mu.
func (s *session) slide() {
	if s.sliding {
		s.deadline = s.latest()
	}
}

// blame names the session's end, where that is what made a call fail.
func (s *session) blame(err error) error {
	if err == nil || s.life.Err() == nil {
		return err
	}
	ended := fault.From(context.Cause(s.life))
	ended.NothingRan = brig.NothingRan(err)
	return ended
}

// touch restarts the idle time, and reports whether the session lives.
func (s *session) touch(ctx context.Context) bool {
	if s.lockAwake(ctx) != nil {
		return false
	}
	defer s.mu.Unlock()
	s.lastUse = time.Now()
	return true
}

// expire ends the session if it is due, and otherwise comes back when it could be.
func (s *session) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.busy > 0 {
		s.lastUse = time.Now()
	}
	idleLeft, lifeLeft := s.idle-time.Since(s.lastUse), time.Until(s.deadline)
	switch {
	case s.pausing != nil:
	case lifeLeft <= 0 && s.pauses.AtDeadline && time.Now().Before(s.retainedFrom(s.deadline)):
		go s.pauseAtDeadline()
	case lifeLeft <= 0:
		s.end(context.Background(), byLifetime)
	case idleLeft <= 0 && s.busy == 0 && s.persist:
		go s.pauseIdle()
	case idleLeft <= 0 && s.busy == 0:
		s.end(context.Background(), s.byIdling())
	case s.life.Err() == nil:
		s.alarm.Reset(min(max(idleLeft, 10*time.Millisecond), lifeLeft))
	}
}

// end refuses further calls, and starts the destruction. It needs mu.
func (s *session) end(ctx context.Context, w why) {
	if s.life.Err() != nil {
		return
	}
	s.die(w)
	s.alarm.Stop()
	s.unhook()
	go func() {
		s.destroy()
		s.closing, s.closeErr = s.e.sealClose(s.chain, w.reason, s.networks)
		s.logStop(ctx, "session ended", w)
		s.e.sessions.retire(s, true)
		close(s.done)
	}()
}

// die needs mu.
func (s *session) die(w why) {
	s.stopped, s.endedAt = w, time.Now().UTC()
	s.kill(fault.Hint(fault.New(brig.ErrNotFound, "session %s has ended: %s", s.id, w.detail), "open another"))
}

// destroy returns when the sandbox is gone and every call has returned. The session's life must have ended.
func (s *session) destroy() {
	s.boxTurn <- struct{}{}
	s.dismissKeeper()
	if s.box != nil {
		s.destroyErr, s.box = s.box.Close(), nil
	}
	<-s.boxTurn
	if s.claimed {
		s.tab.account.Release(s.claim())
	}
	s.networks.close()
	s.calls.Wait()
	s.ground.release()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.interpreters, s.processes = nil, nil
}

// close returns the same receipt however often it is called, and however the session ended.
func (s *session) close(ctx context.Context, w why) (*brig.Receipt, error) {
	if err := s.lockAwake(ctx); err == nil {
		s.end(ctx, w)
		s.mu.Unlock()
	} else if errors.Is(err, errPaused) {
		return nil, err
	}
	select {
	case <-s.done:
	case <-ctx.Done():
		return nil, fault.After(context.Cause(ctx))
	}
	switch {
	case s.destroyErr != nil:
		return nil, fault.New(brig.ErrInternal, "destroying the session's sandbox: %w", s.destroyErr)
	case s.closeErr != nil:
		return nil, fault.After(s.closeErr)
	}
	return copyOf(*s.closing), nil
}

func (s *session) Receipts(context.Context) ([]brig.Receipt, error) {
	return s.chain.receipts()
}

// take waits for one of the session's turns.
func take(ctx context.Context, turn chan struct{}) error {
	select {
	case turn <- struct{}{}:
		if ctx.Err() == nil {
			return nil
		}
		<-turn
	case <-ctx.Done():
	}
	return fault.Before(context.Cause(ctx))
}
