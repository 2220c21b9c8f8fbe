package server

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/remote"
	"github.com/brig-sandbox/brig/internal/api/wire"
)

// A Dialect is how another API names its caller and words its errors.
type Dialect struct {
	// Token returns the brig token that a request stands for.
	Token func(*http.Request) (string, error)
	// Problem returns the status and the JSON of an error.
	Problem func(*brig.Error) (status int, body any)
}

// Speak answers a request of another API with the daemon's authentication, deadlines, accounts and log.
func (s *Server) Speak(d Dialect, w http.ResponseWriter, r *http.Request, route string, handler func(*Call) (any, error)) {
	c := s.newCall(w, r)
	c.dialect = &d
	s.serveCall(c, route, false, handler)
}

func (c *Call) token() (string, error) {
	if c.dialect != nil {
		return c.dialect.Token(c.Request)
	}
	return bearer(c.Request), nil
}

// Send answers with JSON and a status of the handler's choice.
func (c *Call) Send(status int, v any) error { return c.send(status, wire.JSON, v) }

// KeepClientWaiting sends "100 Continue" at intervals, which restarts a client's timeout for reading and leaves
// the status open. Call stop before any use of Writer.
func (c *Call) KeepClientWaiting(interval time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(c.Context())
	var sending sync.WaitGroup
	sending.Go(func() {
		for c.Request.ProtoAtLeast(1, 1) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(interval):
			}
			_ = c.reply.control.SetWriteDeadline(time.Now().Add(c.reply.patience))
			c.reply.ResponseWriter.WriteHeader(http.StatusContinue)
			_ = c.reply.control.SetWriteDeadline(time.Time{})
		}
	})
	return func() { cancel(); sending.Wait() }
}

// FromGateway reports whether a gateway has passed the call to this worker.
func (c *Call) FromGateway() bool { return c.carried != nil }

// Floor is the least tier that the call may have, whatever it asks for.
func (c *Call) Floor() brig.Tier { return c.floor() }

// AskWorker, on a gateway, sends in to the same route of a worker that can run req, and decodes the reply.
func (c *Call) AskWorker(req brig.Request, in, out any) error {
	_, err := c.RunInTurn("", func(ctx context.Context, req brig.Request) (*brig.Result, error) {
		call, err := c.relayed()
		if err != nil {
			return nil, err
		}
		call.In, call.Needs, call.Accept = in, remote.NeedsOf(req), ""
		reply, err := c.server.fleet.Do(ctx, call)
		if err != nil {
			return nil, err
		}
		defer reply.Close()
		data, err := io.ReadAll(reply)
		if err != nil {
			return nil, err
		}
		return reply.Ran, json.Unmarshal(data, out)
	}, req)
	return err
}
