package engine

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/change"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/sealed"
)

// A reference is the brig.Session that callers hold. A session lasts only until it is paused, and the
// reference then leads to the one that resumes it.
type reference struct {
	sealed.Type
	change.Short
	e         *Engine
	who       caller.Identity
	id, owner string
	tier      brig.Tier
	last      atomic.Pointer[session]
}

func (e *Engine) refer(ctx context.Context, id, owner string, tier brig.Tier, s *session) *reference {
	r := &reference{e: e, who: caller.Who(ctx), id: id, owner: owner, tier: tier}
	r.Short = r.Apply
	r.last.Store(s)
	return r
}

// either calls live, or if the session is paused and stays so, paused. A nil paused resumes it.
func either[T any](ctx context.Context, r *reference, live func(context.Context, *session) (T, error), paused func(context.Context, *pause) (T, error)) (value T, err error) {
	if caller.Who(ctx) != r.who {
		ctx = caller.As(ctx, r.who)
	}
	for {
		s := r.last.Load()
		if s == nil || s.isPaused() {
			var p *pause
			if s, p, err = r.e.locate(ctx, r.id, r.owner); p != nil && paused != nil {
				value, err = paused(ctx, p)
			} else if p != nil {
				s, err = r.e.resume(ctx, p)
			}
		}
		if s != nil && err == nil {
			r.last.Store(s)
			value, err = live(ctx, s)
		}
		if !errors.Is(err, errPaused) || !brig.NothingRan(err) {
			return value, err
		}
		err = nil
	}
}

func (r *reference) do(ctx context.Context, live func(context.Context, *session) error) error {
	_, err := either(ctx, r, func(ctx context.Context, s *session) (struct{}, error) { return struct{}{}, live(ctx, s) }, nil)
	return err
}

// with makes a call that has one argument.
func with[In, Out any](ctx context.Context, r *reference, method func(*session, context.Context, In) (Out, error), in In) (Out, error) {
	return either(ctx, r, func(ctx context.Context, s *session) (Out, error) { return method(s, ctx, in) }, nil)
}

func (r *reference) ID() string      { return r.id }
func (r *reference) Tier() brig.Tier { return r.tier }

func (r *reference) Info(ctx context.Context) (*brig.SessionInfo, error) {
	return either(ctx, r, func(ctx context.Context, s *session) (*brig.SessionInfo, error) { return s.Info(ctx) },
		func(_ context.Context, p *pause) (*brig.SessionInfo, error) { return &p.info, nil })
}

func (r *reference) Receipts(ctx context.Context) ([]brig.Receipt, error) {
	return either(ctx, r, func(ctx context.Context, s *session) ([]brig.Receipt, error) { return s.Receipts(ctx) }, r.e.receiptsOfPaused)
}

func (r *reference) Close(ctx context.Context) (*brig.Receipt, error) { return r.close(ctx, byClosing) }

func (r *reference) close(ctx context.Context, w why) (*brig.Receipt, error) {
	return either(ctx, r, func(ctx context.Context, s *session) (*brig.Receipt, error) { return s.close(ctx, w) },
		func(ctx context.Context, p *pause) (*brig.Receipt, error) { return r.e.closePaused(ctx, p, w) })
}

func (r *reference) Pause(ctx context.Context) error {
	_, err := either(ctx, r, func(ctx context.Context, s *session) (any, error) { return nil, s.pause(ctx, byCaller) },
		func(context.Context, *pause) (any, error) { return nil, nil })
	return err
}

func (r *reference) SetLifetime(ctx context.Context, left time.Duration) error {
	return r.do(ctx, func(ctx context.Context, s *session) error { return s.SetLifetime(ctx, left) })
}

func (r *reference) Processes(ctx context.Context) ([]brig.Process, error) {
	return either(ctx, r, func(ctx context.Context, s *session) ([]brig.Process, error) { return s.Processes(ctx) }, nil)
}

func (r *reference) Changes(ctx context.Context) ([]brig.FileChange, error) {
	return change.List(ctx, r)
}

func (r *reference) Run(ctx context.Context, req brig.Request) (*brig.Result, error) {
	return with(ctx, r, (*session).Run, req)
}

func (r *reference) Reset(ctx context.Context, next brig.Interpreter) (*brig.Receipt, error) {
	return with(ctx, r, (*session).Reset, next)
}

func (r *reference) ReadFile(ctx context.Context, path string) (io.ReadCloser, error) {
	return with(ctx, r, (*session).ReadFile, path)
}

func (r *reference) List(ctx context.Context, path string) ([]brig.FileInfo, error) {
	return with(ctx, r, (*session).List, path)
}

func (r *reference) Stat(ctx context.Context, path string) (*brig.FileInfo, error) {
	return with(ctx, r, (*session).Stat, path)
}

func (r *reference) Apply(ctx context.Context, c brig.Change) (*brig.Receipt, error) {
	return with(ctx, r, (*session).Apply, c)
}

func (r *reference) Start(ctx context.Context, req brig.Request) (*brig.Process, error) {
	return with(ctx, r, (*session).Start, req)
}

func (r *reference) ReadProcess(ctx context.Context, id int) (*brig.Process, error) {
	return with(ctx, r, (*session).ReadProcess, id)
}

func (r *reference) Snapshot(ctx context.Context, req brig.SnapshotRequest) (*brig.Snapshot, error) {
	return with(ctx, r, (*session).Snapshot, req)
}

func (r *reference) Watch(ctx context.Context, path string, recursive bool) (brig.Watcher, error) {
	return either(ctx, r, func(ctx context.Context, s *session) (brig.Watcher, error) { return s.Watch(ctx, path, recursive) }, nil)
}

func (r *reference) Dial(ctx context.Context, port int) (net.Conn, error) {
	return with(ctx, r, (*session).Dial, port)
}

func (r *reference) Link(context.Context, int, time.Duration) (*brig.PortLink, error) {
	return nil, fault.Hint(fault.Refuse(brig.ErrUnsupported, "only a daemon has links to ports"), `use Dial, or start "brig serve" with --ports-listen`)
}
