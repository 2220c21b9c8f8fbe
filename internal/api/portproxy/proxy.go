// Package portproxy shows the HTTP server on a session's port at a host name of its own, with WebSockets and
// streamed replies. Its caller decides who may enter, and takes its own credentials off a request.
package portproxy

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

const (
	// mostOpen is how many of a session's requests are answered at once. The rest wait.
	mostOpen, mostIdle = 96, 32
	// idleTime is how long a connection waits for another request, which keeps its session from being idle.
	idleTime = 15 * time.Second
)

// A Target is where a request goes.
type Target struct {
	Address
	// Scope names whoever Dial acts for. A connection is kept for later requests of the same Scope and Address,
	// for which Dial is not called.
	Scope string
	Dial  func(context.Context) (net.Conn, error)
	// Admit, if set, is called when the request's turn has come. The request ends with the context that it returns.
	Admit func(context.Context) (_ context.Context, leave func(), err error)
}

// A Proxy is safe for concurrent use.
type Proxy struct {
	reverse httputil.ReverseProxy
	turns   turns
}

// An exchange travels in its request's context.
type exchange struct {
	Target
	err error
}

type exchangeKey struct{}

func exchangeIn(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

// New returns a proxy.
func New() *Proxy {
	return &Proxy{reverse: httputil.ReverseProxy{
		Transport: &http.Transport{
			DialContext:        func(ctx context.Context, _, _ string) (net.Conn, error) { return exchangeIn(ctx).Dial(ctx) },
			DisableCompression: true, MaxIdleConnsPerHost: mostIdle, MaxConnsPerHost: mostOpen, IdleConnTimeout: idleTime, MaxResponseHeaderBytes: 64 << 10,
		},
		Rewrite: rewrite, ModifyResponse: confine, BufferPool: &buffers{}, ErrorLog: log.New(io.Discard, "", 0),
		// A reply of no stated length is passed on at once, and any other within this time.
		FlushInterval: 20 * time.Millisecond,
		ErrorHandler:  func(_ http.ResponseWriter, r *http.Request, err error) { exchangeIn(r.Context()).err = err },
	}}
}

// Serve answers a request from the target. With an error it has written nothing: give that to Refuse.
func (p *Proxy) Serve(w http.ResponseWriter, r *http.Request, t Target) error {
	ctx, scope := r.Context(), t.Scope+"\x00"+t.Session
	done, err := p.turns.take(ctx, scope)
	if err != nil {
		return err
	}
	defer done()
	if t.Admit != nil {
		var leave func()
		if ctx, leave, err = t.Admit(ctx); err != nil {
			return err
		}
		defer leave()
	}
	control := http.NewResponseController(w)
	if r.ContentLength != 0 {
		_ = control.EnableFullDuplex() // only HTTP/1 needs it
	}
	defer cutWhenDone(ctx, control)()
	x := &exchange{Target: t}
	p.reverse.ServeHTTP(w, r.WithContext(context.WithValue(ctx, exchangeKey{}, x)))
	switch _, named := errors.AsType[*brig.Error](x.err); {
	case x.err == nil || named:
		return x.err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return fault.New(brig.ErrPortClosed, "the server on port %d gave no HTTP reply", t.Port)
}

// cutWhenDone frees a request whose client has stalled, and leaves a second for a refusal. Call stop before the
// handler returns, after which HTTP/2 lets nobody touch the reply.
func cutWhenDone(ctx context.Context, control *http.ResponseController) (stop func()) {
	done := make(chan struct{})
	unhook := context.AfterFunc(ctx, func() {
		defer close(done)
		_, _ = control.SetReadDeadline(time.Now()), control.SetWriteDeadline(time.Now().Add(time.Second))
	})
	return func() {
		if !unhook() {
			<-done
		}
	}
}

// rewrite keeps the Host, so that a server's links and its checks of Origin come out right.
func rewrite(r *httputil.ProxyRequest) {
	x := exchangeIn(r.In.Context())
	pool := sha256.Sum256([]byte(x.Scope + "\x00" + x.Label()))
	r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = "http", hex.EncodeToString(pool[:]), r.In.URL.RawQuery
	r.SetXForwarded()
	r.Out.Header.Del("X-Forwarded-For")
	dropLinkCookies(r.Out.Header)
}

// confine removes what would act beyond the reply's own host name.
func confine(reply *http.Response) error {
	h := reply.Header
	h.Del("Alt-Svc")
	h.Del("Clear-Site-Data")
	h.Set("Origin-Agent-Cluster", "?1") // or two pages could join by setting document.domain
	cookies := h["Set-Cookie"]
	h.Del("Set-Cookie")
	for _, cookie := range cookies {
		if parts := strings.Split(cookie, ";"); !isLinkCookie(parts[0]) {
			attributes := slices.DeleteFunc(parts[1:], func(part string) bool { return strings.EqualFold(nameOf(part), "domain") })
			h.Add("Set-Cookie", strings.Join(parts[:1+len(attributes)], ";"))
		}
	}
	return nil
}

func nameOf(pair string) string {
	name, _, _ := strings.Cut(pair, "=")
	return strings.TrimSpace(name)
}

// Refuse answers with an error, in words for a browser and as a problem for a program.
func Refuse(w http.ResponseWriter, r *http.Request, err error) {
	e, h := fault.From(err), w.Header()
	body, _ := e.MarshalJSON() // it holds only text and numbers
	if h.Set("Content-Type", "application/problem+json"); strings.Contains(r.Header.Get("Accept"), "text/html") {
		h.Set("Content-Type", "text/plain; charset=utf-8")
		body = []byte(strings.TrimSpace("brig: " + e.Detail + "\n" + e.Hint))
	}
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
	w.WriteHeader(e.HTTPStatus())
	_, _ = w.Write(append(body, '\n'))
}

type buffers struct{ pool sync.Pool }

const bufferBytes = 32 << 10

func (b *buffers) Get() []byte {
	if kept, ok := b.pool.Get().(*[bufferBytes]byte); ok {
		return kept[:]
	}
	return make([]byte, bufferBytes)
}

func (b *buffers) Put(p []byte) { b.pool.Put((*[bufferBytes]byte)(p)) }
