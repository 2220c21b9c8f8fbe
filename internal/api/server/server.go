// Package server is the daemon: the HTTP API in front of any brig.Runner.
package server

import (
	"container/list"
	"context"
	"log/slog"
	"net"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/remote"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/base/spool"
	"github.com/brig-sandbox/brig/internal/base/trace"
	"github.com/brig-sandbox/brig/internal/engine"
)

// Config is what a Server is made of.
type Config struct {
	// Runner is Engine, or else a gateway, whose calls Fleet carries.
	Runner brig.Runner
	Engine *engine.Engine
	Fleet  remote.Link
	// Overseer is a gateway's. An Engine is its own.
	Overseer Overseer

	// Check returns a token's caller, or tokens.ErrUnknown.
	Check func(token string) (caller.Identity, error)
	// IsAdmin, if set, is asked only on the routes that list and end things.
	IsAdmin func(caller.Identity) bool
	// Revoked, if set, is asked about the callers that may have work here. The requests of one that is gone
	// are cancelled, and EndCaller is called in its name to end its sessions.
	Revoked   func(caller.Identity) bool
	EndCaller func(context.Context)
	// Callers are asked about from the start, since they may have snapshots from before it.
	Callers []caller.Identity

	// Home is where large requests and replies wait on disk.
	Home     home.Home
	Log      *slog.Logger
	Settings Settings
	// Ready, if set, is one more condition for /readyz.
	Ready func() error

	// These are a worker's. Settle is called when its runs have ended, with what is left of the time to drain.
	// PastKeys returns, as PEM, the keys that may have signed a part of what it resumes.
	Settle   func(context.Context)
	PastKeys func(context.Context) []string
	// NoSnapshots refuses snapshots and pauses, which no other worker would see.
	NoSnapshots bool
}

// A Server is an http.Handler. Add routes and listeners before Serve.
type Server struct {
	runner   brig.Runner
	engine   *engine.Engine
	fleet    remote.Link
	check    func(string) (caller.Identity, error)
	log      *slog.Logger
	settings Settings
	ready    func() error
	overseer Overseer
	isAdmin  func(caller.Identity) bool
	listings listings

	settle      func(context.Context)
	pastKeys    func(context.Context) []string
	noSnapshots bool

	mux       *http.ServeMux
	routes    []Route
	queue     *queue
	spools    *spool.Store
	turns     turns
	callers   callers
	metrics   metrics
	pages     *pages // nil unless it listens for ports
	listeners []listener
	idle      idleConnections
	draining  chan struct{}
}

// A Route is one operation of the API.
type Route struct {
	// Method and Path are as in a ServeMux pattern. A route without a Method takes all, and is left out of
	// the OpenAPI document.
	Method, Path string
	// Also are further spellings of Path, which the OpenAPI document leaves out.
	Also []string
	// ID and Summary name and describe it in the OpenAPI document.
	ID, Summary string
	// In and Out are zero values of the bodies' types. Either may be a Media, a OneOf or nil.
	In, Out any
	// Query describes each query parameter, by name.
	Query map[string]string
	// Public routes need no token.
	Public bool
	// Dialect is set on a route of another API. Its errors have the form of Out.
	Dialect *Dialect
	// Handler returns the value to send as JSON, or nil if it has written the reply itself.
	Handler func(*Call) (any, error)
}

// Media is the type of a body that is not JSON.
type Media string

// OneOf lists the alternatives for a body.
type OneOf []any

// New returns a server with the routes for runs, sessions and operations.
func New(c Config) *Server {
	s := &Server{
		runner: c.Runner, engine: c.Engine, fleet: c.Fleet, check: c.Check, log: c.Log, settings: c.Settings.withDefaults(), ready: c.Ready,
		settle: c.Settle, pastKeys: c.PastKeys, noSnapshots: c.NoSnapshots,
		mux: http.NewServeMux(), draining: make(chan struct{}),
	}
	if s.overseer, s.isAdmin = c.Overseer, c.IsAdmin; c.Engine != nil {
		s.overseer = c.Engine
	}
	s.queue, s.spools = newQueue(s.settings), newSpools(c.Home, s.settings)
	s.callers = callers{revoked: c.Revoked, end: c.EndCaller, log: c.Log, known: map[caller.Identity]*presence{}}
	for _, who := range c.Callers {
		s.callers.watch(who)
	}
	s.idle.most, s.idle.place = int(s.settings.IdleConnections), map[net.Conn]*list.Element{}
	for _, route := range slices.Concat(s.runRoutes(), s.sessionRoutes(), s.snapshotRoutes(), s.fileRoutes(), s.processRoutes(), s.portRoutes(), s.oversightRoutes(), s.operationRoutes()) {
		s.Handle(route)
	}
	s.mux.HandleFunc("/", s.unrouted)
	return s
}

