package local_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/local"
)

// callWith runs code that makes one call with the credential, and returns the headers that the API saw.
func callWith(t *testing.T, credential local.Credential) (http.Header, error) {
	t.Helper()
	seen := make(chan http.Header, 1)
	api := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) { seen <- req.Header }))
	defer api.Close()
	runner, err := local.New(local.WithProviders("quickjs"), local.WithHome(t.TempDir()),
		local.WithGrant(local.Grant{Name: "crm", BaseURL: api.URL, Routes: []string{"GET /{owner}"}, Credential: credential}))
	if err != nil {
		return nil, err
	}
	defer runner.Close()
	res, err := runner.Run(t.Context(), brig.Request{Language: "js", Code: `await host.get("crm", "/ann")`, Grants: []string{"crm"}, Owner: "ann"})
	if err != nil {
		return nil, err
	}
	if len(seen) != 1 {
		t.Fatalf("no call arrived: %+v", res)
	}
	return <-seen, nil
}

func TestTokenFunc(t *testing.T) {
	header, err := callWith(t, local.TokenFunc(func(_ context.Context, r local.TokenRequest) (string, error) {
		return r.Grant + "-" + r.Caller + "-" + r.Owner, nil
	}).InHeader("X-Key"))
	if got := header.Get("X-Key"); err != nil || got != "crm-local-ann" {
		t.Errorf("got %q, %v", got, err)
	}
	sealed := errors.New("vault.internal is sealed")
	_, err = callWith(t, local.TokenFunc(func(context.Context, local.TokenRequest) (string, error) { return "", sealed }))
	if !brig.NothingRan(err) || !errors.Is(err, sealed) || strings.Contains(err.Error(), "vault") {
		t.Errorf("got %v", err)
	}
}

func TestJWTAndStaticToken(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	secret := []byte("a-fake-secret-of-thirty-two-bytes")
	for _, c := range []struct {
		credential local.Credential
		key        any
	}{{local.JWT(private, "api"), public}, {local.JWT(secret, "api"), secret}} {
		header, err := callWith(t, c.credential)
		if err == nil {
			token := strings.TrimPrefix(header.Get("Authorization"), "Bearer ")
			_, err = jwt.Parse(token, func(*jwt.Token) (any, error) { return c.key, nil }, jwt.WithAudience("api"), jwt.WithSubject("ann"))
		}
		if err != nil {
			t.Errorf("with a %T: %v", c.key, err)
		}
	}
	if header, err := callWith(t, local.StaticToken("fake-key")); header.Get("Authorization") != "Bearer fake-key" {
		t.Errorf("got %v, %v", header, err)
	}
	for _, bad := range []local.Credential{local.JWT(private[:32], ""), local.StaticToken(""), local.StaticToken("k").InHeader("Host")} {
		if _, err := callWith(t, bad); !errors.Is(err, brig.ErrInvalidRequest) {
			t.Errorf("got %v", err)
		}
	}
}
