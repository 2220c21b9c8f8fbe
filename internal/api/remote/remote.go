// Package remote is a brig.Runner whose calls are those of the HTTP API. A client sends them to a daemon over
// HTTP, and a gateway to its workers over NATS.
package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/sealed"
	"github.com/brig-sandbox/brig/internal/base/spool"
	"github.com/brig-sandbox/brig/internal/base/strictjson"
	"github.com/brig-sandbox/brig/receipt"
)

// A Link carries calls.
type Link interface {
	// Do returns a reply of status 200, or a *brig.Error.
	Do(ctx context.Context, call Call) (*Reply, error)
}

// A Call is one request of the HTTP API.
type Call struct {
	Method string
	// Path is escaped, and may end with a query.
	Path   string
	Owner  string
	Accept string
	// In is sent as JSON, with what is large in it staying in Spool. Stdin may follow it, as wire.Duplex.
	In    any
	Spool *spool.Spool
	Stdin io.Reader
	// Body is streamed in In's place, and such a call is never repeated.
	Body        io.Reader
	ContentType string
	// Supply, if set, gives whoever answers not_found what it lacks. The call is then made there once more.
	Supply func(context.Context, Link) error

	// A fleet sends a call to its Session's worker, or else to one that has what it Needs.
	Session string
	Needs   Needs
}

// Verbatim is an In that is sent as it is, whether or not it is JSON.
type Verbatim []byte

// Needs choose a worker.
type Needs struct {
	Floor    brig.Tier
	Language string
	// Session is set to open one, which Key may find.
	Session bool
	Key     string
}

// A Reply is the body of an answer. Close it.
type Reply struct {
	io.ReadCloser
	Type string
	// Size is -1 where it is not known.
	Size int64
	// Ran is what a worker's log says of the result. It is set by the time that the body ends.
	Ran *brig.Result
}

// Supplied makes a call with do, and once more if it could supply what was missing.
func (c Call) Supplied(ctx context.Context, there Link, do func() (*Reply, error)) (*Reply, error) {
	reply, err := do()
	if c.Supply == nil || !errors.Is(err, brig.ErrNotFound) || !brig.NothingRan(err) {
		return reply, err
	}
	if err := c.Supply(ctx, there); err != nil {
		return nil, fault.Before(err)
	}
	return do()
}

// A Runner is safe for concurrent use. Its owner adds Close.
type Runner struct {
	sealed.Type
	Link
	// Floor lies under every request.
	Floor brig.Tier
	// Pinned are the trusted keys. Without them the daemon is asked, once.
	Pinned *receipt.Keys
	// InFleet is set for a gateway. It leaves receipts to its clients, which choose the keys that they trust.
	InFleet bool

	mu   sync.Mutex
	keys *receipt.Keys
}

// JSON makes a call, and decodes its reply into out.
func JSON(ctx context.Context, link Link, call Call, out any) error {
	reply, err := link.Do(ctx, call)
	if err != nil {
		return err
	}
	defer reply.Close()
	buf := bytes.NewBuffer(make([]byte, 0, min(max(reply.Size, 0), 1<<20)+bytes.MinRead))
	if _, err := buf.ReadFrom(reply); err != nil {
		return err
	}
	return decode(buf.Bytes(), out)
}

func decode(data []byte, out any) error {
	if err := strictjson.UnmarshalOpen(data, out); err != nil {
		return fault.New(brig.ErrInternal, "the reply is not what a brig daemon sends: %w", err)
	}
	return nil
}

// Info asks the daemon what it offers.
func (r *Runner) Info(ctx context.Context) (*brig.Info, error) {
	var info brig.Info
	if err := JSON(ctx, r, Call{Method: "GET", Path: "/v1/info"}, &info); err != nil {
		return nil, fault.Before(err)
	}
	return &info, nil
}

// Keys returns the keys that verify the daemon's receipts, and none in a fleet. Ask before running anything.
func (r *Runner) Keys(ctx context.Context) (*receipt.Keys, error) {
	r.mu.Lock()
	keys := cmp.Or(r.Pinned, r.keys)
	r.mu.Unlock()
	if keys != nil || r.InFleet {
		return keys, nil
	}
	info, err := r.Info(ctx)
	if err != nil {
		return nil, err
	}
	if keys, err = receipt.ParseKeys([]byte(info.PublicKey)); err != nil {
		if len(info.Providers) == 0 {
			return nil, fault.Refuse(brig.ErrDisabled, "the daemon has no provider, and no key")
		}
		return nil, fault.Refuse(brig.ErrInternal, "the daemon gave no key to verify its receipts with: see its log")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.keys == nil {
		r.keys = keys
	}
	return r.keys, nil
}

// unverified is the error for a reply that its receipt does not bear out.
func (r *Runner) unverified(err error) error {
	e := fault.New(brig.ErrInternal, "the daemon's reply cannot be trusted: %w", err)
	if r.Pinned != nil {
		return fault.Hint(e, `if the daemon's key was rotated, pin what "brig key" prints there now`)
	}
	return fault.Hint(e, "if the daemon's key was rotated, make a new client")
}
