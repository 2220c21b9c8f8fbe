package fleet

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/remote"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
)

// GatewayConfig is what a Gateway is made of.
type GatewayConfig struct {
	URL      string
	Settings Settings
	Log      *slog.Logger
	Floor    brig.Tier
	// Languages turn an alias into the name that workers listen for.
	Languages *language.Set
	// Wait is how long a call waits for a worker to have room.
	Wait time.Duration
}

// A Gateway is the Runner behind a daemon whose sandboxes are on workers, and the link that carries its calls.
type Gateway struct {
	*runner
	GatewayConfig
	id     string
	link   *link
	roster roster
	moves  moves
	calls  atomic.Uint64
	freed  chan struct{}
	closed sync.Once
}

// runner lies deeper in a Gateway than its GatewayConfig, whose Floor is the one meant.
type runner struct{ remote.Runner }

var _ brig.Runner = (*Gateway)(nil)

// NewGateway joins the fleet.
func NewGateway(c GatewayConfig) (_ *Gateway, err error) {
	g := &Gateway{GatewayConfig: c, id: NewID(), freed: make(chan struct{})}
	g.runner = &runner{remote.Runner{Link: g, InFleet: true}}
	if g.link, err = dial(c.URL, "brig gateway "+g.id, toWorker, c.Settings, c.Log); err != nil {
		return nil, err
	}
	g.roster = roster{patience: g.link.patience, silence: map[string]int{}}
	roll := func() { g.link.signal(toWorker+everyone+"."+g.id+".0", kindRoll) }
	if err := g.link.start(&g.roster, roll, toGateway+g.id+".*", toGateway+everyone+".>"); err != nil {
		g.link.close()
		return nil, err
	}
	return g, nil
}

// Lost ends, with the cause, if the gateway can never reach NATS again.
func (g *Gateway) Lost() context.Context { return g.link.lost }

// Close cancels the calls under way. Sessions live on in their workers.
func (g *Gateway) Close() error {
	g.closed.Do(func() {
		for _, s := range g.link.all() {
			s.fail(fault.New(brig.ErrDisabled, "the runner is closed"))
			s.abandon()
		}
		g.link.close()
	})
	return nil
}

// Do finds the worker for a call, and returns once that has begun to answer.
func (g *Gateway) Do(ctx context.Context, request remote.Call) (*remote.Reply, error) {
	reply, err := g.do(ctx, request, func(c *call) error {
		switch {
		case c.Session != "":
			return g.inSession(ctx, c)
		case c.Needs.Key != "":
			return g.openByKey(ctx, c)
		}
		return g.place(ctx, c)
	})
	if lacksImage(err) {
		err = g.withFleetsImages(ctx, err)
	}
	return reply, err
}

const revokedPath = "/v1/fleet/revoked"

// EndCaller has every worker end the sessions, and remove the snapshots, of the context's caller.
func (g *Gateway) EndCaller(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, g.Wait+g.Settings.Patience.Duration)
	defer cancel()
	workers, err := g.everyWorker(ctx)
	for err != nil && ctx.Err() == nil {
		time.Sleep(beat)
		workers, err = g.everyWorker(ctx)
	}
	_, errs := ask[struct{}](ctx, g, workers, remote.Call{Method: "POST", Path: revokedPath}, g.at)
	if err = errors.Join(append(errs, err)...); err != nil {
		g.Log.Warn("a revoked caller's sessions may last until they are idle", "caller", caller.From(ctx), "error", err)
	}
}
