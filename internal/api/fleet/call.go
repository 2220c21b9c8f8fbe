package fleet

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/remote"
	"github.com/brig-sandbox/brig/internal/api/spooljson"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/trace"
)

// A call is something that a gateway asks of a worker.
type call struct {
	remote.Call
	// document is In, encoded once however often the call is offered.
	document *spooljson.Document
	// consumed is set once Body has been read from.
	consumed atomic.Bool

	// worker is the last that answered, and reply its answer.
	worker string
	reply  *remote.Reply
}

// A decline is a worker's word that it started nothing.
type decline struct {
	problem *brig.Error
	full    bool
}

func (d *decline) Error() string { return d.problem.Error() }
func (d *decline) Unwrap() error { return d.problem }

// isLeaving reports whether err is the decline of a worker that is draining.
func isLeaving(err error) bool {
	d, declined := errors.AsType[*decline](err)
	return declined && d.full && d.problem.Is(brig.ErrDisabled)
}

var (
	errOffline = errors.New("the gateway is not connected to NATS") // so the call was not sent
	errNoOne   = errors.New("no worker is in the fleet")
)

// do prepares a call, and has send find it a worker.
func (g *Gateway) do(ctx context.Context, request remote.Call, send func(*call) error) (_ *remote.Reply, err error) {
	c := &call{Call: request}
	switch in := c.In.(type) {
	case nil:
	case remote.Verbatim:
		c.document, err = spooljson.Verbatim(c.Spool, in)
	default:
		c.document, err = spooljson.Encode(c.Spool, in)
	}
	if err != nil || ctx.Err() != nil {
		return nil, fault.Before(cmp.Or(err, context.Cause(ctx)))
	}
	if err := send(c); err != nil {
		return nil, err
	}
	return c.reply, nil
}

// opening returns the call's first message, and whether that holds the whole document.
func (g *Gateway) opening(ctx context.Context, c *call) (first []byte, whole bool, err error) {
	whole = c.document == nil || c.document.Size() >= 0 && c.document.Size() <= int64(g.link.chunk()/2)
	h := header{
		Protocol: protocol, Caller: caller.From(ctx), CallerID: caller.ID(ctx), Floor: g.Floor,
		Admin: caller.IsAdmin(ctx), Traceparent: string(trace.From(ctx)),
		Method: c.Method, Path: c.Path, Owner: wire.EncodeOwner(c.Owner), Accept: c.Accept, Type: c.ContentType,
		Follows: !whole || c.Body != nil || c.Stdin != nil, Large: !whole,
	}
	if c.Stdin != nil {
		h.Type = wire.Duplex
	}
	message := bytes.NewBuffer(lined(h, nil))
	if whole && c.document != nil {
		err = c.document.Send(message)
	}
	return message.Bytes(), whole, err
}

// attempt offers a call once: to a worker by its id, or else to whoever is in a queue.
func (g *Gateway) attempt(ctx context.Context, worker, queue string, c *call) (err error) {
	first, whole, err := g.opening(ctx, c)
	if err != nil || ctx.Err() != nil {
		return fault.Before(cmp.Or(err, context.Cause(ctx)))
	}
	key := g.id + "." + strconv.FormatUint(g.calls.Add(1), 36)
	subject := queue
	if worker != "" {
		subject = toWorker + worker + "." + key
	}
	x := &exchange{gateway: g, call: c, stream: g.link.newStream(ctx, toGateway+key), documentSent: whole}
	x.stdin, x.decide = remote.HoldBack(x.stream.ctx, c.Stdin)
	defer func() {
		if err != nil {
			x.Close()
		}
	}()
	switch err := x.stream.open(subject, first); {
	case errors.Is(err, nats.ErrMaxPayload):
		x.ended = true
		return fault.Refuse(brig.ErrTooLarge, "the path and owner do not fit in one NATS message")
	case errors.Is(err, nats.ErrReconnectBufExceeded) || errors.Is(err, nats.ErrConnectionClosed):
		x.ended = true
		return errOffline
	case err != nil: // a write that failed part of the way
		x.stream.fail(errDisconnected)
	}
	for x.reply == nil && err == nil {
		err = x.next()
	}
	c.worker, c.reply = x.stream.worker(), x.reply
	return err
}

