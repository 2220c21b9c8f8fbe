package mcp

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/strictjson"
)

const (
	sessionHeader      = "Mcp-Session-Id"
	conversationHeader = "Brig-Conversation"
	// maxMessage is also the limit over stdio.
	maxMessage = sdk.DefaultMaxLineLength
)

// An endpoint is the daemon's /mcp. It holds no sandbox: a conversation is a session's key, which the Runner
// scopes by caller and owner, and expires.
type endpoint struct {
	runner  brig.Runner
	schemas *sdk.SchemaCache
	// epoch is part of a connection's seal, so that a restart ends the connections that did not ask to persist.
	epoch       string
	connections connections
}

// Route returns the daemon's /mcp. Set shared where the runner's sessions outlive this process, and other
// processes serve them too.
func Route(runner brig.Runner, shared bool) server.Route {
	e := &endpoint{runner: runner, schemas: sdk.NewSchemaCache()}
	if !shared {
		e.epoch = rand.Text()
	}
	return server.Route{Path: "/mcp", Handler: func(c *server.Call) (any, error) { return nil, e.answer(c) }}
}

// A message is what brig itself needs of one from a client.
type message struct {
	ID     json.RawMessage
	Method string
	Params struct{ RequestID json.RawMessage }
}

func (e *endpoint) answer(c *server.Call) error {
	if origin := c.Request.Header["Origin"]; len(origin) > 1 || len(origin) == 1 && !ownOrigin(origin[0], c.Request.Host) {
		return fault.Refuse(brig.ErrForbidden, "a page from %.100q may not call /mcp: call it from a program, with no Origin", origin[0])
	}
	o, err := optionsIn(c.Request.Header)
	if err != nil {
		return err
	}
	m, err := peek(c)
	if err != nil {
		return err
	}
	// Only the token's holder, for this owner, can use what is sealed with it.
	_, bearer, _ := strings.Cut(c.Request.Header.Get("Authorization"), " ")
	token := seal(strings.TrimSpace(bearer))
	base, connections := token.with("", o.Owner), token.with(e.epoch, o.Owner).with("connection")
	if o.Persist {
		connections = base.with("connection")
	}

	// Where the application names no conversation, a connection is one, in the revisions that have connections.
	id := c.Request.Header.Get(sessionHeader)
	if m.Method == "initialize" {
		if id = ""; o.Conversation == "" {
			id = connections.wrap(rand.Text())
			c.Writer.Header().Set(sessionHeader, id)
		}
	} else if _, issued := connections.unwrap(id); id != "" && (!issued || e.connections.hasEnded(id)) {
		return fault.Refuse(brig.ErrNotFound, "the %s is unknown, or has ended: connect again with initialize", sessionHeader)
	}
	byConnection := o.Conversation == "" && id != ""
	if byConnection {
		o.Conversation = "mcp:" + id
	}
	ctx, done := e.connections.follow(c.Context(), id, m)
	defer done()
	s, err := newServer(ctx, e.runner, o, e.schemas, base.with("sandbox").with(o.reach()...))
	if err != nil {
		return err
	}
	s.hold = c.Hold
	if byConnection && c.Request.Method == http.MethodDelete {
		e.connections.end(id)
		return s.end(ctx)
	}
	sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return s.protocol }, &sdk.StreamableHTTPOptions{
		Stateless: true, MaxRequestBodyBytes: maxMessage,
		// A proxy on loopback passes on its own Host. A rebound page has no token, and a foreign Origin.
		DisableLocalhostProtection: true,
	}).ServeHTTP(c.Writer, c.Request)
	return nil
}

// reach lists what a sandbox is given. The entries with a space in them cannot pass for grants.
func (o Options) reach() []string {
	given := slices.Clone(o.Grants)
	for _, name := range o.Networks {
		given = append(given, "network "+name)
	}
	for kind, name := range map[string]string{"image ": o.Image, "snapshot ": o.Snapshot} {
		if name != "" {
			given = append(given, kind+name)
		}
	}
	if o.Writable {
		given = append(given, "writable root")
	}
	slices.Sort(given)
	return slices.Compact(given)
}

// peek reads the body, and puts it back. What is not JSON is left for the protocol to refuse in its own words.
func peek(c *server.Call) (m message, err error) {
	body, err := c.ReadAll()
	if err != nil {
		return m, err
	}
	c.Request.Body = io.NopCloser(bytes.NewReader(body))
	if len(body) > maxMessage || !json.Valid(body) {
		return m, nil
	}
	if err := strictjson.UnmarshalOpen(body, new(json.RawMessage)); err != nil {
		return m, fault.Refuse(brig.ErrInvalidRequest, "the message: %w", err)
	}
	_ = json.Unmarshal(body, &m) // a batch has no method
	return m, nil
}

// ownOrigin reports whether a page is the daemon's own. Over plain HTTP a name proves nothing, since its owner
// can point it at any address.
func ownOrigin(origin, host string) bool {
	u, err := url.Parse(origin)
	if err != nil || u.Host == "" || !strings.EqualFold(u.Host, host) {
		return false
	}
	return u.Scheme == "https" || u.Scheme == "http" && (strings.EqualFold(u.Hostname(), "localhost") || net.ParseIP(u.Hostname()) != nil)
}

func (s *Server) end(ctx context.Context) error {
	if _, err := s.session(ctx); err != nil {
		return err
	}
	return s.CloseSession(ctx)
}

func optionsIn(h http.Header) (o Options, err error) {
	for name, field := range map[string]*string{
		wire.OwnerHeader: &o.Owner, conversationHeader: &o.Conversation, "Brig-Image": &o.Image, "Brig-User": &o.User, "Brig-Snapshot": &o.Snapshot,
	} {
		// An empty name is a template that was not filled in, and would put all users in one sandbox.
		if *field, err = wire.DecodeOwner(h.Get(name)); err != nil || len(h[name]) > 1 || len(h[name]) == 1 && *field == "" {
			return o, fault.Refuse(brig.ErrInvalidRequest, "the header %s is empty, repeated or badly encoded: send one name, or leave it out", name)
		}
	}
	if err := o.Floor.UnmarshalText([]byte(cmp.Or(h.Get("Brig-Min-Tier"), "container"))); err != nil {
		return o, fault.Refuse(brig.ErrInvalidRequest, "the header Brig-Min-Tier: %w", err)
	}
	for name, field := range map[string]*bool{"Brig-Writable": &o.Writable, "Brig-Persist": &o.Persist} {
		value := strings.ToLower(strings.Join(h.Values(name), ","))
		if *field = value == "true"; len(h[name]) > 0 && !*field && value != "false" {
			return o, fault.Refuse(brig.ErrInvalidRequest, "the header %s is %.40q: send true or false", name, value)
		}
	}
	list := func(name string) []string {
		return strings.Fields(strings.ReplaceAll(strings.Join(h.Values(name), ","), ",", " "))
	}
	o.Grants, o.Networks = list("Brig-Grants"), list("Brig-Networks")
	return o, nil
}
