package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/xtaci/smux"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

var errStalled = errors.New("its agent stopped answering")

// A call is one operation's stream.
type call struct {
	box    *Box
	ctx    context.Context
	stream *stream
	in     *wire.Reader
	// patience bounds each wait for the agent; zero leaves that to the caller.
	patience time.Duration
	closed   atomic.Bool
	unhook   func() bool
}

// call sends a request. Cancelling ctx abandons the operation, and leaves the box as it is.
func (b *Box) call(ctx context.Context, req wire.Request, patience time.Duration) (*call, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	c := &call{box: b, ctx: ctx, patience: patience}
	done := c.await()
	defer done()
	var err error
	if c.stream, err = b.mux.dial(); err != nil {
		return nil, c.explain(err)
	}
	c.in = wire.NewReader(c.stream)
	c.unhook = context.AfterFunc(ctx, func() { c.stream.Close() })
	if err := wire.Send(c.stream, req); err != nil {
		return nil, c.explain(err)
	}
	return c, nil
}

// ask makes a call that has one reply.
func (b *Box) ask(ctx context.Context, req wire.Request, patience time.Duration) (wire.Reply, error) {
	c, err := b.call(ctx, req, patience)
	if err != nil {
		return wire.Reply{}, err
	}
	defer c.close()
	return c.receive()
}

// await destroys the box unless done is called in time.
func (c *call) await() (done func()) {
	if c.patience == 0 {
		return func() {}
	}
	stop, answered := c.box.stallAfter(c.patience), c.box.expect()
	return func() {
		stop()
		answered()
	}
}

func (c *call) receive() (reply wire.Reply, err error) {
	done := c.await()
	defer done()
	if err := c.in.Receive(&reply); err != nil {
		return reply, c.explain(err)
	}
	return reply, refusal(reply)
}

// close does not wait for the agent to hear of it.
func (c *call) close() {
	c.unhook()
	if !c.closed.Swap(true) {
		go c.stream.Close()
	}
}

// explain turns a failure of the stream into its cause. An honest agent that lives ends no stream early.
func (c *call) explain(err error) error {
	switch {
	case c.ctx.Err() != nil:
		return context.Cause(c.ctx)
	case c.closed.Load():
		return fs.ErrClosed
	case errors.Is(err, wire.ErrMalformed):
		return c.box.end(err)
	case errors.Is(err, smux.ErrInvalidProtocol), errors.Is(err, smux.ErrConsumed):
		return c.box.end(wire.ErrMalformed)
	}
	return c.box.end(nil)
}

// Write is patient with each write, and not with the time between them.
func (c *call) Write(p []byte) (int, error) {
	done := c.await()
	defer done()
	return c.stream.Write(p)
}

// Read returns the Data that follows a reply.
func (c *call) Read(p []byte) (int, error) {
	done := c.await()
	defer done()
	n, err := c.in.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = c.explain(err)
	}
	return n, err
}

// meaning gives Linux's error numbers their meaning on any host.
func meaning(errno int) error {
	switch errno {
	case 2: // ENOENT
		return fs.ErrNotExist
	case 1, 13, 30: // EPERM, EACCES, EROFS
		return fs.ErrPermission
	case 17, 39: // EEXIST, ENOTEMPTY
		return fs.ErrExist
	case 20: // ENOTDIR
		return provider.ErrNotDirectory
	case 6, 21, 40: // ENXIO, EISDIR, ELOOP
		return provider.ErrNotRegular
	case 12, 27, 28, 122: // ENOMEM, EFBIG, ENOSPC, EDQUOT
		return provider.ErrDiskFull
	case 16, 18, 22, 36: // EBUSY, EXDEV, EINVAL, ENAMETOOLONG
		return fs.ErrInvalid
	case 24: // EMFILE
		return provider.ErrTooMany
	case 111: // ECONNREFUSED
		return provider.ErrPortClosed
	}
	return nil
}

// An agentError is the agent's own text, made safe to print, and what it means.
type agentError struct {
	text    string
	meaning error
}

func (e *agentError) Error() string { return e.text }
func (e *agentError) Unwrap() error { return e.meaning }

func refusal(reply wire.Reply) error {
	if reply.Error == "" {
		return nil
	}
	printable := func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}
	return &agentError{strings.Map(printable, fmt.Sprintf("%.300s", reply.Error)), meaning(reply.Errno)}
}
