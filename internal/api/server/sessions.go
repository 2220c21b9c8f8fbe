package server

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/spooljson"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

const sessionPath = "/v1/sessions/{id}"

// A sessionRoute is an operation on a session. Its Path follows sessionPath.
type sessionRoute struct {
	Route
	handle sessionHandler
}

type sessionHandler func(*Call, brig.Session) (any, error)

func (s *Server) sessionRoutes() []Route {
	return append(s.inSession([]sessionRoute{{Route{
		Method: "GET", ID: "getSession", Summary: "Describe a session.", Out: brig.SessionInfo{},
	}, describeSession}, {Route{
		Method: "PUT", Path: "/lifetime", ID: "setLifetime", Summary: "Make a session end so long from now.", In: wire.Lifetime{}, Out: brig.SessionInfo{},
	}, setLifetime}, {Route{
		Method: "PATCH", ID: "updateSession", Summary: "Replace a session's labels, or how it pauses.", In: brig.SessionUpdate{}, Out: brig.SessionInfo{},
	}, updateSession}, {Route{
		Method: "POST", Path: "/interpreters", ID: "resetInterpreter", Summary: "End an interpreter, and say how the next of its name starts.",
		In: brig.Interpreter{}, Out: wire.Signed{},
	}, resetInterpreter}, {Route{
		Method: "GET", Path: "/receipts", ID: "listReceipts", Summary: "Return the session's chain so far.", Out: wire.Chain{},
	}, listReceipts}}), s.closingRoute(), Route{
		Method: "POST", Path: "/v1/sessions", ID: "openSession", Summary: "Open a session, or find the live one that has this key.",
		In: brig.SessionRequest{}, Out: brig.SessionInfo{}, Handler: s.openSession,
	}, Route{
		Method: "GET", Path: "/v1/sessions", ID: "listSessions", Summary: "List the caller's live and paused sessions, of every owner. An admin gets every caller's.",
		Out: wire.SessionList{}, Handler: s.listSessions,
	}, Route{
		Method: "POST", Path: sessionPath + "/runs", ID: "runInSession", Summary: "Run a cell or a command in a session." + streamSummary,
		In: brig.Request{}, Out: OneOf{brig.Result{}, Media(wire.Events)}, Handler: runInSession,
	})
}

// inSession gives each route its handler. A gateway relays the call to the worker that has the session.
func (s *Server) inSession(operations []sessionRoute) (routes []Route) {
	for _, op := range operations {
		op.Path, op.Handler = sessionPath+op.Path, func(c *Call) (any, error) {
			if s.fleet != nil {
				return nil, c.relayInSession(op.In == Media(wire.Bytes))
			}
			session, err := c.session()
			if err != nil {
				return nil, err
			}
			return op.handle(c, session)
		}
		routes = append(routes, op.Route)
	}
	return routes
}

func (c *Call) session() (brig.Session, error) {
	owner, err := c.owner()
	if err != nil {
		return nil, err
	}
	id := c.Request.PathValue("id")
	c.isHere = func() bool { return c.server.engine.HasSession(c.Context(), id, owner) }
	session, err := c.server.runner.Session(c.Context(), id, owner)
	switch {
	case err != nil:
		return nil, fault.Before(err)
	case session.Tier() < c.floor():
		return nil, fault.Refuse(brig.ErrInsufficientIsolation, "the gateway's floor is %q and the session's tier is %q", c.floor(), session.Tier())
	}
	return session, nil
}

func runInSession(c *Call) (any, error) {
	id := c.Request.PathValue("id")
	if c.server.fleet != nil {
		return c.run(id, nil)
	}
	session, err := c.session()
	if err != nil {
		return nil, err
	}
	return c.run(id, session.Run)
}

func (s *Server) openSession(c *Call) (any, error) {
	req, err := c.sessionRequest()
	if err != nil {
		return nil, err
	}
	session, err := s.Queued().OpenSession(c.Context(), req)
	if err != nil {
		return nil, err
	}
	return describeSession(c, session)
}

func (c *Call) sessionRequest() (req brig.SessionRequest, err error) {
	if err := c.Decode(&req); err != nil {
		return req, err
	}
	// Ignoring the header would open a session that every owner can reach.
	owner, err := c.owner()
	if req.Owner = cmp.Or(req.Owner, owner); err == nil && owner != "" && owner != req.Owner {
		err = fault.Refuse(brig.ErrInvalidRequest, "the %s header and the body name different owners", wire.OwnerHeader)
	}
	req.MinimumIsolation = max(req.MinimumIsolation, c.floor())
	return req, cmp.Or(err, c.server.needsStore(req.Persist || req.Pauses.AtDeadline || req.Snapshot != ""))
}

func (c *Call) owner() (string, error) {
	values := c.Request.Header[wire.OwnerHeader]
	if len(values) == 0 {
		return "", nil
	}
	owner, err := wire.DecodeOwner(values[0])
	if err != nil || len(values) > 1 {
		return "", fault.Refuse(brig.ErrInvalidRequest, "the %s header is repeated, or badly percent-encoded", wire.OwnerHeader)
	}
	return owner, nil
}

// flag reads a query parameter that is true or false.
func (c *Call) flag(name string) (bool, error) {
	value, err := strconv.ParseBool(cmp.Or(c.Request.URL.Query().Get(name), "false"))
	if err != nil {
		return false, fault.Refuse(brig.ErrInvalidRequest, "%s must be true or false", name)
	}
	return value, nil
}

func (c *Call) apply(session brig.Session, change brig.Change) (any, error) {
	signed, err := session.Apply(c.Context(), change)
	return wire.Signed{Receipt: signed}, err
}

// orEmpty makes JSON of a list [] and never null.
func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

func describeSession(c *Call, session brig.Session) (any, error) { return session.Info(c.Context()) }

func setLifetime(c *Call, session brig.Session) (any, error) {
	var left wire.Lifetime
	err := c.Decode(&left)
	if err == nil {
		err = session.SetLifetime(c.Context(), time.Duration(min(max(left.Milliseconds, -1), 1<<42))*time.Millisecond)
	}
	if err != nil {
		return nil, err
	}
	return describeSession(c, session)
}

func updateSession(c *Call, session brig.Session) (any, error) {
	var u brig.SessionUpdate
	err := c.Decode(&u)
	if err == nil {
		err = c.server.needsStore(u.Pauses != nil && u.Pauses.AtDeadline)
	}
	if err == nil {
		err = session.Update(c.Context(), u)
	}
	if err != nil {
		return nil, err
	}
	return describeSession(c, session)
}

func (s *Server) listSessions(c *Call) (any, error) {
	list, err := s.runner.Sessions(c.overseeing())
	if err != nil {
		return nil, err
	}
	document, err := s.listings.encode(c, list)
	if err != nil {
		return nil, err
	}
	return nil, c.deliver(http.StatusOK, wire.JSON, document)
}

func resetInterpreter(c *Call, session brig.Session) (any, error) {
	var next brig.Interpreter
	if err := c.Decode(&next); err != nil {
		return nil, err
	}
	signed, err := session.Reset(c.Context(), next)
	return wire.Signed{Receipt: signed}, err
}

func closeSession(c *Call, session brig.Session) (any, error) {
	closing, err := session.Close(c.Context())
	return wire.Signed{Receipt: closing}, err
}

func listReceipts(c *Call, session brig.Session) (any, error) {
	if err := c.spool.Borrow(spooljson.ChainCost); err != nil {
		return nil, err
	}
	receipts, err := session.Receipts(c.Context())
	return wire.Chain{Receipts: orEmpty(receipts)}, err
}
