package fleet

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/engine"
)

// WorkerConfig is what a Worker is made of.
type WorkerConfig struct {
	URL      string
	Settings Settings
	Log      *slog.Logger
	// ID comes from NewID, and is the Engine's prefix for sessions.
	ID     string
	Engine *engine.Engine
	// Server answers the calls. It has no queue, so that another worker may take what it has no place for.
	Server *server.Server
}

// A Worker answers gateways.
type Worker struct {
	WorkerConfig
	link   *link
	queues []*nats.Subscription

	mu                sync.Mutex
	settling, closing bool
	// work counts the calls that Settle waits for.
	calls, work sync.WaitGroup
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
		_ = queue.Drain() // Unsubscribe would drop a call that is on its way
	}
}

// Settle declines further calls, and waits for those under way, so that saving the sessions cuts none short.
func (w *Worker) Settle(ctx context.Context) {
	w.mu.Lock()
	w.settling = true
	w.mu.Unlock()
	idle := make(chan struct{})
	go func() {
		w.work.Wait()
		close(idle)
	}()
	select {
	case <-idle:
	case <-ctx.Done():
	}
}

func (w *Worker) takeOn() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.settling {
		w.work.Add(1)
	}
	return !w.settling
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
	w.Drain()
	w.link.hangUp()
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
		declineAsLeaving(s)
		return
	}
	w.calls.Go(func() { w.serve(s) })
}
