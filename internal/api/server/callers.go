package server

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/budget"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/store/tokens"
)

const (
	// openBeyondQueue is how many requests a caller may have open beyond those that run or queue.
	openBeyondQueue = 256
	// revocationPoll is how soon a revoked caller's work ends.
	revocationPoll = time.Second
)

// callers counts open requests, and ends the work of a caller that has been revoked.
type callers struct {
	revoked func(caller.Identity) bool
	end     func(context.Context)
	log     *slog.Logger

	mu sync.Mutex
	// known holds each caller that has been seen, since it may have sessions.
	known        map[caller.Identity]*presence
	open, active int // requests, and the callers that they belong to
	poll         *time.Timer
}

type presence struct {
	open int
	life context.Context
	kill context.CancelCauseFunc
}

// authenticate returns a context whose calls are made in the name of the token's caller.
func (s *Server) authenticate(ctx context.Context, token string) (context.Context, error) {
	if token == "" {
		return nil, fault.Hint(fault.Refuse(brig.ErrUnauthenticated, "the request has no token"),
			`make one with "brig token add NAME", and set BRIG_TOKEN or send "Authorization: Bearer TOKEN"`)
	}
	who, err := s.check(token)
	if err != nil {
		// Why a file could not be read is the operator's business, not a stranger's.
		if !errors.Is(err, tokens.ErrUnknown) {
			s.log.Error("reading a token", "error", err)
		}
		return nil, fault.Hint(fault.Refuse(brig.ErrUnauthenticated, "the token is unknown or revoked"),
			`"brig token list", with the daemon's BRIG_HOME, shows the callers`)
	}
	return caller.As(ctx, who), nil
}

// identify returns the call's context with its caller in it.
func (c *Call) identify() (context.Context, error) {
	if c.carried != nil {
		return caller.As(c.Context(), c.carried.Who), nil
	}
	token, err := c.token()
	if err != nil {
		return nil, err
	}
	return c.server.authenticate(c.Context(), token)
}

// enter admits a request of the context's caller. The context that it returns ends if the caller is revoked.
func (s *Server) enter(ctx context.Context) (_ context.Context, leave func(), err error) {
	who := caller.Who(ctx)
	p, err := s.callers.arrive(who, s.settings.runsOf(who.Name)+int(*s.settings.Queue)+openBeyondQueue, int(budget.Machine().Connections()))
	if err != nil {
		return nil, nil, err
	}
	s.idle.spare(ctx)
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(p.life, func() { cancel(context.Cause(p.life)) })
	return ctx, func() { stop(); s.callers.depart(p) }, nil
}

// arrive counts a request. Each holds a descriptor, so once half of those for all callers are taken, only a
// caller that has less than its share gets more.
func (c *callers) arrive(who caller.Identity, most, inAll int) (*presence, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.meet(who)
	switch {
	case p.open >= most, c.open >= inAll/2 && p.open > inAll/(c.active+1):
		return nil, busy("this caller has %d requests open", p.open)
	case c.open >= inAll:
		return nil, busy("the daemon has %d requests open", c.open)
	case p.open == 0:
		c.active++
	}
	p.open++
	c.open++
	return p, nil
}

func (c *callers) watch(who caller.Identity) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.meet(who)
}

// meet needs mu.
func (c *callers) meet(who caller.Identity) *presence {
	p := c.known[who]
	if p == nil {
		p = &presence{}
		p.life, p.kill = context.WithCancelCause(context.Background())
		c.known[who] = p
	}
	if c.poll == nil && c.revoked != nil {
		c.poll = time.AfterFunc(revocationPoll, c.sweep)
	}
	return p
}

func (c *callers) depart(p *presence) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open--
	if p.open--; p.open == 0 {
		c.active--
	}
}

// sweep ends the work of the callers that are gone.
func (c *callers) sweep() {
	c.mu.Lock()
	all := make([]caller.Identity, 0, len(c.known))
	for who := range c.known {
		all = append(all, who)
	}
	c.mu.Unlock()
	for _, who := range all {
		if c.revoked(who) {
			c.mu.Lock()
			c.known[who].kill(fault.New(brig.ErrUnauthenticated, "the token was revoked during the call"))
			delete(c.known, who)
			c.mu.Unlock()
			c.log.Info("caller revoked", "caller", who.Name)
			c.end(caller.As(context.Background(), who))
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.poll = nil; len(c.known) > 0 {
		c.poll = time.AfterFunc(revocationPoll, c.sweep)
	}
}
