package network

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/brig-sandbox/brig/internal/base/lazy"
)

// A carrier is one connection to an allowed target. What comes back passes as it is. What goes out must not
// ask the server for another of its sites.
type carrier struct {
	target
	up    upstream
	out   *metered
	life  context.Context
	ended func(cut *refusal)
	// switched is sent whether the server's first words accept another protocol.
	switched chan bool
}

// open lists the connection, or its refusal.
func (b *Box) open(t target) (*carrier, *refusal) {
	r, refused := b.decide(t)
	c := &carrier{target: t, life: b.life, switched: make(chan bool, 1)}
	if refused == nil {
		c.up, refused = b.way.connect(b.life, r)
	}
	if refused != nil {
		b.ledger.refused(t, refused)
		return nil, refused
	}
	var e *entry
	e, c.ended = b.ledger.opened(t)
	c.out = &metered{Conn: c.up.Conn, budget: r.budget, read: &e.received, written: &e.sent}
	return c, nil
}

var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// carry runs send beside the way back, until the server has finished or something is refused.
func (c *carrier) carry(conn net.Conn, send func() error) {
	defer context.AfterFunc(c.life, func() { c.up.Close() })()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		err := send()
		if refused, ok := errors.AsType[*refusal](err); ok {
			c.out.cut.CompareAndSwap(nil, refused)
			c.up.Close()
		} else if !errors.Is(err, errOneRequest) {
			_ = closeWrite(c.up.Conn) // also after a failure: the server may have answered before it hung up
		}
	}()
	c.receive(conn)
	c.up.Close()
	c.ended(c.out.cut.Load()) // before the code can see the end, and finish its run
	conn.Close()
	<-sent
}

// receive holds a large buffer only while the server keeps it full.
func (c *carrier) receive(conn net.Conn) {
	defer close(c.switched)
	small := make([]byte, 16<<10)
	for first := true; ; first = false {
		n, err := c.out.Read(small)
		if first {
			c.switched <- bytes.HasPrefix(small[:n], []byte("HTTP/1.1 101 "))
		}
		if _, writeErr := conn.Write(small[:n]); err != nil || writeErr != nil || n == len(small) && !c.receiveBulk(conn) {
			return
		}
	}
}

func (c *carrier) receiveBulk(conn net.Conn) (more bool) {
	large := buffers.Get().(*[256 << 10]byte)
	defer buffers.Put(large)
	for {
		n, err := c.out.Read(large[:])
		if _, writeErr := conn.Write(large[:n]); err != nil || writeErr != nil || n < 16<<10 {
			return err == nil && writeErr == nil
		}
	}
}

const tlsHandshake = 22

var (
	// requestLine is lenient, as servers are. lineSoFar matches while more could make it match.
	requestLine = lazy.Regexp(`(?i)^[\r\n]*[-a-z_]+[ \t]+[^\r\n]+[ \t]http/[01]`)
	lineSoFar   = lazy.Regexp(`(?i)^[\r\n]*([-a-z_]+([ \t]+((/|\*|http)[^\r\n]*|h|ht|htt)?)?)?$`)
)

// sendAny looks at the first bytes. On the web's ports they must be TLS or HTTP.
func (c *carrier) sendAny(in requests) error {
	first, err := in.Peek(1)
	if err != nil {
		return err
	}
	strict := slices.Contains(webPorts, c.port)
	if first[0] == tlsHandshake && !c.up.proxied {
		return c.sendTLS(in, strict)
	}
	if !strict && !speaksHTTP(in) {
		return c.sendRest(in)
	}
	req, err := in.next()
	if err != nil {
		return refuse("protocol", "%s takes only TLS and well-formed HTTP", c.target)
	}
	return c.sendHTTP(in, req)
}

// speaksHTTP waits for more only while what has come could begin a request, and is more than a word.
func speaksHTTP(in requests) bool {
	for {
		seen, _ := in.Peek(in.Buffered())
		if requestLine().Match(seen) || len(seen) == in.Size() && lineSoFar().Match(seen) {
			return true
		}
		if !lineSoFar().Match(seen) || !couldBeMethod(seen) {
			return false
		}
		if _, err := in.Peek(len(seen) + 1); err != nil {
			return false
		}
	}
}

