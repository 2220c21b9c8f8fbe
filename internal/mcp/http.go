package mcp

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/httpapi"
	"github.com/brig-sandbox/brig/internal/server"
)

const (
	sessionHeader      = "Mcp-Session-Id"
	conversationHeader = "Brig-Conversation"
	// maxMessage is also the limit over stdio.
	maxMessage = sdk.DefaultMaxLineLength
)

// Route returns the daemon's /mcp. It keeps nothing between requests: a conversation is a session's key,
// which the Runner scopes by caller and owner, and expires.
func Route(runner brig.Runner) server.Route {
	schemas := sdk.NewSchemaCache()
	return server.Route{Path: "/mcp", Handler: func(c *server.Call) (any, error) { return nil, answer(c, runner, schemas) }}
}

func answer(c *server.Call, runner brig.Runner, schemas *sdk.SchemaCache) error {
	o, err := optionsIn(c.Request.Header)
	if err != nil {
		return err
	}
	body, err := c.ReadAll()
	if err != nil {
		return err
	}
	c.Request.Body = io.NopCloser(bytes.NewReader(body))

	// Where the application names no conversation, a connection is one, in the revisions that have connections.
	id := c.Request.Header.Get(sessionHeader)
	if o.Conversation == "" && opens(body) {
		id = rand.Text()
		c.Writer.Header().Set(sessionHeader, id)
	}
	byConnection := o.Conversation == "" && id != ""
	if byConnection {
		o.Conversation = "mcp:" + id
	}
	s, err := newServer(c.Context(), runner, o, schemas)
	if err != nil {
		return err
	}
	if byConnection && c.Request.Method == http.MethodDelete {
		return s.end(c.Context())
	}
	sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return s.protocol }, &sdk.StreamableHTTPOptions{
		Stateless: true, MaxRequestBodyBytes: maxMessage,
		// A rebound page has no token, and a proxy on loopback passes on its own Host.
		DisableLocalhostProtection: true,
	}).ServeHTTP(c.Writer, c.Request)
	return nil
}

func (s *Server) end(ctx context.Context) error {
	if _, err := s.session(ctx); err != nil {
		return err
	}
	return s.CloseSession(ctx)
}

func opens(body []byte) bool {
	var message struct{ Method string }
	return len(body) <= maxMessage && json.Unmarshal(body, &message) == nil && message.Method == "initialize"
}

func optionsIn(h http.Header) (o Options, err error) {
	for name, field := range map[string]*string{httpapi.OwnerHeader: &o.Owner, conversationHeader: &o.Conversation} {
		// An empty name is a template that was not filled in, and would put all users in one sandbox.
		if *field, err = httpapi.DecodeOwner(h.Get(name)); err != nil || len(h[name]) > 1 || len(h[name]) == 1 && *field == "" {
			return o, fault.Refuse(brig.ErrInvalidRequest, "the header %s is empty, repeated or badly encoded: send one name, or leave it out", name)
		}
	}
	if err := o.Floor.UnmarshalText([]byte(cmp.Or(h.Get("Brig-Min-Tier"), "container"))); err != nil {
		return o, fault.Refuse(brig.ErrInvalidRequest, "the header Brig-Min-Tier: %w", err)
	}
	o.Grants = strings.Fields(strings.ReplaceAll(strings.Join(h.Values("Brig-Grants"), ","), ",", " "))
	return o, nil
}
