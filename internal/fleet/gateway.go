package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/examining"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/judging"
	"github.com/brig-sandbox/brig/internal/language"
	"github.com/brig-sandbox/brig/internal/sealed"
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

// A Gateway is the Runner behind a daemon whose sandboxes are on workers. Requests must have come as JSON.
// It verifies no receipt: a client does, with the keys that it trusts.
type Gateway struct {
	sealed.Type
	GatewayConfig
	id     string
	link   *link
	roster roster
	calls  atomic.Uint64
	freed  chan struct{}
	closed sync.Once
}

var (
	_ brig.Runner         = (*Gateway)(nil)
	_ judging.Forwarder   = (*Gateway)(nil)
	_ examining.Forwarder = (*Gateway)(nil)
)

// NewGateway joins the fleet.
func NewGateway(c GatewayConfig) (_ *Gateway, err error) {
	g := &Gateway{GatewayConfig: c, id: NewID(), freed: make(chan struct{})}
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

func (g *Gateway) languageOf(name string) string {
	if l, err := g.Languages.Lookup(name); err == nil {
		return l.Name
	}
	return cmp.Or(strings.ToLower(strings.TrimSpace(name)), aCommand)
}

// Run runs a request on a worker.
func (g *Gateway) Run(ctx context.Context, req brig.Request) (*brig.Result, error) {
	return answer[brig.Result](header{Op: opRun}, req, func(c *call) error {
		return g.place(ctx, req.MinimumIsolation, g.languageOf(req.Language), c)
	})
}

// answer makes a call whose body is a Request.
func answer[Result any](h header, req brig.Request, send func(*call) error) (*Result, error) {
	// Encoding would drop the unknown limits that Validate is to refuse.
	if err := req.Validate(); err != nil {
		return nil, err
	}
	if req.Live.Stdin != nil {
		return nil, fault.Refuse(brig.ErrUnsupported, "a fleet takes no live stdin")
	}
	body, err := marshal(req)
	if err != nil {
		return nil, fault.Before(err)
	}
	var res Result
	c := &call{header: h, body: body, result: &res}
	if live := req.Live; live.Stdout != nil || live.Stderr != nil || live.Display != nil {
		c.Live, c.take = true, func(k kind, data []byte) error { return show(live, k, data) }
	}
	if err := send(c); err != nil {
		return nil, err
	}
	return &res, nil
}

func show(live brig.Live, k kind, data []byte) (err error) {
	switch {
	case k == kindStdout && live.Stdout != nil:
		_, err = live.Stdout.Write(data)
	case k == kindStderr && live.Stderr != nil:
		_, err = live.Stderr.Write(data)
	case k == kindEvent && live.Display != nil:
		var d brig.Display
		if err = json.Unmarshal(data, &d); err == nil {
			live.Display(d)
		}
	}
	return err
}

// ForwardJudgement has one worker do a whole judgement. It sends the problem only if that worker lacks it.
func (g *Gateway) ForwardJudgement(ctx context.Context, j judging.Judgement) (json.RawMessage, error) {
	c := &call{header: header{Op: opJudge, Problem: j.Problem}, body: j.Submission, file: j.WriteArchive}
	if j.Progress != nil {
		c.Live, c.take = true, func(_ kind, test []byte) error { j.Progress(test); return nil }
	}
	return g.forward(ctx, j.Submission, c)
}

// ForwardExam has one worker do a whole exam.
func (g *Gateway) ForwardExam(ctx context.Context, s examining.Sitting) (json.RawMessage, error) {
	body, err := marshal(s)
	if err != nil {
		return nil, fault.Before(err)
	}
	return g.forward(ctx, s.Submission, &call{header: header{Op: opExam}, body: body})
}

func (g *Gateway) forward(ctx context.Context, submission []byte, c *call) (result json.RawMessage, err error) {
	var needs struct {
		Language string    `json:"language"`
		Floor    brig.Tier `json:"min_tier"`
	}
	if err := json.Unmarshal(submission, &needs); err != nil {
		return nil, fault.Before(err)
	}
	c.result = &result
	err = g.place(ctx, needs.Floor, g.languageOf(needs.Language), c)
	return result, err
}
