// Package client runs untrusted code on a brig daemon. It is a [brig.Runner], as package local's is.
//
//	runner, err := client.New("") // BRIG_URL, BRIG_TOKEN and BRIG_PUBLIC_KEY
//	if err != nil { ... }
//	defer runner.Close()
//	res, err := runner.Run(ctx, brig.Request{Language: "python", Code: "print(6 * 7)"})
//
// A result is returned only if its tier meets the floor, and its receipt bears out what was sent and
// what came back. A request is repeated only where it is certain that nothing ran.
package client

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/keys"
	"github.com/brig-sandbox/brig/internal/remote"
	"github.com/brig-sandbox/brig/receipt"
)

// handle keeps the embedded field out of the API.
type handle = remote.Handle

// A Client calls one daemon. It is safe for concurrent use.
type Client struct {
	handle
	conn *remote.Conn
}

var _ brig.Runner = (*Client)(nil)

// An Option configures New.
type Option struct{ apply func(*remote.Config) error }

// WithToken sets the caller's token, in place of BRIG_TOKEN.
func WithToken(token string) Option {
	return Option{func(c *remote.Config) error { c.Token = token; return nil }}
}

// WithPublicKey pins the keys that may sign, as "brig key" prints them, in place of BRIG_PUBLIC_KEY.
// With neither, the client trusts the keys that the daemon first names.
func WithPublicKey(pem string) Option {
	return Option{func(c *remote.Config) (err error) { c.Pinned, err = receipt.ParseKeys([]byte(pem)); return err }}
}

// WithMinimumIsolation sets a floor under every request.
func WithMinimumIsolation(floor brig.Tier) Option {
	return Option{func(c *remote.Config) error { c.Floor = floor; return nil }}
}

// WithHTTPClient sets the client to send with, such as one that trusts a private certificate authority.
// Its transport must not repeat requests. Redirects are never followed.
func WithHTTPClient(client *http.Client) Option {
	return Option{func(c *remote.Config) error { c.HTTP = client; return nil }}
}

// WithRetries sets how often a request is sent again when the daemon is busy or out of reach.
// The default is 3.
func WithRetries(n int) Option {
	return Option{func(c *remote.Config) error { c.Retries = n; return nil }}
}

// New returns a client of the daemon at address, or with "" of the one at BRIG_URL. It sends nothing yet.
func New(address string, options ...Option) (*Client, error) {
	c := remote.Config{URL: cmp.Or(address, os.Getenv("BRIG_URL")), Token: os.Getenv("BRIG_TOKEN"), Retries: 3}
	for _, o := range options {
		if o.apply == nil {
			continue
		}
		if err := o.apply(&c); err != nil {
			return nil, fault.Refuse(brig.ErrInvalidRequest, "%w", err)
		}
	}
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
	if pinned := os.Getenv("BRIG_PUBLIC_KEY"); c.Pinned == nil && pinned != "" {
		if c.Pinned, err = keys.ReadPublic(pinned); err != nil {
			return nil, fault.Refuse(brig.ErrInvalidRequest, "BRIG_PUBLIC_KEY: %w", err)
		}
	}
	c.HTTP = new(*cmp.Or(c.HTTP, &http.Client{Transport: newTransport()}))
	c.HTTP.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	conn := remote.New(c)
	return &Client{handle: conn.Handle(), conn: conn}, nil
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

// Pinned reports whether the keys were given. If not, receipts show only that the daemon is consistent:
// whoever answered the first call chose the key.
func (c *Client) Pinned() bool { return c.conn.Pinned != nil }

// Info reports what the daemon offers to this caller.
func (c *Client) Info(ctx context.Context) (*brig.Info, error) { return c.conn.Info(ctx) }

// Close cancels the calls under way. Sessions live on in the daemon until they are closed or expire.
func (c *Client) Close() error {
	c.conn.Close()
	return nil
}
