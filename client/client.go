// Package client runs untrusted code on a brig daemon. It is a [brig.Runner], as package local's is.
//
//	runner, err := client.New("") // BRIG_URL, BRIG_TOKEN and BRIG_PUBLIC_KEY
//	if err != nil { ... }
//	defer runner.Close()
//	res, err := runner.Run(ctx, brig.Request{Language: "python", Code: "print(6 * 7)"})
//
// A result is returned only if its tier meets the floor, and its receipt bears out what was sent and
// what came back. A request is repeated only where it is certain that nothing ran.
// While the daemon is busy, calls wait their turn in the order in which they were made.
package client

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/remote"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/sealed"
	"github.com/brig-sandbox/brig/internal/store/keys"
	"github.com/brig-sandbox/brig/receipt"
)

// A Client calls one daemon. It is safe for concurrent use.
type Client struct {
	sealedType //nolint:unused // brig.Runner requires its method

	conn   *remote.Conn
	runner *remote.Runner
}

// sealedType keeps the embedded field out of the API.
type sealedType = sealed.Type //nolint:unused // embedded above

type settings struct {
	remote.Config
	Floor  brig.Tier
	Pinned *receipt.Keys
}

var _ brig.Runner = (*Client)(nil)

// An Option configures New.
type Option struct{ apply func(*settings) error }

// WithToken sets the caller's token, in place of BRIG_TOKEN.
func WithToken(token string) Option {
	return Option{func(c *settings) error { c.Token = token; return nil }}
}

// WithPublicKey pins the keys that may sign, as "brig key" prints them, in place of BRIG_PUBLIC_KEY.
// With neither, the client trusts the keys that the daemon first names.
func WithPublicKey(pem string) Option {
	return Option{func(c *settings) (err error) { c.Pinned, err = receipt.ParseKeys([]byte(pem)); return err }}
}

// WithMinimumIsolation sets a floor under every request.
func WithMinimumIsolation(floor brig.Tier) Option {
	return Option{func(c *settings) error { c.Floor = floor; return nil }}
}

// WithHTTPClient sets the client to send with, such as one that trusts a private certificate authority.
// Its transport must not repeat requests. Redirects are never followed.
func WithHTTPClient(client *http.Client) Option {
	return Option{func(c *settings) error { c.HTTP = client; return nil }}
}

// WithRetries sets how often a request is sent again when the daemon is out of reach or shutting down.
// The default is 3. With 0 nothing is sent twice, not even to a daemon that was busy.
func WithRetries(n int) Option {
	return Option{func(c *settings) error { c.Retries = n; return nil }}
}

// WithCapacityWait sets how long a call waits for its turn while the daemon is busy, before it fails with
// [brig.ErrAtCapacity]. The default is 30 minutes, and with 0 a call does not wait. A call's context also ends its wait.
func WithCapacityWait(d time.Duration) Option {
	return Option{func(c *settings) error { c.CapacityWait = d; return nil }}
}

// New returns a client of the daemon at address, or with "" of the one at BRIG_URL. It sends nothing yet.
func New(address string, options ...Option) (*Client, error) {
	c := settings{Config: remote.Config{
		URL: cmp.Or(address, os.Getenv("BRIG_URL")), Token: os.Getenv("BRIG_TOKEN"), Retries: 3, CapacityWait: remote.DefaultCapacityWait,
	}}
	for _, o := range options {
		if o.apply == nil {
			continue
		}
		if err := o.apply(&c); err != nil {
			return nil, fault.Refuse(brig.ErrInvalidRequest, "%w", err)
		}
	}
	conn, err := remote.Dial(c.Config)
	if err != nil {
		return nil, err
	}
	if pinned := os.Getenv("BRIG_PUBLIC_KEY"); c.Pinned == nil && pinned != "" {
		if c.Pinned, err = keys.ReadPublic(pinned); err != nil {
			return nil, fault.Refuse(brig.ErrInvalidRequest, "BRIG_PUBLIC_KEY: %w", err)
		}
	}
	return &Client{conn: conn, runner: &remote.Runner{Link: conn, Floor: c.Floor, Pinned: c.Pinned}}, nil
}

// Pinned reports whether the keys were given. If not, receipts show only that the daemon is consistent:
// whoever answered the first call chose the key.
func (c *Client) Pinned() bool { return c.runner.Pinned != nil }

// Run runs one request in a fresh sandbox. Live output is passed on as it comes, and can be verified only
// when the run ends. Live input is not compared with the receipt.
func (c *Client) Run(ctx context.Context, req brig.Request) (*brig.Result, error) {
	return c.runner.Run(ctx, req)
}

// OpenSession starts a session in the daemon, or finds it by its key.
func (c *Client) OpenSession(ctx context.Context, req brig.SessionRequest) (brig.Session, error) {
	return c.runner.OpenSession(ctx, req)
}

// Session finds a session of this caller and owner.
func (c *Client) Session(ctx context.Context, id, owner string) (brig.Session, error) {
	return c.runner.Session(ctx, id, owner)
}

// Sessions lists the caller's live and paused sessions.
func (c *Client) Sessions(ctx context.Context) ([]brig.SessionInfo, error) {
	return c.runner.Sessions(ctx)
}

// Snapshots lists the caller's snapshots that have this owner.
func (c *Client) Snapshots(ctx context.Context, owner string) ([]brig.Snapshot, error) {
	return c.runner.Snapshots(ctx, owner)
}

// SnapshotReceipts returns the receipts that lead to a snapshot, verified.
func (c *Client) SnapshotReceipts(ctx context.Context, id, owner string) ([]brig.Receipt, error) {
	return c.runner.SnapshotReceipts(ctx, id, owner)
}

// RemoveSnapshot deletes a snapshot.
func (c *Client) RemoveSnapshot(ctx context.Context, id, owner string) error {
	return c.runner.RemoveSnapshot(ctx, id, owner)
}

// Upload makes a snapshot of a tar archive.
func (c *Client) Upload(ctx context.Context, owner string, tree io.Reader) (*brig.Snapshot, error) {
	return c.runner.Upload(ctx, owner, tree)
}

// Grade has the daemon judge or examine. Call it through judge.Run and exam.Run.
func (c *Client) Grade(ctx context.Context, g brig.Grading) error { return c.runner.Grade(ctx, g) }

// Info reports what the daemon offers to this caller.
func (c *Client) Info(ctx context.Context) (*brig.Info, error) { return c.runner.Info(ctx) }

// Close cancels the calls under way. Sessions live on in the daemon until they are closed or expire.
func (c *Client) Close() error {
	c.conn.Close()
	return nil
}