// couldBeMethod keeps a protocol whose first message is a bare word, such as "ping", from being held up.
func couldBeMethod(seen []byte) bool {
	word, _, _ := strings.Cut(strings.TrimLeft(string(seen), "\r\n"), " ")
	methods := []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT"}
	return slices.ContainsFunc(methods, func(m string) bool { return strings.HasPrefix(m, word) })
}

func (c *carrier) sendRest(in io.Reader) error {
	_, err := io.Copy(struct{ io.Writer }{c.out}, struct{ io.Reader }{in})
	return err
}

// sendTLS reads the server name in the greeting, and decrypts nothing.
func (c *carrier) sendTLS(in requests, strict bool) error {
	var greeting bytes.Buffer
	var hello *tls.ClientHelloInfo
	overheard := eavesdropper{in: io.TeeReader(io.LimitReader(in, mostHeaderBytes), &greeting)}
	_ = tls.Server(overheard, &tls.Config{GetConfigForClient: func(h *tls.ClientHelloInfo) (*tls.Config, error) {
		hello = h
		return nil, io.EOF
	}}).Handshake() // it cannot succeed
	switch {
	case hello == nil && (strict || greeting.Len() > 1 && greeting.Bytes()[1] == 3):
		return refuse("protocol", "the TLS greeting to %s is malformed", c.target)
	case hello != nil && hello.ServerName != "":
		if err := c.wantName(hello.ServerName); err != nil {
			return err
		}
	}
	return c.sendRest(io.MultiReader(&greeting, in))
}

// An eavesdropper is a connection that answers nothing.
type eavesdropper struct {
	net.Conn
	in io.Reader
}

func (e eavesdropper) Read(p []byte) (int, error) { return e.in.Read(p) }
func (eavesdropper) Write(p []byte) (int, error)  { return len(p), nil }

func (c *carrier) wantName(spoken string) error {
	if t, err := parseTarget(spoken, 0); err != nil || t.host != c.host {
		return refuse("name", "a connection to %s asked for the site %.80q", c.target, spoken)
	}
	return nil
}

// errOneRequest ends the sending, and leaves the connection for the server to close.
var errOneRequest = errors.New("the connection takes no further request")

// sendHTTP writes each request anew, so that the server cannot divide them in another way. Only the first may
// turn the connection into a WebSocket, since only its answer can be told from a body.
func (c *carrier) sendHTTP(in requests, req *http.Request) (err error) {
	for first := true; ; first = false {
		if req.Method == http.MethodConnect || req.ProtoMajor != 1 {
			return refuse("protocol", "%s takes no CONNECT, and no HTTP/2 without TLS", c.target)
		}
		if req.Host == "" {
			req.Host = c.String()
		}
		if err := c.wantName(req.Host); err != nil {
			return err
		}
		upgrade := strings.EqualFold(req.Header.Get("Upgrade"), "websocket")
		if upgrade && !first {
			return io.EOF // a client then tries again, on a new connection
		}
		if err := c.write(req, upgrade); err != nil {
			return err
		}
		if upgrade && <-c.switched {
			return c.sendRest(in)
		}
		if req.Close {
			return errOneRequest
		}
		if req, err = in.next(); err != nil {
			return err
		}
	}
}

func (c *carrier) write(req *http.Request, upgrade bool) error {
	for _, name := range []string{"Proxy-Connection", "Proxy-Authorization", "Http2-Settings"} {
		req.Header.Del(name)
	}
	if req.Header.Set("Upgrade", "websocket"); !upgrade {
		req.Header.Del("Upgrade")
		req.Header.Del("Connection")
	}
	if _, set := req.Header["User-Agent"]; !set {
		req.Header.Set("User-Agent", "") // or Go adds its own
	}
	if req.URL.Opaque != "" {
		return refuse("protocol", "%s takes only well-formed HTTP", c.target)
	}
	if !c.up.proxied {
		return req.Write(c.out)
	}
	if req.URL.Scheme, req.URL.User, req.Host = "http", nil, strings.TrimSuffix(c.String(), ":80"); c.up.authorization != "" {
		if strings.EqualFold(req.Method, http.MethodTrace) || req.Header.Get("Max-Forwards") != "" { // the proxy would echo its credentials
			return refuse("protocol", "%s takes no TRACE and no Max-Forwards", c.target)
		}
		req.Header.Set("Proxy-Authorization", c.up.authorization)
	}
	return req.WriteProxy(c.out)
}
