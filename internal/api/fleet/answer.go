package fleet

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/strictjson"
	"github.com/brig-sandbox/brig/internal/base/trace"
	"github.com/brig-sandbox/brig/internal/base/version"
)

// serve has the worker's server answer one call.
func (w *Worker) serve(s *stream) {
	defer s.close()
	r, carried, refusal := w.accept(s)
	if refusal != nil {
		k := kindUnfit
		if refusal.full {
			k = kindFull
		}
		_ = s.send(k, lined(refusal.problem, nil))
		return
	}
	if !isBookkeeping(r.URL.Path) && !carried.Admin {
		if !w.takeOn() {
			declineAsLeaving(s)
			return
		}
		defer w.work.Done()
	}
	out := &answer{stream: s, header: http.Header{}}
	defer func() {
		// That is how a handler cuts its reply short. The server has dealt with every other panic.
		cut := recover() != nil
		_ = out.finish(carried, cut)
	}()
	w.Server.ServeCarried(out, r, carried)
}

// isBookkeeping reports whether a worker answers this also while it saves its sessions.
func isBookkeeping(path string) bool {
	return path == server.LocatePath || path == revokedPath || path == wire.ActivityPath
}

// oversees reports whether a call only lists or ends things.
func oversees(method, path string) bool {
	if parent := path[:max(0, strings.LastIndexByte(path, '/'))]; method == "DELETE" {
		return parent == wire.SessionsPath || parent == wire.RunsPath
	}
	return method == "GET" && (path == wire.SessionsPath || path == wire.ActivityPath)
}

func declineAsLeaving(s *stream) {
	_ = s.send(kindFull, lined(fault.Refuse(brig.ErrDisabled, "the worker is shutting down"), nil))
}

// accept reads a call's first message, unless there is a reason to decline it.
func (w *Worker) accept(s *stream) (*http.Request, *server.Carried, *decline) {
	_, first, err := s.receive()
	line, body, _ := bytes.Cut(first, []byte("\n"))
	var h header
	// To ignore what another release has added might weaken the request.
	if err != nil || strictjson.Unmarshal(line, &h) != nil || h.Protocol != protocol {
		return nil, nil, &decline{problem: fault.Hint(fault.Refuse(brig.ErrUnsupported,
			"the gateway and the worker, which is brig %s, speak different protocols", version.String()), "upgrade gateways and workers together")}
	}
	// What a worker offers is no secret, and /readyz asks in nobody's name.
	// An admin oversees also the workers that would run nothing for it.
	h.Admin = h.Admin && oversees(h.Method, h.Path)
	if allowed := w.Settings.Callers; (h.Caller == "" || allowed != nil && !h.Admin && !slices.Contains(*allowed, h.Caller)) && (h.Path != "/v1/info" || h.Caller != caller.Local) {
		return nil, nil, &decline{problem: fault.Refuse(brig.ErrForbidden, "the worker does not serve the caller %q", h.Caller)}
	}
	carried := &server.Carried{Who: caller.Identity{Name: h.Caller, ID: h.CallerID}, Admin: h.Admin, Floor: h.Floor}
	if h.Large {
		if err := w.Server.Vacancy(s.ctx, carried.Who); err != nil {
			return nil, nil, &decline{fault.Before(err), true}
		}
	}
	r, err := http.NewRequestWithContext(s.ctx, h.Method, h.Path, bytes.NewReader(body))
	if err != nil {
		return nil, nil, &decline{problem: fault.Refuse(brig.ErrInvalidRequest, "%w", err)}
	}
	if h.Follows {
		r.Body, r.ContentLength = io.NopCloser(&upload{stream: s, rest: body}), -1
	}
	r.RemoteAddr, r.ProtoMajor, r.Header = "nats", 2, http.Header{"Accept": {h.Accept}, "Content-Type": {h.Type}}
	if h.Traceparent != "" {
		r.Header.Set(trace.Header, h.Traceparent)
	}
	if h.Owner != "" {
		r.Header.Set(wire.OwnerHeader, h.Owner)
	}
	return r, carried, nil
}

// An upload is a body that follows its call. None of it is sent before it is needed.
type upload struct {
	stream *stream
	asked  bool
	rest   []byte
	err    error
}

func (u *upload) Read(p []byte) (int, error) {
	for len(u.rest) == 0 {
		if !u.asked {
			u.asked, u.err = true, u.stream.sendFrame(kindWant, nil)
		}
		if u.err != nil {
			return 0, u.err
		}
		var f frame
		if f, u.err = u.stream.receiveFrame(); f.kind == kindEnd {
			u.err = io.EOF
		}
		u.rest = f.data
	}
	n := copy(p, u.rest)
	u.rest = u.rest[n:]
	return n, nil
}

// An answer is an http.ResponseWriter. A reply that is small and of a stated size takes one message.
type answer struct {
	stream *stream
	header http.Header
	status int
	begun  bool
	unsent []byte
}

func (a *answer) Header() http.Header    { return a.header }
func (a *answer) WriteHeader(status int) { a.status = status }

func (a *answer) Write(p []byte) (int, error) {
	if a.status != http.StatusOK {
		return len(p), nil // finish sends the problem
	}
	if a.unsent = append(a.unsent, p...); len(a.unsent) < a.stream.link.chunk()/2 {
		return len(p), nil
	}
	return len(p), a.flush()
}

func (a *answer) FlushError() error {
	if a.status != http.StatusOK || a.head().Size >= 0 {
		return nil // the end is near
	}
	return a.flush()
}

func (a *answer) flush() (err error) {
	if !a.begun {
		a.begun = true
		err = a.stream.send(kindHead, lined(a.head(), nil))
	}
	if err == nil {
		_, err = a.stream.Write(a.unsent)
	}
	a.unsent = a.unsent[:0]
	return err
}

func (a *answer) head() head {
	size, err := strconv.ParseInt(a.header.Get("Content-Length"), 10, 64)
	if err != nil {
		size = -1
	}
	return head{Type: a.header.Get("Content-Type"), Size: size}
}

func (a *answer) finish(c *server.Carried, cut bool) error {
	switch {
	case c.Full && !a.begun:
		return a.stream.send(kindFull, lined(c.Failure, nil))
	case c.Elsewhere && !a.begun:
		return a.stream.send(kindUnfit, lined(c.Failure, nil))
	case c.Failure != nil || cut:
		return a.stream.send(kindError, lined(cmp.Or(c.Failure, fault.New(brig.ErrInternal, "the worker cut its reply short")), nil))
	}
	last := a.head()
	if r := c.Ran; r != nil {
		last.Ran = &ran{r.Status, r.Provider, r.Tier, r.Usage.CPU, r.RecordSHA256}
	}
	return a.stream.send(kindResult, lined(last, a.unsent))
}
