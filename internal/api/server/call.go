package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/spooljson"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/spool"
	"github.com/brig-sandbox/brig/internal/base/trace"
)

// statusClientGone stands in the log and the metrics for a reply that nobody waited for.
const statusClientGone = 499

// A Call is a request being answered. A client that stalls fails a read of Request.Body or a write to Writer.
type Call struct {
	// Request's context carries the caller.
	Request *http.Request
	Writer  http.ResponseWriter
	Caller  string

	server  *Server
	dialect *Dialect // nil in brig's own API
	carried *Carried // nil unless it came from a gateway
	// isHere, in a call about a session, reports whether this worker has it.
	isHere func() bool
	body   body
	reply  reply
	spool  *spool.Spool // nil on a public route

	errorStatus int // in place of the error's own
	result      *brig.Result
	failure     *brig.Error
}

func (s *Server) newCall(w http.ResponseWriter, r *http.Request) *Call {
	if parent := trace.Parse(r.Header[trace.Header]); parent != "" {
		r = r.WithContext(trace.With(r.Context(), parent))
	}
	control := http.NewResponseController(w)
	c := &Call{
		Request: r, server: s,
		body:  body{source: r.Body, control: control, patience: s.settings.ReadTimeout.Duration},
		reply: reply{ResponseWriter: w, control: control, patience: s.settings.WriteTimeout.Duration},
	}
	c.Writer = &c.reply
	c.carried, _ = r.Context().Value(carriedKey{}).(*Carried)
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

func (c *Call) handle(public bool, handler func(*Call) (any, error)) (err error) {
	s, ctx := c.server, c.Context()
	if !public {
		var leave func()
		if ctx, err = c.identify(); err == nil {
			ctx, leave, err = s.enter(ctx)
		}
		if err != nil {
			return err
		}
		defer leave()
		c.Caller = caller.From(ctx)
		c.spool = s.spools.Open(ctx, c.Caller)
		c.reply.holdsUp = c.spool.HoldsUp
		defer c.spool.Close()
	}
	c.Request = c.Request.WithContext(ctx)
	c.Request.Body = &c.body
	defer func() {
		if p := recover(); p != nil {
			s.log.Error("panic", "stack", string(debug.Stack()))
			err = fault.New(brig.ErrInternal, "the daemon met a bug: %v", p)
		}
	}()
	// The reply is sent here, so that the request counts as open for as long as a slow reader takes.
	out, err := handler(c)
	if err == nil && out != nil {
		err = c.send(http.StatusOK, wire.JSON, out)
	}
	return err
}

func (c *Call) answer(err error) {
	// For what net/http has still to flush.
	defer func() { _ = c.reply.control.SetWriteDeadline(time.Now().Add(c.reply.patience)) }()
	if c.body.endless {
		defer c.linger()
	}
	if err == nil {
		c.reply.status = cmp.Or(c.reply.status, http.StatusOK)
		return
	}
	if c.failure = c.explain(err); c.carried != nil {
		c.carried.Failure, c.carried.Full = c.failure, errors.Is(err, errFull) && c.failure.NothingRan
		c.carried.Elsewhere = c.failure.NothingRan && c.isHere != nil && !c.isHere()
	}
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
	mediaType := wire.Problem
	if c.dialect != nil {
		mediaType = wire.JSON
		c.errorStatus, problem = c.dialect.Problem(e)
	}
	document, err := spooljson.Encode(nil, problem)
	if err == nil && c.deliver(cmp.Or(c.errorStatus, e.HTTPStatus()), mediaType, document) == nil && unread {
		c.body.discard()
	}
}

func (c *Call) send(status int, mediaType string, v any) error {
	document, err := c.conclude(v)
	if err != nil {
		return err
	}
	return c.deliver(status, mediaType, document)
}

// deliver returns once the client has the whole reply, so that logging does not delay it.
func (c *Call) deliver(status int, mediaType string, document *spooljson.Document) error {
	header := c.Writer.Header()
	header.Set("Content-Type", mediaType)
	if size := document.Size(); size >= 0 {
		header.Set("Content-Length", strconv.FormatInt(size, 10))
	}
	c.Writer.WriteHeader(status)
	if err := document.Send(c.Writer); err != nil {
		return err
	}
	return c.reply.FlushError()
}

// conclude encodes the call's last word, and gives its memory back before the client is waited for.
func (c *Call) conclude(v any) (*spooljson.Document, error) {
	defer c.spool.Release()
	return spooljson.Encode(c.spool, v)
}

// ran keeps what the log says of a result, and none of its content.
func (c *Call) ran(res *brig.Result, err error) (*brig.Result, error) {
	if res != nil {
		c.result = &brig.Result{Status: res.Status, Provider: res.Provider, Tier: res.Tier, Usage: res.Usage, RecordSHA256: res.RecordSHA256}
	}
	return res, err
}

// A reply gives each write a deadline. None stands between writes, where HTTP/2 would reset the stream.
type reply struct {
	http.ResponseWriter
	control  *http.ResponseController
	patience time.Duration
	status   int
	err      error
	// holdsUp, if set, reports whether other calls wait for this one's memory. Then all of the writes together
	// get the patience of one.
	holdsUp func() bool
	waited  time.Duration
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
	if r.err == nil && r.waited > r.patience && r.holdsUp != nil && r.holdsUp() {
		r.err = os.ErrDeadlineExceeded
	}
	if r.err == nil {
		began := time.Now()
		_ = r.control.SetWriteDeadline(began.Add(r.patience))
		r.err = write()
		r.waited += time.Since(began)
		_ = r.control.SetWriteDeadline(time.Time{})
	}
	return r.err
}
