package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"runtime/debug"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/caller"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/httpapi"
)

const (
	// spareRequests is how many requests a caller may have open beyond those that run or queue.
	spareRequests = 256
	// statusClientGone stands in the log and the metrics for a reply that nobody waited for.
	statusClientGone = 499
)

// A Call is a request being answered. A client that stalls fails a read of Request.Body or a write to Writer.
type Call struct {
	// Request's context carries the caller.
	Request *http.Request
	Writer  http.ResponseWriter
	Caller  string

	server  *Server
	dialect *Dialect // nil in brig's own API
	body    body
	reply   reply
	account *account
	held    int64 // bytes that count against the account

	errorStatus int // in place of the error's own
	result      *brig.Result
	failure     *brig.Error
}

// An account is what one caller's requests hold of the daemon.
type account struct{ requests, bytes atomic.Int64 }

func (s *Server) newCall(w http.ResponseWriter, r *http.Request) *Call {
	control := http.NewResponseController(w)
	c := &Call{
		Request: r, server: s,
		body:  body{source: r.Body, control: control, patience: s.settings.ReadTimeout.Duration},
		reply: reply{ResponseWriter: w, control: control, patience: s.settings.WriteTimeout.Duration},
	}
	c.Writer = &c.reply
	if r.ContentLength == 0 {
		c.body.err = io.EOF
	} else {
		// net/http reads what a handler leaves, and would wait for it without end.
		_ = control.SetReadDeadline(time.Now().Add(c.body.patience))
	}
	return c
}

// Context carries the caller, and ends when the client goes away.
func (c *Call) Context() context.Context { return c.Request.Context() }

func (c *Call) handle(public bool, handler func(*Call) (any, error)) (_ any, err error) {
	s, ctx := c.server, c.Context()
	if !public {
		token, err := c.token()
		if err != nil {
			return nil, err
		}
		if ctx, err = s.Authenticate(ctx, token); err != nil {
			return nil, err
		}
		c.Caller = caller.From(ctx)
		found, ok := s.accounts.Load(c.Caller)
		if !ok {
			found, _ = s.accounts.LoadOrStore(c.Caller, &account{})
		}
		c.account = found.(*account)
		defer func() { c.account.requests.Add(-1); c.account.bytes.Add(-c.held) }()
		if most := int64(s.settings.runsOf(c.Caller) + int(*s.settings.Queue) + spareRequests); c.account.requests.Add(1) > most {
			return nil, busy("this caller has %d requests open", most)
		}
		s.idle.spare(ctx)
	}
	c.Request = c.Request.WithContext(ctx)
	c.Request.Body = &c.body
	defer func() {
		if p := recover(); p != nil {
			s.log.Error("panic", "stack", string(debug.Stack()))
			err = fault.New(brig.ErrInternal, "the daemon met a bug: %v", p)
		}
	}()
	return handler(c)
}

func (c *Call) answer(out any, err error) {
	// For what net/http has still to flush.
	defer func() { _ = c.reply.control.SetWriteDeadline(time.Now().Add(c.reply.patience)) }()
	if err == nil && out != nil {
		err = c.send(http.StatusOK, httpapi.JSON, out)
	}
	if err == nil {
		c.reply.status = cmp.Or(c.reply.status, http.StatusOK)
		return
	}
	c.failure = c.explain(err)
	gone := c.reply.err != nil || c.abandoned() && c.failure.Is(brig.ErrInternal)
	if begun := c.reply.status != 0; begun || gone {
		if gone {
			c.reply.status = statusClientGone
		}
		panic(http.ErrAbortHandler) // a reply that is cut must not look whole
	}
	c.refuse(c.failure)
}

// abandoned reports whether the client has left.
func (c *Call) abandoned() bool { return errors.Is(context.Cause(c.Context()), context.Canceled) }

// explain names the shutdown, or the failed body, that a Runner saw only as a cancellation.
func (c *Call) explain(err error) *brig.Error {
	e := fault.From(err)
	if e.Is(brig.ErrInternal) {
		if cause, ok := errors.AsType[*brig.Error](errors.Join(context.Cause(c.Context()), c.body.state())); ok {
			e.Code, e.Detail = cause.Code, cause.Detail
		}
	}
	if e.Is(brig.ErrAtCapacity) {
		e.RetryAfter = cmp.Or(e.RetryAfter, retryAfter)
	}
	return e
}

func (c *Call) refuse(e *brig.Error) {
	header := c.Writer.Header()
	if e.RetryAfter > 0 {
		header.Set("Retry-After", strconv.Itoa(int((e.RetryAfter+time.Second-1)/time.Second)))
	}
	if e.Is(brig.ErrUnauthenticated) {
		header.Set("WWW-Authenticate", `Bearer realm="brig"`)
	}
	unread := !errors.Is(c.body.state(), io.EOF) && c.Request.ProtoMajor == 1
	if unread {
		header.Set("Connection", "close")
	}
	var problem any = e
	if c.errorStatus != 0 {
		problem = map[string]any{"status": c.errorStatus, "code": e.Code, "detail": e.Detail, "ran": false}
	}
	mediaType := httpapi.Problem
	if c.dialect != nil {
		mediaType = httpapi.JSON
		c.errorStatus, problem = c.dialect.Problem(e)
	}
	if c.send(cmp.Or(c.errorStatus, e.HTTPStatus()), mediaType, problem) == nil && unread {
		c.body.discard()
	}
}

// send returns once the client has the whole reply, so that logging does not delay it.
func (c *Call) send(status int, mediaType string, v any) error {
	var buf bytes.Buffer
	if err := encode(&buf, v); err != nil {
		return err
	}
	header := c.Writer.Header()
	header.Set("Content-Type", mediaType)
	header.Set("Content-Length", strconv.Itoa(buf.Len()))
	c.Writer.WriteHeader(status)
	if _, err := c.Writer.Write(buf.Bytes()); err != nil {
		return err
	}
	return c.reply.FlushError()
}

// encode writes one line.
func encode(w io.Writer, v any) error {
	out := json.NewEncoder(w)
	out.SetEscapeHTML(false)
	return out.Encode(v)
}

// A reply gives each write a deadline. None stands between writes, where HTTP/2 would reset the stream.
type reply struct {
	http.ResponseWriter
	control  *http.ResponseController
	patience time.Duration
	status   int
	err      error
}

func (r *reply) WriteHeader(status int) {
	if r.status == 0 {
		r.status = status
		r.Header().Set("X-Content-Type-Options", "nosniff")
		r.ResponseWriter.WriteHeader(status)
	}
}

func (r *reply) Write(p []byte) (written int, err error) {
	for err == nil && written < len(p) {
		err = r.timed(func() error {
			n, err := r.ResponseWriter.Write(p[written:min(len(p), written+256<<10)])
			written += n
			return err
		})
	}
	return written, err
}

func (r *reply) FlushError() error { return r.timed(r.control.Flush) }

func (r *reply) Flush() { _ = r.FlushError() }

func (r *reply) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r *reply) timed(write func() error) error {
	r.WriteHeader(http.StatusOK)
	if r.err == nil {
		_ = r.control.SetWriteDeadline(time.Now().Add(r.patience))
		r.err = write()
		_ = r.control.SetWriteDeadline(time.Time{})
	}
	return r.err
}
