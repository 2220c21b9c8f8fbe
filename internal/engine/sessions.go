package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/budget"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/receipt"
)

// SessionConfig bounds sessions. A zero field takes its default.
type SessionConfig struct {
	// Idle and Lifetime apply where a request names none, and may not pass MaxLifetime.
	Idle, Lifetime, MaxLifetime time.Duration
	// PerCaller and Total bound the sessions that are live at once.
	PerCaller, Total int
	// InterruptGrace is how long an interrupted cell has before its interpreter is killed.
	InterruptGrace time.Duration
	// KeepReceipts is how long a chain stays readable after its session's end.
	KeepReceipts time.Duration
	// BackgroundCPU is what a session may use while no call is in progress, before it is paused until the next.
	BackgroundCPU time.Duration
	// Persist is how long a session with persist lasts after its last use, where MaxLifetime is not set.
	Persist time.Duration
	// SaveAll makes Close save every session, and not only those with persist.
	SaveAll bool
	// Saved, if set, is told of each session that Close has saved or has failed to.
	Saved func(id, caller string, err error)
	// IDPrefix begins each id, so that a gateway can tell which worker has the session.
	IDPrefix string

	bounded bool
}

func (c SessionConfig) withDefaults() SessionConfig {
	c.bounded, c.Persist = c.MaxLifetime > 0, cmp.Or(c.Persist, 7*24*time.Hour)
	c.MaxLifetime = cmp.Or(c.MaxLifetime, max(24*time.Hour, c.Lifetime))
	c.Lifetime = min(cmp.Or(c.Lifetime, time.Hour), c.MaxLifetime)
	c.Idle = cmp.Or(c.Idle, 15*time.Minute)
	c.PerCaller = cmp.Or(c.PerCaller, 64)
	c.Total = cmp.Or(c.Total, max(256, c.PerCaller))
	c.InterruptGrace = cmp.Or(c.InterruptGrace, 2*time.Second)
	c.BackgroundCPU = cmp.Or(c.BackgroundCPU, time.Minute)
	c.KeepReceipts = cmp.Or(c.KeepReceipts, 15*time.Minute)
	if c.Saved == nil {
		c.Saved = func(string, string, error) {}
	}
	return c
}

// longest is the longest lifetime that a session may ask for.
func (c SessionConfig) longest(persist bool) time.Duration {
	if persist && !c.bounded {
		return max(c.Persist, c.MaxLifetime)
	}
	return c.MaxLifetime
}

// The oldest chains are dropped early past this many, or past maxEndedBytes.
const maxEndedSessions = 4096

func maxEndedBytes() int { return int(min(256<<20, budget.Machine().InFlight())) }

// sessions holds the sessions.
type sessions struct {
	mu sync.Mutex
	// live holds each session from before its box starts until its chain is closed.
	live map[string]*session
	// ended is in the order of their ends.
	ended      []*session
	endedBytes int
	sweeper    *time.Timer
	// closeErrs come from the sessions that retired after the engine's life had ended.
	closeErrs []error
	// saving bounds how many are saved at once when the engine closes.
	saving chan struct{}
	// savingAll ends at StopSaving.
	savingAll       context.Context
	stopSaving      context.CancelFunc
	paused, resumed atomic.Int64
	// runPython is set by the first Python cell.
	runPython atomic.Bool
}

// OpenSession starts a session, or finds it by its key.
func (e *Engine) OpenSession(ctx context.Context, req brig.SessionRequest) (brig.Session, error) {
	s, err := e.openSession(ctx, req, e.openNew)
	if err != nil {
		return nil, fault.Before(err)
	}
	return e.refer(ctx, s.id, s.owner, s.Tier(), s), nil
}

// ReopenSession is OpenSession for a key that another engine may have taken: it starts no new session.
func (e *Engine) ReopenSession(ctx context.Context, req brig.SessionRequest) (brig.Session, error) {
	s, err := e.openSession(ctx, req, func(context.Context, brig.SessionRequest) (_, _ *session, _ error) {
		return nil, nil, fault.Refuse(brig.ErrNotFound, "no session has this key")
	})
	if err != nil {
		return nil, fault.Before(err)
	}
	return e.refer(ctx, s.id, s.owner, s.Tier(), s), nil
}