// Log returns the daemon's log. Write no code, output, file name or secret to it.
func (s *Server) Log() *slog.Logger { return s.log }

// Spools returns the store for requests and replies in flight.
func (s *Server) Spools() *spool.Store { return s.spools }

// Handle adds a route.
func (s *Server) Handle(route Route) {
	s.routes = append(s.routes, route)
	pattern := strings.TrimSpace(route.Method + " " + route.Path)
	handler := func(w http.ResponseWriter, r *http.Request) {
		c := s.newCall(w, r)
		if c.carried == nil { // a gateway words the errors itself
			c.dialect = route.Dialect
		}
		s.serveCall(c, pattern, route.Public, route.Handler)
	}
	s.mux.HandleFunc(pattern, handler)
	for _, path := range route.Also {
		s.mux.HandleFunc(route.Method+" "+path, handler)
	}
	// The top of a tree is served with or without its slash, where ServeMux would redirect.
	if top, ok := strings.CutSuffix(pattern, "/{path...}"); ok {
		s.mux.HandleFunc(top, handler)
	}
}

// ServeHTTP answers one request.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A file's path may be absolute, as in .../files//tmp/a.
	if parts := strings.SplitN(r.URL.EscapedPath(), "/", 7); len(parts) == 7 && parts[2] == "sessions" && parts[5] == "" {
		r = r.Clone(r.Context())
		r.URL.RawPath = strings.Join(parts[:5], "/") + "/%2F" + parts[6]
	}
	// ServeMux would redirect such a path, and a client would repeat its PUT or DELETE somewhere else.
	if p := r.URL.EscapedPath(); p != path.Clean(p) && p != path.Clean(p)+"/" {
		s.serve(w, r, "other", false, func(*Call) (any, error) {
			return nil, fault.Refuse(brig.ErrInvalidRequest, `the path has an empty, "." or ".." segment: name a file in its plainest form`)
		})
		return
	}
	s.mux.ServeHTTP(w, r)
}

func (s *Server) unrouted(w http.ResponseWriter, r *http.Request) {
	s.serve(w, r, "other", !strings.HasPrefix(r.URL.Path, "/v1/"), func(c *Call) (any, error) {
		var allowed []string
		for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
			if _, pattern := s.mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "/" {
				allowed = append(allowed, method)
			}
		}
		if allowed == nil {
			return nil, fault.Hint(fault.Refuse(brig.ErrNotFound, "there is no route %.100q", r.URL.Path), "/openapi.json lists the routes")
		}
		c.Writer.Header().Set("Allow", strings.Join(allowed, ", "))
		c.errorStatus = http.StatusMethodNotAllowed
		return nil, fault.Refuse(brig.ErrInvalidRequest, "this route takes %s, not %.20s", strings.Join(allowed, " or "), r.Method)
	})
}

func bearer(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// serve is the whole life of a request.
func (s *Server) serve(w http.ResponseWriter, r *http.Request, route string, public bool, handler func(*Call) (any, error)) {
	s.serveCall(s.newCall(w, r), route, public, handler)
}

func (s *Server) serveCall(c *Call, route string, public bool, handler func(*Call) (any, error)) {
	started := time.Now()
	defer func() { s.record(c, route, time.Since(started)) }()
	c.answer(c.handle(public, handler))
}

// record logs nothing that the caller wrote: no path, and no detail of an error that was theirs.
func (s *Server) record(c *Call, route string, took time.Duration) {
	s.metrics.answered(route, c.reply.status)
	level := slog.LevelInfo
	attrs := append(make([]slog.Attr, 0, 10), slog.String("route", route), slog.Int("status", c.reply.status),
		slog.Float64("ms", float64(took.Microseconds())/1000), slog.String("remote", c.Request.RemoteAddr))
	if c.carried != nil {
		c.carried.Ran = c.result
	}
	if c.Caller != "" && !c.declined() {
		attrs = append(attrs, slog.String("caller", c.Caller))
	} else if c.reply.status != http.StatusUnauthorized {
		level = slog.LevelDebug
	}
	if route == activityRoute && c.failure == nil { // a console asks each second
		level = slog.LevelDebug
	}
	if res := c.result; res != nil {
		attrs = append(attrs, slog.String("result", string(res.Status)), slog.String("provider", res.Provider),
			slog.String("tier", res.Tier.String()), slog.String("record_sha256", res.RecordSHA256))
	}
	if e := c.failure; e != nil {
		attrs = append(attrs, slog.String("error", e.Code))
		if e.Is(brig.ErrInternal) && c.reply.status != statusClientGone {
			level, attrs = slog.LevelError, append(attrs, slog.String("detail", e.Detail))
		}
	}
	s.log.LogAttrs(c.Context(), level, "request", trace.Attach(c.Context(), attrs)...)
}
