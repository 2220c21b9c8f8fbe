package server

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/remote"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// A fleet has no operations of its own. A gateway relays a call of this API, and a worker's server answers it.

// Carried is what a gateway says of a call that it has sent to a worker, and what the worker tells it afterwards.
type Carried struct {
	Who caller.Identity
	// Admin is set only on a call that lists or ends things.
	Admin bool
	// Floor is the gateway's own, beside the request's.
	Floor brig.Tier

	// Ran is what the log says of the result.
	Ran *brig.Result
	// Failure is the call's error. Full is set where that was for want of a place.
	Failure *brig.Error
	Full    bool
	// Elsewhere is set where the call's session is not on this worker, and could not be resumed here.
	Elsewhere bool
}

// What gateways ask of workers about sessions that may have moved.
const (
	// LocatePath takes a Sought, and answers with a Whereabouts.
	LocatePath = "/v1/fleet/locate"
	// ReopenPath opens a session by its key, and starts no new one.
	ReopenPath = "/v1/fleet/reopen"
)

// A Sought is a session's id or its key.
type Sought struct {
	ID    string `json:"id,omitempty"`
	Key   string `json:"key,omitempty"`
	Owner string `json:"owner,omitempty"`
}

// Whereabouts is what one worker knows of a session.
type Whereabouts struct {
	// ID is empty unless the session is on that worker, or is Paused.
	ID     string `json:"id,omitempty"`
	Paused bool   `json:"paused,omitempty"`
	// Leaving says that the worker is draining.
	Leaving bool `json:"leaving,omitempty"`
}

// net/http lets nothing but the context go with a request to its handler.
type carriedKey struct{}

// ServeCarried answers a call that needs no token. Like any handler, it panics to cut a reply short.
func (s *Server) ServeCarried(w http.ResponseWriter, r *http.Request, c *Carried) {
	s.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), carriedKey{}, c)))
}

// Vacancy fails if the caller would now be refused a place. It takes none.
func (s *Server) Vacancy(ctx context.Context, who caller.Identity) error {
	leave, err := s.queue.enter(ctx, who.Name)
	if err == nil {
		leave()
	}
	return err
}

// floor is the least tier that the call may have, whatever it asks for.
func (c *Call) floor() brig.Tier {
	if c.carried == nil {
		return brig.TierNone
	}
	return c.carried.Floor
}

// declined reports whether a worker had no place, which a gateway may find many times a second.
func (c *Call) declined() bool { return c.carried != nil && c.carried.Full }

// relayed describes the call to the fleet, but for its body.
func (c *Call) relayed() (remote.Call, error) {
	owner, err := c.owner()
	r := c.Request
	return remote.Call{
		Method: r.Method, Path: r.URL.RequestURI(), Owner: owner, Accept: strings.Join(r.Header["Accept"], ", "), Session: r.PathValue("id"), Spool: c.spool,
	}, err
}

// relay answers with the worker's reply as it comes, and returns what the worker's log says of the result.
func (c *Call) relay(ctx context.Context, call remote.Call) (*brig.Result, error) {
	reply, err := c.server.fleet.Do(ctx, call)
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	c.spool.Release()
	if c.setType(reply.Type); reply.Size >= 0 {
		c.Writer.Header().Set("Content-Length", strconv.FormatInt(reply.Size, 10))
	}
	for buf := make([]byte, min(uint64(reply.Size), 128<<10-1)+1); ; {
		n, err := reply.Read(buf)
		if _, _ = c.reply.Write(buf[:n]); c.reply.FlushError() != nil {
			return nil, c.reply.err
		}
		switch {
		case err == io.EOF: //nolint:errorlint // an error that only wraps io.EOF is a cut stream
			return reply.Ran, nil
		case err != nil && reply.Type == wire.Events && !c.abandoned():
			// The blank lines end an event that was cut, which its reader then refuses.
			_, _ = io.WriteString(c.Writer, "\n\n")
			c.failure = c.explain(err)
			return nil, (&events{call: c}).send("error", c.failure)
		case err != nil:
			return nil, err
		}
	}
}

// relayInSession passes on any call about a session but a run.
func (c *Call) relayInSession(streamed bool) error {
	call, err := c.relayed()
	if streamed && err == nil {
		// A small upload travels with its call, and so takes no further round trip.
		const small = 32 << 10
		var start []byte
		if start, err = io.ReadAll(io.LimitReader(c.Request.Body, small)); len(start) < small {
			call.In = remote.Verbatim(start)
		} else {
			call.Body = io.MultiReader(bytes.NewReader(start), c.Request.Body)
		}
	} else if err == nil && c.Request.ContentLength != 0 {
		var body []byte
		body, err = c.ReadAll()
		call.In = remote.Verbatim(body)
	}
	if err == nil {
		_, err = c.relay(c.Context(), call)
	}
	return err
}

// relayRun is a gateway's way to run a request.
func (c *Call) relayRun(ctx context.Context, req brig.Request) (*brig.Result, error) {
	call, err := c.relayed()
	if err == nil {
		err = req.Validate() // encoding would drop the unknown limits that it refuses
	}
	if err != nil {
		return nil, err
	}
	call.In, call.Stdin, call.Needs = req, req.Live.Stdin, remote.NeedsOf(req)
	return c.relay(ctx, call)
}

// HandleGateways adds what only gateways ask of a worker.
func (s *Server) HandleGateways() {
	s.Handle(Route{Path: LocatePath, Handler: func(c *Call) (_ any, err error) {
		var sought Sought
		found := Whereabouts{Leaving: s.isDraining()}
		if err = c.Decode(&sought); err == nil {
			found.ID, found.Paused, err = s.engine.Locate(c.Context(), sought.ID, sought.Owner, sought.Key)
		}
		return found, err
	}})
	s.Handle(Route{Path: ReopenPath, Handler: func(c *Call) (any, error) {
		req, err := c.sessionRequest()
		if err != nil {
			return nil, err
		}
		c.isHere = func() bool { return s.engine.HasSessionKey(c.Context(), req.Owner, req.Key) }
		session, err := admitted(c.Context(), s, s.engine.ReopenSession, req)
		if err != nil {
			return nil, err
		}
		return describeSession(c, session)
	}})
	s.Handle(Route{Path: "/v1/fleet/revoked", Handler: func(c *Call) (any, error) {
		s.engine.EndCaller(c.Context())
		return struct{}{}, nil
	}})
	s.Handle(Route{Path: "/v1/fleet/exams/{name}", Handler: s.sitExam})
}

// info adds what only a worker's server knows.
func (s *Server) info(c *Call) (any, error) {
	info, err := s.runner.Info(c.Context())
	if err != nil {
		return nil, err
	}
	if s.pastKeys != nil {
		info.PublicKey = wire.JoinKeys(append([]string{info.PublicKey}, s.pastKeys(c.Context())...)...)
	}
	if s.noSnapshots {
		for i := range info.Providers {
			info.Providers[i].Keeps = ""
		}
	}
	return info, nil
}

// needsStore refuses a call that needs the store of snapshots, if there is none.
func (s *Server) needsStore(needs bool) error {
	if needs && s.noSnapshots {
		return fault.Hint(fault.Refuse(brig.ErrUnsupported, "this fleet has no snapshots, pauses or persist, because its workers cannot use JetStream"),
			"configure NATS as docs/reference/snapshots.md says, and restart the workers")
	}
	return nil
}
