// Package remote is the link to a daemon, which package client and the judge's and exam's calls share.
package remote

import (
	"context"
	"net/http"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/sealed"
	"github.com/brig-sandbox/brig/receipt"
)

// Config describes a link.
type Config struct {
	URL, Token string
	HTTP       *http.Client
	Retries    int
	// Floor lies under every request. A Conn only carries it.
	Floor brig.Tier
	// Pinned are the trusted keys. Without them the daemon is asked, once.
	Pinned *receipt.Keys
}

// A Conn is safe for concurrent use.
type Conn struct {
	Config
	life context.Context
	end  context.CancelCauseFunc

	mu   sync.Mutex
	keys *receipt.Keys
}

// New returns a link. It sends nothing yet.
func New(c Config) *Conn {
	conn := &Conn{Config: c, keys: c.Pinned}
	conn.life, conn.end = context.WithCancelCause(context.Background())
	return conn
}

// Close cancels the calls under way, and refuses later ones.
func (c *Conn) Close() {
	c.end(fault.New(brig.ErrDisabled, "the runner is closed"))
	c.HTTP.CloseIdleConnections()
}

// A Handle is embedded in a Runner so that Of can find its link, without adding to its API.
type Handle struct {
	sealed.Type
	conn *Conn
}

// Handle returns the handle of this link.
func (c *Conn) Handle() Handle { return Handle{conn: c} }

func (h Handle) link() *Conn { return h.conn }

// Of returns the link of a Runner from package client, and nil for any other.
func Of(runner brig.Runner) *Conn {
	if h, ok := runner.(interface{ link() *Conn }); ok {
		return h.link()
	}
	return nil
}

// Info asks the daemon what it offers.
func (c *Conn) Info(ctx context.Context) (*brig.Info, error) {
	var info brig.Info
	if err := c.JSON(ctx, Call{Method: "GET", Path: "/v1/info"}, &info); err != nil {
		return nil, fault.Before(err)
	}
	return &info, nil
}

// Keys returns the keys that verify the daemon's receipts. Ask before running anything.
func (c *Conn) Keys(ctx context.Context) (*receipt.Keys, error) {
	c.mu.Lock()
	keys := c.keys
	c.mu.Unlock()
	if keys != nil {
		return keys, nil
	}
	info, err := c.Info(ctx)
	if err != nil {
		return nil, err
	}
	if keys, err = receipt.ParseKeys([]byte(info.PublicKey)); err != nil {
		if len(info.Providers) == 0 {
			return nil, fault.Refuse(brig.ErrDisabled, "the daemon has no provider, and no key")
		}
		return nil, fault.Refuse(brig.ErrInternal, "the daemon gave no key to verify its receipts with: see its log")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.keys == nil {
		c.keys = keys
	}
	return c.keys, nil
}

// Unverified is the error for a reply that its receipt does not bear out.
func (c *Conn) Unverified(err error) error {
	e := fault.New(brig.ErrInternal, "the daemon's reply cannot be trusted: %w", err)
	if c.Pinned != nil {
		return fault.Hint(e, `if the daemon's key was rotated, pin what "brig key" prints there now`)
	}
	return fault.Hint(e, "if the daemon's key was rotated, make a new client")
}
