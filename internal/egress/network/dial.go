package network

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/brig-sandbox/brig/internal/egress/address"
)

// dialTime bounds the look-up and the connection together.
const dialTime = 20 * time.Second

// A Way is how this machine reaches other hosts. Its zero value goes straight there.
type Way struct {
	// Proxy is a company's HTTP proxy. Pinned addresses are not reached through it.
	Proxy *url.URL
	// Authorities are PEM certificates that sandboxes trust beside the system's, and Roots is both together.
	Authorities string
	Roots       *x509.CertPool

	// Tests replace these.
	lookUp func(ctx context.Context, name string) ([]netip.Addr, error)
	dial   func(ctx context.Context, address string) (net.Conn, error)
}

// A route is the rule by which a target is allowed.
type route struct {
	target
	rule rule
	// pinned is the operator's address for it, if any.
	pinned netip.Addr
	budget *budget
}

// An upstream is a connection that leads to a target.
type upstream struct {
	net.Conn
	// proxied is set where that is the company's proxy, which wants whole URLs, with these credentials.
	proxied       bool
	authorization string
}

// connect resolves once, and dials an address that it has checked.
func (w *Way) connect(ctx context.Context, r route) (upstream, *refusal) {
	ctx, cancel := context.WithTimeout(ctx, dialTime)
	defer cancel()
	addresses, refused := []netip.Addr{r.pinned}, (*refusal)(nil)
	if !r.pinned.IsValid() {
		addresses, refused = w.resolve(ctx, r.host)
	}
	// Behind a proxy a public name often does not resolve. One that the operator listed is left to the proxy.
	byProxy := w.Proxy != nil && !r.pinned.IsValid()
	byName := byProxy && r.rule.host != ""
	if refused != nil && (!byName || refused.reason != unresolved) {
		return upstream{}, refused
	}
	var up upstream
	var err error
	switch {
	case byName:
		up, err = w.throughProxy(ctx, r.target, r.port == 80)
	case byProxy:
		up, err = w.throughProxy(ctx, target{host(addresses[0].String()), r.port}, false)
	default:
		up.Conn, err = w.dialAny(ctx, addresses, r.port)
	}
	if err != nil {
		return up, refuse(unreachable, "%s is allowed, and did not answer: %s", r.target, cause(err))
	}
	return up, nil
}

// resolve returns the public addresses of a host.
func (w *Way) resolve(ctx context.Context, h host) ([]netip.Addr, *refusal) {
	found, err := []netip.Addr{h.address()}, error(nil)
	switch {
	case found[0].IsValid():
	case w.lookUp != nil:
		found, err = w.lookUp(ctx, string(h))
	default:
		found, err = net.DefaultResolver.LookupNetIP(ctx, "ip", string(h))
	}
	if err != nil || len(found) == 0 {
		return nil, refuse(unresolved, "%s is allowed, and has no address", h)
	}
	own, err := address.Own()
	if found = slices.DeleteFunc(found, func(a netip.Addr) bool { return err != nil || !address.Public(a, own) }); len(found) == 0 {
		return nil, refuse("address", "%s leads to a private address, which the operator has not listed under addresses", h)
	}
	return found, nil
}

// dialAny gives each address a share of the time.
func (w *Way) dialAny(ctx context.Context, addresses []netip.Addr, port int) (conn net.Conn, err error) {
	addresses = addresses[:min(len(addresses), 8)]
	for _, addr := range addresses {
		attempt, cancel := context.WithTimeout(ctx, dialTime/time.Duration(len(addresses)))
		conn, err = w.dialOne(attempt, netip.AddrPortFrom(addr.Unmap(), uint16(port)).String())
		if cancel(); err == nil {
			break
		}
	}
	return conn, err
}

func (w *Way) dialOne(ctx context.Context, address string) (net.Conn, error) {
	if w.dial != nil {
		return w.dial(ctx, address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// throughProxy opens a tunnel, unless the requests are to be plain: most proxies tunnel only to port 443.
func (w *Way) throughProxy(ctx context.Context, t target, plain bool) (up upstream, err error) {
	at, err := parseTarget(w.Proxy.Host, map[string]int{"http": 80, "https": 443}[w.Proxy.Scheme])
	if err == nil {
		up.Conn, err = w.dialOne(ctx, at.String())
	}
	if err != nil {
		return up, err
	}
	if w.Proxy.Scheme == "https" {
		up.Conn = tls.Client(up.Conn, &tls.Config{ServerName: string(at.host), RootCAs: w.Roots})
	}
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: t.String()}, Host: t.String(), Header: http.Header{}}
	if user := w.Proxy.User; user != nil {
		password, _ := user.Password()
		up.authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
		request.Header.Set("Proxy-Authorization", up.authorization)
	}
	if up.proxied = plain; plain {
		return up, nil
	}
	conn := up.Conn
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	in := bufio.NewReader(conn)
	var reply *http.Response
	if err = request.Write(conn); err == nil {
		reply, err = http.ReadResponse(in, request) //nolint:bodyclose // the body is the tunnel
	}
	if err == nil && reply.StatusCode != http.StatusOK {
		err = proxyStatus(reply.StatusCode)
	}
	if err != nil {
		conn.Close()
		return up, err
	}
	return upstream{Conn: resumed{conn, in}}, nil
}

type proxyStatus int

func (s proxyStatus) Error() string { return fmt.Sprintf("the upstream proxy answered %d", int(s)) }

// A resumed connection has had its first bytes read ahead.
type resumed struct {
	net.Conn
	in io.Reader
}

func (c resumed) Read(p []byte) (int, error) { return c.in.Read(p) }
func (c resumed) CloseWrite() error          { return closeWrite(c.Conn) }

// closeWrite ends one direction, where the connection can.
func closeWrite(c net.Conn) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

// cause says why a connection failed, and names no address.
func cause(err error) string {
	if status, ok := errors.AsType[proxyStatus](err); ok {
		return status.Error()
	}
	if failed, ok := errors.AsType[net.Error](err); ok && failed.Timeout() {
		return "the connection timed out"
	}
	return "the connection failed"
}
