package grantfile

import (
	"net/url"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2/clientcredentials"

	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/egress/broker"
)

const types = "jwt, oauth2, command, bearer or header"

type credentialTable config.Credential

func (t credentialTable) credential(d broker.Definition, f *config.File) (c broker.Credential, err error) {
	t.Type = strings.ToLower(t.Type)
	if err := t.check(); err != nil {
		return c, err
	}
	secret := broker.FromEnv(t.SecretEnv)
	if t.SecretFile != "" {
		secret = broker.FromFile(f.Resolve(t.SecretFile))
	}
	c = broker.Credential{Header: t.Header, Prefix: t.Prefix}
	switch t.Type {
	case "jwt":
		c.Source, err = t.jwt(secret)
	case "oauth2":
		c.Source, err = t.oauth2(secret, d)
	case "command":
		c.Source = broker.Command(t.Command, filepath.Clean(f.Resolve(".")), t.TTL.Duration)
	default:
		c.Source = broker.Static(secret)
	}
	return c, err
}

func (t credentialTable) check() error {
	if !slices.Contains([]string{"jwt", "oauth2", "command", "bearer", "header"}, t.Type) {
		return mistake("credential.type", "the credential's type is %q: use %s", t.Type, types)
	}
	for field, value := range reflect.ValueOf(t).Fields() {
		if only := strings.Fields(field.Tag.Get("for")); len(only) > 0 && !value.IsZero() && !slices.Contains(only, t.Type) {
			key := field.Tag.Get("toml")
			return mistake("credential."+key, "a credential of type %s has no %s", t.Type, key)
		}
	}
	switch {
	case t.TTL.Duration != 0 && t.TTL.Duration < 2*time.Second:
		return mistake("credential.ttl", "ttl must be at least 2s")
	case t.Type == "command" && (len(t.Command) == 0 || t.Command[0] == ""):
		return mistake("credential.command", `the credential needs a command, like ["./token.sh", "crm"]`)
	case t.Type != "command" && (t.SecretEnv == "") == (t.SecretFile == ""):
		return mistake("credential", "the credential needs one of secret_env and secret_file")
	case strings.ContainsAny(t.SecretEnv, "$= -"):
		return mistake("credential.secret_env", `secret_env takes a variable's name alone, like "CRM_SECRET"`)
	case t.Type == "header" && t.Header == "":
		return mistake("credential", `the credential needs a header's name, like header = "X-Api-Key"`)
	}
	return nil
}

func (t credentialTable) jwt(secret broker.Secret) (broker.Source, error) {
	signer := broker.JWT{Issuer: t.Issuer, Audience: t.Audience, KeyID: t.KeyID, Scopes: t.Scopes, TTL: t.TTL.Duration}
	switch strings.ToLower(t.Algorithm) {
	case "", "hs256":
		signer.Key = broker.HMACKey(secret)
	case "ed25519", "eddsa":
		signer.Key = broker.Ed25519Key(secret)
	default:
		return nil, mistake("credential.algorithm", "the algorithm is %q: use HS256 or Ed25519", t.Algorithm)
	}
	return signer.Token, nil
}

func (t credentialTable) oauth2(secret broker.Secret, d broker.Definition) (broker.Source, error) {
	if _, err := broker.ParseURL(t.TokenURL, d.AllowHTTP); err != nil {
		return nil, mistake("credential.token_url", "token_url %w", err)
	}
	if t.ClientID == "" {
		return nil, mistake("credential", "the credential needs a client_id")
	}
	flow := clientcredentials.Config{ClientID: t.ClientID, TokenURL: t.TokenURL, Scopes: t.Scopes}
	if t.Audience != "" {
		flow.EndpointParams = url.Values{"audience": {t.Audience}}
	}
	return broker.OAuth2(flow, secret, d.RootCAs), nil
}
