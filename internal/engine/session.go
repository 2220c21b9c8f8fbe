package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/budget"
	"github.com/brig-sandbox/brig/internal/base/change"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/sealed"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// A session is a kept box, replaced if it dies, and the chain of all that was done in it.
type session struct {
	sealed.Type
	change.Short
	e                        *Engine
	config                   SessionConfig
	id, caller, owner, key   string
	callerID                 string
	grantNames, networkNames []string
	limits                   brig.Limits
	idle, lifetime           time.Duration
	choice
	chain  *chain
	keeper *keeper
	tenant *budget.Tenant

	// These are set before settled is closed.
	boxSpec  provider.Spec
	path     []string
	grants   *boxGrants
	networks *boxNetworks
	opened   time.Time
	settled  chan struct{}

	life  context.Context
	kill  context.CancelCauseFunc
	calls sync.WaitGroup
	// turn is held by the run in progress, and boxTurn guards box.
	turn, boxTurn chan struct{}
	box           *sessionBox

	mu           sync.Mutex
	busy         int
	lastUse      time.Time
	deadline     time.Time
	alarm        *time.Timer
	unhook       func() bool
	interpreters []*interpreterSlot
	processes    []*background
	lastID       int
	starting     int

	// These are set before done is closed.
	closing              *brig.Receipt
	closeErr, destroyErr error
	forgotten            time.Time
	done                 chan struct{}
}

func (s *session) ID() string      { return s.id }
func (s *session) Tier() brig.Tier { return s.evidence.Tier }

func (s *session) Info(context.Context) (*brig.SessionInfo, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	info := &brig.SessionInfo{ID: s.id, Tier: s.Tier(), State: brig.Running, Limits: s.limits, Opened: s.opened.UTC(), Deadline: s.deadline.UTC()}
	if s.life.Err() != nil {
		info.State = brig.Ended
	}
	return info, nil
}

func (s *session) SetLifetime(_ context.Context, left time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.life.Err() != nil:
		return fault.Before(context.Cause(s.life))
	case left < 0 || left > s.config.MaxLifetime-time.Since(s.opened):
		return fault.Refuse(brig.ErrInvalidRequest, "the operator lets a session live for at most %s", s.config.MaxLifetime)
	}
	s.deadline, s.lastUse = time.Now().Add(left), time.Now()
	s.alarm.Reset(0)
	return nil
}

// open starts the first box. If that fails, the session gives up its place and leaves no trace.
func (s *session) open(ctx context.Context) (err error) {
	defer close(s.settled)
	s.keeper = newKeeper(s.config.BackgroundCPU, &s.e.background)
	s.tenant = s.e.config.Budget.Lodge(s.keeper)
	mounts, path := s.toolchains(ctx)
	s.boxSpec, s.path = s.spec(s.limits, mounts), path
	s.boxSpec.Kept = true
	if s.grants, err = s.e.attachGrants(s.caller, s.owner, s.grantNames, &s.boxSpec); err == nil {
		s.networks, err = s.e.attachNetworks(s.caller, s.networkNames, &s.boxSpec)
	}
	if err == nil {
		err = s.firstBox(ctx)
	}
	if err != nil {
		s.networks.close()
		s.dismissKeeper()
		s.kill(noSession(s.id))
		s.e.sessions.retire(s, false)
		close(s.done)
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opened = time.Now()
	s.lastUse, s.deadline = s.opened, s.opened.Add(s.lifetime)
	s.alarm = time.AfterFunc(min(s.idle, s.lifetime), s.expire)
	s.unhook = context.AfterFunc(s.e.life, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.end("shutdown", "the runner was closed")
	})
	return nil
}

// toolchains gathers all that the provider has, since any of them may be asked for later.
func (s *session) toolchains(ctx context.Context) (mounts, path []string) {
	languages := s.e.config.Languages.All()
	found := make([]*language.Toolchain, len(languages))
	var searches sync.WaitGroup
	for i, l := range languages {
		searches.Go(func() {
			if t, err := toolchainOf(ctx, s.provider, l); err == nil {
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
	return fit(ctx, s.provider, s.evidence, n)
}

// enter registers a call. The session is not idle, and its chain stays open, until leave is called.
func (s *session) enter(ctx context.Context) (_ context.Context, leave func(), err error) {
	s.mu.Lock()
	if s.life.Err() != nil {
		s.mu.Unlock()
		return nil, nil, fault.Before(context.Cause(s.life))
	}
	s.busy++
	s.calls.Add(1)
	s.mu.Unlock()
	s.keeper.callBegins()
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.life, func() { cancel(context.Cause(s.life)) })
	return ctx, func() {
		stop()
		cancel(nil)
		s.keeper.callEnds()
		s.mu.Lock()
		s.busy, s.lastUse = s.busy-1, time.Now()
		s.mu.Unlock()
		s.calls.Done()
	}, nil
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
func (s *session) touch() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastUse = time.Now()
	return s.life.Err() == nil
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
	case lifeLeft <= 0:
		s.end("lifetime", "it reached its lifetime")
	case idleLeft <= 0 && s.busy == 0:
		s.end("idle", "it was idle for "+s.idle.String())
	case s.life.Err() == nil:
		s.alarm.Reset(min(max(idleLeft, 10*time.Millisecond), lifeLeft))
	}
}

// end refuses further calls, and starts the destruction. It needs mu.
func (s *session) end(reason, explanation string) {
	if s.life.Err() != nil {
		return
	}
	s.kill(fault.Hint(fault.New(brig.ErrNotFound, "session %s has ended: %s", s.id, explanation), "open another"))
	s.alarm.Stop()
	s.unhook()
	go func() {
		s.boxTurn <- struct{}{}
		s.dismissKeeper()
		if s.box != nil {
			s.destroyErr, s.box = s.box.Close(), nil
		}
		<-s.boxTurn
		s.networks.close()
		s.calls.Wait()
		s.mu.Lock()
		s.interpreters, s.processes = nil, nil
		s.mu.Unlock()
		s.closing, s.closeErr = s.e.sealClose(s.chain, reason, s.networks)
		s.e.sessions.retire(s, true)
		close(s.done)
	}()
}

// Close returns the same receipt however often it is called, and however the session ended.
func (s *session) Close(ctx context.Context) (*brig.Receipt, error) {
	s.mu.Lock()
	s.end("closed", "it was closed")
	s.mu.Unlock()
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
