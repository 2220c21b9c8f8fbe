package fleet

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// beat is the fleet's clock. Silence is counted in beats that this process has seen, so that a pause of
// its own does not make it give up on everyone else.
const beat = 500 * time.Millisecond

// The ways in which a call loses its other end.
var (
	errAbsent       = errors.New("nobody is listening") // so the call reached no one
	errGone         = errors.New("it left NATS")
	errSilent       = errors.New("it fell silent")
	errGap          = errors.New("NATS dropped a message")
	errDisconnected = errors.New("the connection to NATS dropped")
)

// A role is what a gateway or a worker adds to a link. Its methods must not block.
type role interface {
	// stray takes a frame that belongs to no stream.
	stray(*nats.Msg, frame)
	// tick comes at each beat, with whether NATS is there.
	tick(connected bool)
}

// A link is a connection to NATS, with the streams on it.
type link struct {
	conn *nats.Conn
	log  *slog.Logger
	// peers begins the subject of each stream's other end.
	peers    string
	patience int // in beats
	// arrivals is shared by every subscription, so that a cancellation cannot overtake its call.
	arrivals chan *nats.Msg
	// own are the subscriptions of start. caughtUp answers a nil arrival.
	own              []*nats.Subscription
	caughtUp, closed chan struct{}
	// lost ends at an error after which the library no longer reconnects.
	lost context.Context

	mu      sync.Mutex
	streams map[string]*stream
}

func dial(address, name, peers string, s Settings, log *slog.Logger) (_ *link, err error) {
	l := &link{
		log: log, peers: peers, patience: int(s.Patience.Duration / beat),
		arrivals: make(chan *nats.Msg, 1<<15), caughtUp: make(chan struct{}), closed: make(chan struct{}), streams: map[string]*stream{},
	}
	var lose context.CancelCauseFunc
	l.lost, lose = context.WithCancelCause(context.Background())
	l.conn, err = connect(address, s, log, nats.Name(name),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			log.Warn("lost NATS", "error", err)
			l.failAll(errDisconnected)
		}),
		nats.ReconnectHandler(func(*nats.Conn) { log.Info("NATS is back") }),
		nats.ClosedHandler(func(c *nats.Conn) {
			lose(fault.Hint(fault.New(brig.ErrInternal, "NATS ended the connection for good: %v", c.LastError()),
				"see the NATS server's log, and start brig again"))
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Error("NATS reports an error", "error", err) }),
	)
	return l, err
}

// start listens on the subjects and greets the other side. It fails if NATS forbids either.
func (l *link) start(r role, greet func(), subjects ...string) (err error) {
	for _, subject := range subjects {
		sub, failed := l.conn.ChanSubscribe(subject, l.arrivals)
		l.own, err = append(l.own, sub), errors.Join(err, failed)
	}
	go l.loop(r)
	greet()
	if err = errors.Join(err, l.conn.Flush(), l.conn.LastError()); err != nil {
		return fault.Hint(fault.New(brig.ErrInternal, "joining the fleet: %w", err), "docs/how-to/fleet.md lists the permissions that each role needs")
	}
	return nil
}

func (l *link) loop(r role) {
	clock := time.NewTicker(beat)
	defer clock.Stop()
	for {
		select {
		case m := <-l.arrivals:
			if m == nil {
				l.caughtUp <- struct{}{}
			} else {
				l.deliver(r, m)
			}
		case <-clock.C:
			r.tick(l.conn.IsConnected())
			for _, s := range l.all() {
				s.tick()
			}
		case <-l.closed:
			return
		}
	}
}

func (l *link) deliver(r role, m *nats.Msg) {
	l.mu.Lock()
	s := l.streams[keyIn(m.Subject)]
	l.mu.Unlock()
	switch f, ok := decodeFrame(m.Data); {
	case s != nil && ok:
		s.arrive(m.Reply, f)
	case s != nil && m.Header.Get("Status") == "503": // NATS's own answer to a frame that nobody took
		s.undelivered()
	case ok:
		r.stray(m, f)
	}
}

// signal sends a frame that belongs to no stream.
func (l *link) signal(subject string, k kind) { _ = l.conn.Publish(subject, frame{kind: k}.encode()) }

// chunk is the most that one frame carries.
func (l *link) chunk() int { return min(128<<10, int(l.conn.MaxPayload())-frameHeader) }

// newStream registers a stream that listens on the subject self. Close it.
func (l *link) newStream(ctx context.Context, self string) *stream {
	s := &stream{link: l, self: self, inbox: make(chan frame, window), room: make(chan struct{}, 1)}
	s.ctx, s.fail = context.WithCancelCause(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.streams[keyIn(self)] = s
	return s
}

func (l *link) all() []*stream {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.streams))
}

func (l *link) failAll(cause error) {
	for _, s := range l.all() {
		s.fail(cause)
	}
}

// hangUp stops listening, and deals with what was on its way. So each call gets an answer, or NATS's word that nobody took it.
func (l *link) hangUp() {
	for _, sub := range l.own {
		_ = sub.Drain()
	}
	_ = l.conn.FlushTimeout(time.Second)
	l.arrivals <- nil
	<-l.caughtUp
}

func (l *link) close() {
	_ = l.conn.FlushTimeout(time.Second)
	l.conn.Close()
	close(l.closed)
}