func (e *Engine) openSession(ctx context.Context, req brig.SessionRequest, openNew func(context.Context, brig.SessionRequest) (s, twin *session, err error)) (*session, error) {
	ctx, leave, err := e.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	if err := req.Validate(); err != nil {
		return nil, err
	}
	for {
		twin, err := e.findByKey(ctx, req.Owner, req.Key)
		if err == nil && twin == nil {
			var s *session
			if s, twin, err = openNew(ctx, req); twin == nil {
				return s, err
			}
		}
		if err != nil {
			return nil, err
		}
		select {
		case <-twin.settled:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if twin.touch(ctx) {
			return twin, twin.suits(ctx, req)
		}
	}
}

// openNew returns the twin instead, if one has taken the key meanwhile.
func (e *Engine) openNew(ctx context.Context, req brig.SessionRequest) (s, twin *session, err error) {
	if err := checkQuotas(e.config.Usage.Of(caller.Who(ctx)), req.Grants, req.Networks); err != nil {
		return nil, nil, err
	}
	g, err := e.findGround(ctx, brig.Request{Owner: req.Owner, Image: req.Image, Writable: req.Writable, Snapshot: req.Snapshot, Workspace: req.Workspace})
	if err != nil {
		return nil, nil, err
	}
	if s, err = e.admitSession(ctx, e.config.Sessions.IDPrefix+strings.ToLower(rand.Text()), req, g); err == nil {
		twin, err = e.sessions.add(s)
	}
	if err != nil || twin != nil {
		g.release()
		return nil, twin, err
	}
	return s, nil, s.open(ctx, func() (err error) {
		if g.origin != nil {
			g.origin.Kept = s.restored
			_, err = e.link(s.chain, s.record(receipt.Fork, g.origin))
		}
		return err
	})
}

func (e *Engine) admitSession(ctx context.Context, id string, req brig.SessionRequest, g *ground) (_ *session, err error) {
	config := e.config.Sessions.withDefaults()
	if most := config.longest(req.Persist); req.Lifetime > most {
		return nil, fault.New(brig.ErrInvalidRequest, "lifetime_ms is %d and the operator's ceiling is %d", req.Lifetime.Milliseconds(), most.Milliseconds())
	}
	s := &session{
		e: e, config: config, id: id, caller: caller.From(ctx), callerID: caller.ID(ctx), owner: req.Owner, key: req.Key, ground: g,
		grantNames: slices.Clone(req.Grants), networkNames: slices.Clone(req.Networks), strict: req.Strict, labels: maps.Clone(req.Labels), pauses: req.Pauses,
		idle: cmp.Or(req.Idle, config.Idle), lifetime: cmp.Or(req.Lifetime, config.Lifetime), persist: req.Persist, sliding: req.Persist && req.Lifetime == 0,
		settled: make(chan struct{}), done: make(chan struct{}), turn: make(chan struct{}, 1), boxTurn: make(chan struct{}, 1),
	}
	s.tab.account = e.config.Usage.Of(s.who())
	s.life, s.kill = context.WithCancelCause(context.Background())
	s.awake, s.lull = context.WithCancelCause(s.life)
	if _, err = e.resolve(req.Limits, brig.Limits{}); err != nil {
		return nil, err
	}
	if err := cmp.Or(e.checkGrants(s.caller, s.owner, req.Grants), e.config.Networks.Check(s.caller, req.Networks)); err != nil {
		return nil, err
	}
	n := needs{floor: req.MinimumIsolation, strict: req.Strict, sessions: true, grants: len(req.Grants) > 0, networks: len(req.Networks) > 0, ground: g}
	if s.choice, err = e.choose(ctx, n); err != nil {
		return nil, err
	}
	s.limits = fill(req.Limits, e.limitsOn(g, s.writable))
	s.chain, err = e.newChain(s.id, s.caller, s.owner)
	return s, err
}

// suits refuses to hand out, for its key, a session with a weaker wall or other grants, networks or files than were asked for.
func (s *session) suits(ctx context.Context, req brig.SessionRequest) error {
	asSet := func(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
	if !slices.Equal(asSet(req.Grants), asSet(s.grantNames)) {
		return fault.New(brig.ErrInvalidRequest, "the live session with this key has the grants %q: close it, or use another key", s.grantNames)
	}
	if !slices.Equal(asSet(req.Networks), asSet(s.networkNames)) {
		return fault.New(brig.ErrInvalidRequest, "the live session with this key has the networks %q: close it, or use another key", s.networkNames)
	}
	workspace := ""
	if req.Workspace != "" {
		workspace, _ = findWorkspace(ctx, req.Workspace)
	}
	if info, _ := s.Info(ctx); req.Snapshot == "" && req.Image != info.Image && s.ground.origin == nil || req.Writable && !s.writable || workspace != s.ground.workspace {
		return fault.New(brig.ErrInvalidRequest, "the live session with this key has another image, workspace or writable: close it, or use another key")
	}
	_, err := s.meets(ctx, needs{floor: req.MinimumIsolation, strict: req.Strict})
	return err
}

// add takes a place for s, unless it returns the session that has s's key.
func (all *sessions) add(s *session) (twin *session, err error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	callers := 0
	for _, other := range all.live {
		if other.caller != s.caller || other.callerID != s.callerID || other.life.Err() != nil {
			continue
		}
		if callers++; s.key != "" && other.key == s.key && other.owner == s.owner {
			return other, nil
		}
	}
	var full *brig.Error
	switch {
	case callers >= s.config.PerCaller:
		full = fault.New(brig.ErrAtCapacity, "this caller has %d sessions, which is the operator's ceiling: close one", callers)
	case len(all.live) >= s.config.Total:
		full = fault.New(brig.ErrAtCapacity, "all %d sessions that the operator allows are in use", s.config.Total)
	default:
		if all.live == nil {
			all.live = map[string]*session{}
		}
		all.live[s.id] = s
		return nil, nil
	}
	full.RetryAfter = 5 * time.Second
	return nil, full
}

// retire gives up s's place. Its chain stays readable if it has one.
func (all *sessions) retire(s *session, keep bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.live[s.id] == s {
		delete(all.live, s.id)
	}
	if s.e.life.Err() != nil {
		all.closeErrs = append(all.closeErrs, s.destroyErr, s.saveErr)
	}
	if keep {
		s.forgotten = time.Now().Add(s.config.KeepReceipts)
		all.ended, all.endedBytes = append(all.ended, s), all.endedBytes+s.chain.size()
		all.sweep()
	}
}

// sweep drops the chains that are due, and comes back for the next. It needs mu.
func (all *sessions) sweep() {
	if all.sweeper != nil {
		all.sweeper.Stop()
	}
	for len(all.ended) > 0 {
		oldest := all.ended[0]
		if left := time.Until(oldest.forgotten); left > 0 && len(all.ended) <= maxEndedSessions && all.endedBytes <= maxEndedBytes() {
			all.sweeper = time.AfterFunc(left, func() {
				all.mu.Lock()
				defer all.mu.Unlock()
				all.sweep()
			})
			return
		}
		all.ended[0], all.ended, all.endedBytes = nil, all.ended[1:], all.endedBytes-oldest.chain.size()
	}
}

// Session finds a session of this caller and owner, also for as long as its receipts outlast it.
func (e *Engine) Session(ctx context.Context, id, owner string) (brig.Session, error) {
	s, pause, err := e.locate(ctx, id, owner)
	switch {
	case err != nil:
		return nil, err
	case s != nil:
		return e.refer(ctx, id, owner, s.Tier(), s), nil
	}
	return e.refer(ctx, id, owner, pause.info.Tier, nil), nil
}

// find returns nil where this engine has no such session.
func (all *sessions) find(ctx context.Context, owner, id string) *session {
	if s := all.findAny(id); s != nil && s.belongsTo(ctx) && s.owner == owner {
		return s
	}
	return nil
}

func (all *sessions) findAny(id string) *session {
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.live[id]
	if s == nil {
		if i := slices.IndexFunc(all.ended, func(s *session) bool { return s.id == id }); i >= 0 {
			s = all.ended[i]
		}
	}
	return s
}

// noSession does not tell a stranger's session from none.
func noSession(id string) error {
	return fault.Hint(fault.Refuse(brig.ErrNotFound, "no session %.80q", id), "it may have expired; a session with an owner is found only with that owner")
}

func (all *sessions) list() []*session {
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.Collect(maps.Values(all.live))
}

// HasSessionKey reports whether opening with this key would find a session that is live here.
func (e *Engine) HasSessionKey(ctx context.Context, owner, key string) bool {
	return e.sessions.withKey(ctx, owner, key) != nil
}

// HasSession reports whether the session is live here, or has lately ended here.
func (e *Engine) HasSession(ctx context.Context, id, owner string) bool {
	s := e.sessions.find(ctx, owner, id)
	return s != nil && !s.isPaused()
}

func (all *sessions) withKey(ctx context.Context, owner, key string) *session {
	for _, s := range all.list() {
		if s.key == key && s.owner == owner && s.belongsTo(ctx) && s.life.Err() == nil {
			return s
		}
	}
	return nil
}

func (s *session) belongsTo(ctx context.Context) bool {
	return caller.Who(ctx) == s.who()
}

// EndCaller ends the sessions and removes the snapshots of the context's caller, whose token has been revoked.
func (e *Engine) EndCaller(ctx context.Context) {
	for _, s := range e.sessions.list() {
		if s.belongsTo(ctx) {
			<-s.settled
			if s.lockAwake(context.Background()) == nil {
				s.end(ctx, byRevocation)
				s.mu.Unlock()
			}
		}
	}
	_ = e.config.Snapshots.RemoveCaller(ctx, caller.Who(ctx)) // nobody can open them now, and they expire
	e.forgetCaller(caller.Who(ctx))
}

// BackgroundCPU is the CPU time that sessions have used between their runs.
func (e *Engine) BackgroundCPU() time.Duration { return time.Duration(e.background.Load()) }

// LiveSessions counts the sessions that hold a sandbox.
func (e *Engine) LiveSessions() int { return len(e.sessions.list()) }

// Pauses counts the sessions that have been paused here, and those resumed.
func (e *Engine) Pauses() (paused, resumed int64) {
	return e.sessions.paused.Load(), e.sessions.resumed.Load()
}

// StopSaving makes Close, also one that is under way, save only the sessions with persist.
func (e *Engine) StopSaving() { e.sessions.stopSaving() }

// closeSessions waits for the sessions, which end with the engine's life.
func (e *Engine) closeSessions() error {
	for _, s := range e.sessions.list() {
		<-s.done
	}
	e.sessions.mu.Lock()
	defer e.sessions.mu.Unlock()
	e.sessions.ended, e.sessions.endedBytes = nil, 0
	e.sessions.sweep()
	return errors.Join(e.sessions.closeErrs...)
}
