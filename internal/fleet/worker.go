package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/caller"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/problem"
)

// WorkerConfig is what a Worker is made of.
type WorkerConfig struct {
	URL      string
	Settings Settings
	Log      *slog.Logger
	// ID comes from NewID, and is the Engine's prefix for sessions.
	ID     string
	Engine *engine.Engine
	// Admit takes a place for the context's caller, or fails at once.
	Admit func(context.Context) (leave func(), err error)
	// Problems keeps the problems that gateways send. Jobs is how many of one caller's tests run at once.
	Problems *problem.Store
	Jobs     int
}

// A Worker answers gateways with an engine.
type Worker struct {
	WorkerConfig
	link   *link
	queues []*nats.Subscription
	slots  sync.Map // caller → chan struct{}

	mu      sync.Mutex
	closing bool
	calls   sync.WaitGroup
}

// NewWorker probes the engine's providers, and offers them to the fleet.
func NewWorker(ctx context.Context, c WorkerConfig) (*Worker, error) {
	info, err := c.Engine.Info(ctx)
	if err != nil {
		return nil, err
	}
	if len(info.Providers) == 0 {
		return nil, fault.Hint(fault.New(brig.ErrDisabled, "the worker has no provider that is ready and meets its floor"),
			`name one with --provider; "brig doctor" shows what each needs`)
	}
	w := &Worker{WorkerConfig: c}
	if w.link, err = dial(c.URL, "brig worker "+c.ID, toGateway, c.Settings, c.Log); err != nil {
		return nil, err
	}
	for _, subject := range queuesOf(info.Providers) {
		queue, failed := w.link.conn.ChanQueueSubscribe(subject, group, w.link.arrivals)
		w.queues, err = append(w.queues, queue), errors.Join(err, failed)
	}
	if err == nil {
		err = w.link.start(w, func() { w.tick(true) }, toWorker+c.ID+".>", toWorker+everyone+".>")
	}
	if err != nil {
		w.link.close()
		return nil, err
	}
	return w, nil
}

// queuesOf has a subject for each floor that a provider meets, with each thing that it may be able to run.
func queuesOf(providers []brig.ProviderInfo) (subjects []string) {
	for _, p := range providers {
		for floor := brig.TierProcess; floor <= p.Tier; floor++ {
			for _, language := range append([]string{aCommand, aSession}, p.Languages...) {
				subjects = append(subjects, queueSubject(floor, language))
			}
		}
	}
	return union(nil, subjects)
}

// Lost ends, with the cause, if the worker can never reach NATS again.
func (w *Worker) Lost() context.Context { return w.link.lost }

// Ready fails while no gateway can reach the worker.
func (w *Worker) Ready() error {
	if !w.link.conn.IsConnected() {
		return fault.Refuse(brig.ErrDisabled, "the worker is not connected to NATS")
	}
	return nil
}

// Drain leaves the queue groups. The worker's sessions stay reachable.
func (w *Worker) Drain() {
	for _, queue := range w.queues {
		_ = queue.Unsubscribe()
	}
}

// Close leaves the fleet. Close the engine first, so that the calls which that ends can say why.
func (w *Worker) Close() {
	w.mu.Lock()
	w.closing = true
	w.mu.Unlock()
	lastWords := time.AfterFunc(2*time.Second, func() { w.link.failAll(context.Canceled) })
	w.calls.Wait()
	lastWords.Stop()
	w.link.signal(toGateway+everyone+"."+w.ID+".0", kindBye)
	w.link.close()
}

func (w *Worker) tick(bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.closing {
		w.link.signal(toGateway+everyone+"."+w.ID+".0", kindHello)
	}
}

func (w *Worker) stray(m *nats.Msg, f frame) {
	if f.kind == kindRoll {
		w.tick(true)
	}
	if f.kind != kindOpen || m.Reply != toGateway+keyIn(m.Reply) {
		return
	}
	s := w.link.newStream(context.Background(), toWorker+w.ID+"."+keyIn(m.Reply))
	s.arrive(m.Reply, f)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closing {
		defer s.close()
		_ = reply(s, nil, &decline{fault.Refuse(brig.ErrDisabled, "the worker is shutting down"), true})
		return
	}
	w.calls.Go(func() { w.serve(s) })
}

// A task is a call as its worker sees it.
type task struct {
	header
	ctx    context.Context
	stream *stream
	body   []byte
}