// An exchange is one attempt. Once the worker has begun to answer, it is the body of the reply.
type exchange struct {
	gateway      *Gateway
	call         *call
	stream       *stream
	documentSent bool
	stdin        io.Reader
	decide       func(accepted bool)

	reply *remote.Reply
	rest  []byte
	err   error
	// ended is set when the worker needs no telling to stop.
	ended   bool
	closing sync.Once
}

// next deals with one message.
func (x *exchange) next() error {
	k, data, err := x.stream.receive()
	if errors.Is(err, errAbsent) {
		x.ended = true
		return err
	} else if err != nil {
		return x.broken(err)
	}
	switch x.ended = k != kindWant && k != kindData && k != kindHead; k {
	case kindWant:
		go x.sendBody() // the worker may answer before the end, while that is blocked in a read
	case kindData:
		x.rest = data
	case kindHead, kindResult:
		line, rest, _ := bytes.Cut(data, []byte("\n"))
		var h head
		if err := json.Unmarshal(line, &h); err != nil {
			return unreadable(err)
		}
		if x.rest = rest; x.reply == nil {
			x.reply = &remote.Reply{ReadCloser: x, Type: h.Type, Size: h.Size}
			x.decide(true)
		}
		if r := h.Ran; r != nil {
			x.reply.Ran = &brig.Result{Status: r.Status, Provider: r.Provider, Tier: r.Tier, Usage: brig.Usage{CPU: r.CPU}, RecordSHA256: r.Record}
		}
	default:
		var problem brig.Error
		if err := json.Unmarshal(data, &problem); err != nil {
			return unreadable(err)
		}
		if k == kindError || !problem.NothingRan || x.call.consumed.Load() {
			return &problem
		}
		return &decline{&problem, k == kindFull}
	}
	return nil
}

func unreadable(cause error) error {
	return fault.New(brig.ErrInternal, "the worker's answer cannot be read: %w", cause)
}

func (x *exchange) sendBody() {
	var err error
	if !x.documentSent {
		err = x.call.document.Send(x.stream)
	}
	rest := x.call.Body
	if x.call.Stdin != nil {
		rest = x.stdin
	} else if rest != nil {
		x.call.consumed.Store(true)
	}
	if err == nil && rest != nil {
		_, err = io.CopyBuffer(x.stream, struct{ io.Reader }{rest}, make([]byte, 128<<10))
	}
	if err != nil {
		x.stream.fail(err)
	}
	_ = x.stream.sendFrame(kindEnd, nil)
}

func (x *exchange) Read(p []byte) (int, error) {
	for len(x.rest) == 0 && x.err == nil {
		if x.err = io.EOF; !x.ended {
			x.err = x.next()
		}
	}
	if len(x.rest) == 0 {
		return 0, x.err
	}
	n := copy(p, x.rest)
	x.rest = x.rest[n:]
	return n, nil
}

func (x *exchange) Close() error {
	x.closing.Do(func() {
		if !x.ended {
			x.stream.abandon()
		}
		x.stream.close()
		if x.reply != nil && x.call.Method == "POST" {
			x.gateway.free()
		}
	})
	return nil
}

// broken describes a call that ended with no answer.
func (x *exchange) broken(cause error) error {
	switch c := x.call; {
	case !slices.Contains([]error{errGone, errSilent, errGap, errDisconnected}, cause):
		return fault.After(cause)
	case c.Needs.Session || c.Method == "GET" && x.reply == nil: // these run none of the caller's code
		return unavailable(fmt.Errorf("the worker was lost during the call (%w)", cause))
	}
	return fault.Hint(fault.New(brig.ErrInternal, "the worker was lost during the call (%v), so it may have run", cause),
		"brig does not send it again: do so yourself if running twice is harmless")
}
