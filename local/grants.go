package local

import (
	"context"
	"crypto/ed25519"
	"crypto/x509"
	"errors"
	"slices"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/egress/broker"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/setup"
)

// A Grant lets the requests that name it call some routes of an API. The code never sees BaseURL or the
// credential. The fields are those of a [grants.NAME] table, which docs/how-to/grants.md describes.
type Grant struct {
	Name string
	// Description tells a model what the API is for.
	Description string
	BaseURL     string
	// AllowHTTP lets the credential travel unencrypted beyond loopback.
	AllowHTTP bool
	// RootCAs replaces the system's certificate authorities.
	RootCAs *x509.CertPool

	// Routes are like "GET /customers/*" and "GET /accounts/{owner}/notes?limit".
	Routes []string
	// AllowInWildcards may hold ":" and "$", by which many APIs name operations.
	AllowInWildcards string
	// Query, Headers and ReplyHeaders are the names that pass on every route.
	Query, Headers, ReplyHeaders []string
	// SetHeaders are sent with every call. They are not treated as secrets.
	SetHeaders map[string]string

	// The budgets of one run. Zero takes the default.
	MaxCalls, MaxConcurrent                       int
	MaxRequestBytes, MaxReplyBytes, MaxTotalBytes int64
	Timeout                                       time.Duration

	Credential Credential
}

// WithGrant defines a grant, beside those of the configuration file.
func WithGrant(g Grant) Option {
	add := func(c *engine.Config) error {
		err := g.Credential.err
		if err == nil {
			err = c.Grants.Add(broker.Definition{
				Name: g.Name, Description: g.Description, BaseURL: g.BaseURL, AllowHTTP: g.AllowHTTP, RootCAs: g.RootCAs,
				Routes: g.Routes, AllowInWildcards: g.AllowInWildcards,
				Query: g.Query, Headers: g.Headers, ReplyHeaders: g.ReplyHeaders, SetHeaders: g.SetHeaders,
				Budget: broker.Budget{
					Calls: g.MaxCalls, Concurrent: g.MaxConcurrent, Timeout: g.Timeout,
					RequestBytes: g.MaxRequestBytes, ReplyBytes: g.MaxReplyBytes, TotalBytes: g.MaxTotalBytes,
				},
				Credential: broker.Credential{Source: g.Credential.source, Header: g.Credential.header},
			})
		}
		if err != nil {
			return fault.Refuse(brig.ErrInvalidRequest, "grant %q: %w", g.Name, err)
		}
		return nil
	}
	return Option{func(s *setup.Settings) error { s.Adjust = append(s.Adjust, add); return nil }}
}

// A Credential is how a grant proves itself to its API: by default, as a bearer token. The zero value
// sends nothing.
type Credential struct {
	source broker.Source
	header string
	err    error
}

// InHeader sends the token as the whole value of a header, such as X-Api-Key.
func (c Credential) InHeader(name string) Credential {
	c.header = name
	return c
}

// A TokenRequest says which run a token is for.
type TokenRequest struct {
	Grant, Caller, Owner, Run string
	// Wall is the run's limit. A token should outlive it by a little.
	Wall time.Duration
}

// TokenFunc calls token before each run, and each call in a session, possibly for several at once.
// If it fails nothing runs; its error is found with errors.Is and errors.As, and kept out of messages.
func TokenFunc(token func(context.Context, TokenRequest) (string, error)) Credential {
	if token == nil {
		return Credential{err: errors.New("TokenFunc was given no function")}
	}
	return Credential{source: func(ctx context.Context, run broker.Run) (broker.Token, error) {
		value, err := token(ctx, TokenRequest{run.Grant, run.Caller, run.Owner, run.ID, run.Wall})
		if err != nil {
			return broker.Token{}, &broker.OpaqueError{Message: "its TokenFunc failed", Cause: err}
		}
		return broker.Token{Value: value}, nil
	}}
}

// StaticToken gives every run the same token. Prefer a credential that expires, where the API has one.
func StaticToken(token string) Credential {
	if token == "" {
		return Credential{err: errors.New("the static token is empty")}
	}
	return Credential{source: broker.Static(func() (string, error) { return token, nil })}
}

// JWT signs a short-lived token for each run: with HS256 for a []byte, or with Ed25519. An empty audience
// is the grant's name.
func JWT[Key []byte | ed25519.PrivateKey](key Key, audience string, scopes ...string) Credential {
	if _, ok := any(key).(ed25519.PrivateKey); len(key) == 0 || ok && len(key) != ed25519.PrivateKeySize {
		return Credential{err: errors.New("the JWT's key is empty, or not a whole Ed25519 key")}
	}
	key = slices.Clone(key)
	signer := broker.JWT{Key: func() (any, error) { return key, nil }, Audience: audience, Scopes: slices.Clone(scopes)}
	return Credential{source: signer.Token}
}
