package fleet

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/caller"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/httpapi"
	"github.com/brig-sandbox/brig/internal/sealed"
	"github.com/brig-sandbox/brig/internal/tap"
)

// A session is a gateway's handle on a worker's session. Its id names the worker.
type session struct {
	sealed.Type
	gateway *Gateway
	info    httpapi.SessionInfo
	owner   string
}

// OpenSession starts a session on a worker, or finds it by its key.
func (g *Gateway) OpenSession(ctx context.Context, req brig.SessionRequest) (brig.Session, error) {
	if err := req.Validate(); err != nil {
		return nil, err
	}
	s := &session{gateway: g, owner: req.Owner}
	body, err := marshal(req)
	c := &call{header: header{Op: opOpen}, body: body, result: &s.info}
	if err == nil && req.Key == "" {
		err = g.place(ctx, req.MinimumIsolation, aSession, c)
	} else if err == nil {
		err = g.openByKey(ctx, req, c)
	}
	if err != nil {
		return nil, fault.Before(err) // opening runs none of the caller's code
	}
	return s, nil
}

// openByKey goes to the worker that has the key. If none has, every gateway tries the workers in the same
// order, and waits for a full one, so that two opens at once meet in one engine.
func (g *Gateway) openByKey(ctx context.Context, req brig.SessionRequest, c *call) error {
	workers, err := g.everyWorker(ctx)
	if err != nil {
		return err
	}
	rank := func(worker string) []byte {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q%q%q%q", worker, caller.From(ctx), req.Owner, req.Key))
		return sum[:]
	}
	slices.SortFunc(workers, func(a, b string) int { return bytes.Compare(rank(a), rank(b)) })
	found, errs := make([]bool, len(workers)), make([]error, len(workers))
	var asking sync.WaitGroup
	for i, worker := range workers {
		asking.Go(func() {
			errs[i] = g.at(ctx, worker, &call{header: header{Op: opFind}, body: c.body, result: &found[i]})
		})
	}
	asking.Wait()
	var r refusals
	if i := slices.Index(found, true); i >= 0 {
		workers = workers[i : i+1]
	} else if i := slices.IndexFunc(errs, func(err error) bool { return !r.add(err) && err != nil }); i >= 0 {
		return errs[i] // that worker may have it
	}
	for _, worker := range workers {
		if err := g.at(ctx, worker, c); !r.add(err) {
			return err
		}
	}
	_, err = r.verdict(max(req.MinimumIsolation, g.Floor), true)
	return err
}

// Session finds a session through its worker.
func (g *Gateway) Session(ctx context.Context, id, owner string) (brig.Session, error) {
	if len(id) <= idLength || len(id) > 8*idLength || !isID(id[:idLength]) {
		return nil, fault.Refuse(brig.ErrNotFound, "no session %.80q", id)
	}
	s := &session{gateway: g, info: httpapi.SessionInfo{ID: id}, owner: owner}
	if err := s.do(ctx, &call{header: header{Op: opDescribe}, result: &s.info}); err != nil {
		return nil, fault.Before(err)
	}
	return s, nil
}

func (s *session) do(ctx context.Context, c *call) error {
	c.Session, c.Owner = s.info.ID, []byte(s.owner)
	err := s.gateway.at(ctx, s.info.ID[:idLength], c)
	if errors.Is(err, errAbsent) {
		return fault.Hint(fault.Refuse(brig.ErrNotFound, "session %.80q is lost: its worker is not in the fleet", s.info.ID), "open another")
	}
	return err
}

// signed makes a call whose answer is its receipt.
func (s *session) signed(ctx context.Context, c *call) error {
	var reply httpapi.Signed
	c.result = &reply
	err := s.do(ctx, c)
	tap.Put(ctx, reply.Receipt)
	return err
}

func ask[T any](ctx context.Context, s *session, h header) (result T, err error) {
	err = s.do(ctx, &call{header: h, result: &result})
	return result, err
}

func (s *session) ID() string      { return s.info.ID }
func (s *session) Tier() brig.Tier { return s.info.Tier }

func (s *session) Run(ctx context.Context, req brig.Request) (*brig.Result, error) {
	return answer[brig.Result](header{Op: opCell}, req, func(c *call) error { return s.do(ctx, c) })
}

func (s *session) Start(ctx context.Context, req brig.Request) (*brig.Process, error) {
	started, err := answer[httpapi.StartedProcess](header{Op: opStart}, req, func(c *call) error {
		if c.Live {
			return fault.Refuse(brig.ErrUnsupported, "a fleet does not stream a background command: use ReadProcess")
		}
		return s.do(ctx, c)
	})
	if err != nil {
		return nil, err
	}
	tap.Put(ctx, started.Receipt)
	return &started.Process, nil
}

func (s *session) WriteFile(ctx context.Context, path string, content io.Reader) error {
	return s.signed(ctx, &call{header: header{Op: opWrite, Path: []byte(path)}, file: func(w io.Writer) error { return pour(w, content) }})
}

// pour copies in pieces that fill a frame.
func pour(w io.Writer, r io.Reader) error {
	_, err := io.CopyBuffer(w, r, make([]byte, 128<<10))
	return err
}

func (s *session) ReadFile(ctx context.Context, path string) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	r, w := io.Pipe()
	opened := make(chan error, 1)
	go func() {
		defer cancel()
		defer context.AfterFunc(ctx, func() { w.CloseWithError(context.Cause(ctx)) })()
		var first sync.Once
		err := s.do(ctx, &call{header: header{Op: opRead, Path: []byte(path)}, result: new(any), take: func(_ kind, data []byte) error {
			first.Do(func() { opened <- nil })
			_, err := w.Write(data)
			return err
		}})
		first.Do(func() { opened <- err })
		w.CloseWithError(err)
	}()
	if err := <-opened; err != nil {
		return nil, err
	}
	return download{r, cancel}, nil
}

type download struct {
	io.Reader
	cancel func()
}

func (d download) Close() error {
	d.cancel()
	return nil
}

func (s *session) List(ctx context.Context, path string) ([]brig.FileInfo, error) {
	return ask[[]brig.FileInfo](ctx, s, header{Op: opList, Path: []byte(path)})
}

func (s *session) Remove(ctx context.Context, path string) error {
	return s.signed(ctx, &call{header: header{Op: opRemove, Path: []byte(path)}})
}

func (s *session) Processes(ctx context.Context) ([]brig.Process, error) {
	return ask[[]brig.Process](ctx, s, header{Op: opProcesses})
}

func (s *session) ReadProcess(ctx context.Context, id int) (*brig.Process, error) {
	return ask[*brig.Process](ctx, s, header{Op: opReadProcess, Process: id})
}

func (s *session) Signal(ctx context.Context, id, signal int) error {
	return s.signed(ctx, &call{header: header{Op: opSignal, Process: id, Signal: signal}})
}

func (s *session) Receipts(ctx context.Context) ([]brig.Receipt, error) {
	return ask[[]brig.Receipt](ctx, s, header{Op: opReceipts})
}

func (s *session) Close(ctx context.Context) (*brig.Receipt, error) {
	return ask[*brig.Receipt](ctx, s, header{Op: opClose})
}
