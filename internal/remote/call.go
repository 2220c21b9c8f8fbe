package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/httpapi"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 30 * time.Second
	// watchedBytes is the size from which a body is followed as it is sent. A smaller one goes out with
	// its headers in one write.
	watchedBytes = 64 << 10
)

// A Call is one authenticated request.
type Call struct {
	Method string
	// Path is escaped, and may end with a query.
	Path  string
	Owner string
	// In is sent as JSON. Body is streamed in its place, and such a call is never repeated.
	In          any
	Body        io.Reader
	ContentType string
	Accept      string
}

// JSON makes a call, and decodes its reply into out.
func (c *Conn) JSON(ctx context.Context, call Call, out any) error {
	reply, err := c.Do(ctx, call)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	buf := bytes.NewBuffer(make([]byte, 0, min(max(reply.ContentLength, 0), 1<<20)+bytes.MinRead))
	if _, err := buf.ReadFrom(reply.Body); err != nil {
		return err
	}
	return decode(buf.Bytes(), out)
}

func decode(data []byte, out any) error {
	if err := json.Unmarshal(data, out); err != nil {
		return fault.New(brig.ErrInternal, "the reply is not what a brig daemon sends: %w", err)
	}
	return nil
}

// Do makes a call, and returns a reply of status 200 or a *brig.Error. It tries again only where nothing
// ran: when the daemon says so and names a time, or when the link failed before the request was whole.
func (c *Conn) Do(ctx context.Context, call Call) (*http.Response, error) {
	if c.life.Err() != nil {
		return nil, fault.Before(context.Cause(c.life))
	}
	var data []byte
	if call.In != nil {
		var buf bytes.Buffer
		out := json.NewEncoder(&buf)
		out.SetEscapeHTML(false)
		if err := out.Encode(call.In); err != nil {
			return nil, fault.Refuse(brig.ErrInvalidRequest, "%w", err)
		}
		// Without the newline, a body that lacks its last byte is not JSON.
		data, call.ContentType = bytes.TrimSpace(buf.Bytes()), httpapi.JSON
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(c.life, func() { cancel(context.Cause(c.life)) })
	release := func() { stop(); cancel(nil) }
	for attempt := 0; ; attempt++ {
		reply, pause, failure := c.send(ctx, call, data, firstPause<<min(attempt, 8))
		if failure == nil {
			reply.Body = &replyBody{ctx, reply.Body, release}
			return reply, nil
		}
		if !failure.NothingRan || pause == 0 || call.Body != nil || attempt >= c.Retries || !wait(ctx, pause) {
			if ctx.Err() != nil && failure.NothingRan {
				failure = fault.Before(context.Cause(ctx))
			}
			release()
			return nil, failure
		}
	}
}

// wait declines a pause that the context would not outlast, so that the caller sees the real error.
func wait(ctx context.Context, pause time.Duration) bool {
	pause += rand.N(pause/4 + 1)
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < pause || pause > longestPause {
		return false
	}
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		return false
	}
}

// send makes one attempt. With a failure, it returns how long to pause before another, or zero for none.
func (c *Conn) send(ctx context.Context, call Call, data []byte, backoff time.Duration) (*http.Response, time.Duration, *brig.Error) {
	var sought, connected atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { sought.Store(true) }, GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	body := call.Body
	if data != nil {
		body = bytes.NewReader(data)
	}
	req, err := http.NewRequestWithContext(traced, call.Method, c.URL+call.Path, body)
	if err != nil {
		return nil, 0, fault.Refuse(brig.ErrInvalidRequest, "%w", err)
	}
	var watched *watchedBody
	if len(data) >= watchedBytes {
		watched = &watchedBody{rest: data}
		req.Body, req.GetBody = io.NopCloser(watched), nil
	}
	req.Header.Set("Accept", cmp.Or(call.Accept, httpapi.JSON))
	if c.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.Token)
	}
	if body != nil {
		req.Header.Set("Content-Type", cmp.Or(call.ContentType, httpapi.Bytes))
	}
	if call.Owner != "" {
		req.Header.Set(httpapi.OwnerHeader, httpapi.EncodeOwner(call.Owner))
	}
	if ctx.Err() != nil {
		return nil, 0, fault.Before(context.Cause(ctx))
	}
	reply, err := c.HTTP.Do(req)
	if err != nil {
		// A transport that reports nothing of its connections proves nothing.
		unsent := sought.Load() && !connected.Load() || watched != nil && watched.withhold()
		return nil, backoff, c.dropped(ctx, err, unsent)
	}
	if reply.StatusCode == http.StatusOK {
		return reply, 0, nil
	}
	defer reply.Body.Close()
	var problem brig.Error
	if err := json.NewDecoder(io.LimitReader(reply.Body, 1<<20)).Decode(&problem); err != nil || problem.Code == "" {
		return nil, 0, fault.Hint(fault.New(brig.ErrInternal, "%s answered with status %d, and not as a brig daemon does", c.URL, reply.StatusCode),
			"check the URL, its scheme, and any proxy on the way")
	}
	return nil, problem.RetryAfter, &problem
}

func (c *Conn) dropped(ctx context.Context, err error, unsent bool) *brig.Error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	var e *brig.Error
	switch {
	case ctx.Err() != nil:
		e = fault.From(context.Cause(ctx))
	case unsent:
		e = fault.Hint(fault.New(brig.ErrInternal, "the request did not reach the daemon at %s: %w", c.URL, err), `check the URL, and that "brig serve" is running`)
	default:
		e = fault.New(brig.ErrInternal, "the link to %s dropped after the request was sent, so it may have run: %w", c.URL, err)
	}
	e.NothingRan = unsent
	return e
}

// A watchedBody can show that the daemon never had the whole request.
type watchedBody struct {
	mu       sync.Mutex
	rest     []byte
	withheld bool
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.withheld:
		return 0, io.ErrClosedPipe
	case len(b.rest) == 0:
		return 0, io.EOF
	}
	n := copy(p, b.rest)
	b.rest = b.rest[n:]
	return n, nil
}

// withhold keeps back what has not been sent, and reports whether there was any.
func (b *watchedBody) withhold() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.withheld = true
	return len(b.rest) > 0
}

type replyBody struct {
	ctx     context.Context
	source  io.ReadCloser
	release func()
}

func (b *replyBody) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	switch {
	case err == nil || err == io.EOF:
		return n, err
	case b.ctx.Err() != nil:
		return n, fault.After(context.Cause(b.ctx))
	}
	return n, errCut(err)
}

func errCut(cause error) error {
	return fault.New(brig.ErrInternal, "the daemon's reply was cut short, so the request may have run: %w", cause)
}

func (b *replyBody) Close() error {
	defer b.release()
	return b.source.Close()
}