// serve logs nothing that the caller wrote.
func (w *Worker) serve(s *stream) {
	defer s.close()
	started := time.Now()
	t := &task{stream: s}
	result, err := w.handle(t)
	if undelivered := reply(s, result, err); err == nil {
		err = undelivered
	}
	level, attrs := slog.LevelInfo, []slog.Attr{
		slog.String("op", string(t.Op)), slog.String("caller", t.Caller), slog.Float64("ms", float64(time.Since(started).Microseconds())/1000),
	}
	if _, declined := errors.AsType[*decline](err); declined || !t.Op.takesPlace() {
		level = slog.LevelDebug
	}
	if res, ok := result.(*brig.Result); ok && res != nil {
		attrs = append(attrs, slog.String("result", string(res.Status)), slog.String("record_sha256", res.RecordSHA256))
	}
	if err != nil {
		e := fault.From(err)
		if attrs = append(attrs, slog.String("error", e.Code)); e.Is(brig.ErrInternal) && s.ctx.Err() == nil {
			level, attrs = slog.LevelError, append(attrs, slog.String("detail", e.Detail))
		}
	}
	w.Log.LogAttrs(s.ctx, level, "call", attrs...)
}

func reply(s *stream, result any, failure error) error {
	k := kindResult
	if failure != nil {
		k, result = kindError, fault.From(failure)
	}
	if d, ok := errors.AsType[*decline](failure); ok && d.full {
		k = kindFull
	} else if ok {
		k = kindUnfit
	}
	data, err := marshal(result)
	if err != nil {
		return reply(s, nil, err)
	}
	return s.send(k, data)
}

// handle lists the steps of a call. Whatever ends it before the last has started nothing.
func (w *Worker) handle(t *task) (_ any, err error) {
	defer func() {
		if p := recover(); p != nil {
			w.Log.Error("panic", "stack", string(debug.Stack()))
			err = fault.New(brig.ErrInternal, "the worker met a bug: %v", p)
		}
	}()
	if err := t.readHeader(); err != nil {
		return nil, err
	}
	if allowed := w.Settings.Callers; t.Caller == "" || allowed != nil && !slices.Contains(*allowed, t.Caller) {
		// What a worker offers is no secret, and /readyz asks in nobody's name.
		if t.Op != opInfo || t.Caller != caller.Local {
			return nil, &decline{problem: fault.Refuse(brig.ErrForbidden, "the worker does not serve the caller %q", t.Caller)}
		}
	}
	t.ctx = caller.With(t.stream.ctx, t.Caller)
	if t.Op.takesPlace() {
		leave, err := w.Admit(t.ctx)
		if err != nil {
			return nil, &decline{fault.Before(err), true}
		}
		defer leave()
	}
	if t.BodyFollows {
		if err = t.stream.send(kindWantBody, nil); err == nil {
			_, t.body, err = t.stream.receive()
		}
		if err != nil {
			return nil, fault.Before(err)
		}
	}
	result, err := w.perform(t)
	if t.Op.movable() && isUnfit(err) {
		err = &decline{problem: fault.From(err)}
	}
	return result, err
}

func (t *task) readHeader() error {
	_, first, err := t.stream.receive()
	if err != nil {
		return fault.Before(err)
	}
	line, body, _ := bytes.Cut(first, []byte("\n"))
	t.body = body
	return decodeStrictly(line, &t.header)
}

// decodeStrictly declines what a later release has added, since to ignore it might weaken the request.
func decodeStrictly(data []byte, v any) error {
	in := json.NewDecoder(bytes.NewReader(data))
	in.DisallowUnknownFields()
	if err := in.Decode(v); err != nil {
		e := fault.Refuse(brig.ErrUnsupported, "the worker does not understand the call: %.200s", strings.TrimPrefix(err.Error(), "json: "))
		return &decline{problem: fault.Hint(e, "upgrade it to the gateway's release")}
	}
	return nil
}

// isUnfit reports whether the engine turned a request away for a reason that another worker may not have:
// a tier, a language, a grant, a ceiling, or room for a session.
func isUnfit(err error) bool {
	kinds := []error{brig.ErrInsufficientIsolation, brig.ErrUnsupported, brig.ErrInvalidRequest, brig.ErrForbidden, brig.ErrAtCapacity}
	return brig.NothingRan(err) && slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}
