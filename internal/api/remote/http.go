package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 30 * time.Second
	// watchedBytes is the size from which a body is followed as it is sent. A smaller one goes out with
	// its headers in one write.
	watchedBytes = 64 << 10
)

// Config describes a Conn.
type Config struct {
	URL, Token string
	HTTP       *http.Client
	// Retries is for a daemon that is out of reach, and CapacityWait for one that is busy. No retries means no waiting.
	Retries      int
	CapacityWait time.Duration
}

// A Conn is the Link to a daemon.
type Conn struct {
	Config
	life  context.Context
	end   context.CancelCauseFunc
	lines lines
}

// Dial returns a link. It sends nothing yet.
func Dial(c Config) (*Conn, error) {
	c.URL, c.Token = strings.TrimRight(strings.TrimSpace(c.URL), "/"), strings.TrimSpace(strings.TrimPrefix(c.Token, "\uFEFF"))
	u, err := url.Parse(c.URL)
	switch {
	case c.URL == "":
		return nil, fault.Refuse(brig.ErrInvalidRequest, "no daemon is named: give its URL, or set BRIG_URL")
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.ContainsAny(c.URL, "?#"):
		return nil, fault.Refuse(brig.ErrInvalidRequest, "the daemon's URL must look like http://127.0.0.1:7477, with no password or query")
	case strings.ContainsFunc(c.Token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, fault.Refuse(brig.ErrUnauthenticated, `the token holds a space or a strange character: use what "brig token add" printed`)
	}
	c.HTTP = new(*cmp.Or(c.HTTP, &http.Client{Transport: newTransport()}))
	c.HTTP.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	conn := &Conn{Config: c, lines: lines{byName: map[string]*line{}}}
	conn.life, conn.end = context.WithCancelCause(context.Background())
	return conn, nil
}

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 64,
		// Shorter than the daemon's: a request that crossed its closing of the connection could not be repeated.
		IdleConnTimeout: 50 * time.Second,
	}
}

// Close cancels the calls under way, and refuses later ones.
func (c *Conn) Close() {
	c.end(fault.New(brig.ErrDisabled, "the runner is closed"))
	c.HTTP.CloseIdleConnections()
}

// Do tries again only where nothing ran: when the daemon says so and is busy or names a time, or when the
// link failed before the request was whole.
func (c *Conn) Do(ctx context.Context, call Call) (*Reply, error) {
	return call.Supplied(ctx, c, func() (*Reply, error) { return c.do(ctx, call) })
}

func (c *Conn) do(ctx context.Context, call Call) (*Reply, error) {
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
		data, call.ContentType = bytes.TrimSpace(buf.Bytes()), wire.JSON
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(c.life, func() { cancel(context.Cause(c.life)) })
	release := func() { stop(); cancel(nil) }
	reply, failure := c.persist(ctx, call, data)
	if failure != nil {
		release()
		return nil, failure
	}
	if id, ok := strings.CutPrefix(call.Path, sessionsPath+"/"); ok && call.Method == "DELETE" && !strings.Contains(id, "/") {
		c.lines.makeRoom(sessionsPath)
	}
	return &Reply{ReadCloser: &replyBody{ctx, reply.Body, release}, Type: reply.Header.Get("Content-Type"), Size: reply.ContentLength}, nil
}

func (c *Conn) persist(ctx context.Context, call Call, data []byte) (*http.Response, *brig.Error) {
	patience := c.CapacityWait
	if c.Retries <= 0 {
		patience = 0
	}
	turn := c.lines.enter(call, patience)
	defer turn.leave()
	for retries := 0; ; {
		if failure := turn.come(ctx); failure != nil {
			return nil, failure
		}
		reply, pause, failure := c.send(ctx, call, data, firstPause<<min(retries, 8))
		switch {
		case failure == nil || !failure.NothingRan || call.Body != nil:
			return reply, failure
		case failure.Is(brig.ErrAtCapacity):
			failure = turn.refused(failure)
		case pause > 0 && retries < c.Retries && wait(ctx, pause):
			retries, failure = retries+1, nil
		case ctx.Err() != nil:
			failure = fault.Before(context.Cause(ctx))
		}
		if failure != nil {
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
	accepted := func(bool) {}
	if call.Stdin != nil {
		var stdin io.Reader
		stdin, accepted = HoldBack(ctx, call.Stdin)
		defer accepted(false)
		body, call.ContentType = io.MultiReader(body, strings.NewReader("\n"), stdin), wire.Duplex
	}
	req, err := http.NewRequestWithContext(traced, call.Method, c.URL+call.Path, body)
	if err != nil {
		return nil, 0, fault.Refuse(brig.ErrInvalidRequest, "%w", err)
	}
	var watched *watchedBody
	if len(data) >= watchedBytes && call.Stdin == nil {
		watched = &watchedBody{rest: data}
		req.Body, req.GetBody = io.NopCloser(watched), nil
	}
	req.Header.Set("Accept", cmp.Or(call.Accept, wire.JSON))
	if c.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.Token)
	}
	if body != nil {
		req.Header.Set("Content-Type", cmp.Or(call.ContentType, wire.Bytes))
	}
	if call.Owner != "" {
		req.Header.Set(wire.OwnerHeader, wire.EncodeOwner(call.Owner))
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
		if call.Accept == wire.Events {
			if refusal := lateRefusal(reply); refusal != nil {
				return nil, refusal.RetryAfter, refusal
			}
		}
		accepted(true)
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
	case unsent && errors.Is(err, syscall.EMFILE):
		e = fault.New(brig.ErrAtCapacity, "this process has no descriptor left for a connection")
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
