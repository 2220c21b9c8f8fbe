package broker

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/brig-sandbox/brig/internal/base/bom"
)

// A Secret is read each time that it is needed, so it can be rotated, and one that is missing stops only
// the runs that name its grant.
type Secret func() (string, error)

// FromEnv reads a secret from an environment variable.
func FromEnv(name string) Secret {
	return func() (string, error) {
		if value := strings.TrimSpace(os.Getenv(name)); value != "" {
			return value, nil
		}
		return "", errors.New("the variable that secret_env names is not set where brig runs" + mention(name))
	}
}

// mention shows a variable's name, unless it may be a secret that was written in its place.
func mention(name string) string {
	if strings.ToUpper(name) != name || len(name) > 15 && !strings.Contains(name, "_") {
		return ""
	}
	return ": set " + name
}

// FromFile reads a secret from a file.
func FromFile(name string) Secret {
	return func() (string, error) {
		data, err := os.ReadFile(name)
		if err == nil {
			data, err = bom.Decode(data)
		}
		if err != nil {
			return "", fmt.Errorf("reading secret_file: %w", cmp.Or(errors.Unwrap(err), err))
		}
		if data = bytes.TrimSpace(data); len(data) == 0 {
			return "", errors.New("secret_file is empty")
		}
		return string(data), nil
	}
}

// Static gives every run the secret itself.
func Static(secret Secret) Source {
	return func(context.Context, Run) (Token, error) {
		value, err := secret()
		return Token{Value: value}, err
	}
}

// JWT signs tokens.
type JWT struct {
	// Key returns a []byte for HS256, or an ed25519.PrivateKey.
	Key              func() (any, error)
	Issuer, Audience string
	KeyID            string
	Scopes           []string
	// TTL is the most that a token lives.
	TTL time.Duration
}

// HMACKey reads a secret as a key for HS256.
func HMACKey(secret Secret) func() (any, error) {
	return func() (any, error) {
		text, err := secret()
		if strings.HasPrefix(text, "-----BEGIN") {
			return nil, errors.New(`the secret is a PEM key: set algorithm = "Ed25519"`)
		}
		return []byte(text), err
	}
}

// Ed25519Key reads a secret as a private key in PEM.
func Ed25519Key(secret Secret) func() (any, error) {
	return func() (any, error) {
		text, err := secret()
		if err != nil {
			return nil, err
		}
		key, err := jwt.ParseEdPrivateKeyFromPEM([]byte(text))
		if err != nil {
			return nil, errors.New(`the secret is not an Ed25519 private key in PEM: make one with "openssl genpkey -algorithm ed25519"`)
		}
		return key, nil
	}
}

// Token is a Source.
func (j JWT) Token(_ context.Context, run Run) (Token, error) {
	const slack = 5 * time.Second // for the sandbox's start, and the API's clock
	key, err := j.Key()
	if err != nil {
		return Token{}, err
	}
	now := time.Now()
	expires := now.Add(min(cmp.Or(j.TTL, 30*time.Second), run.Wall+slack)).Truncate(time.Second)
	claims := jwt.MapClaims{
		"iss": cmp.Or(j.Issuer, "brig"), "aud": cmp.Or(j.Audience, run.Grant), "iat": now.Unix(), "exp": expires.Unix(),
		"jti": rand.Text(), "caller": run.Caller, "run": run.ID,
	}
	if run.Owner != "" {
		claims["sub"], claims["owner"] = run.Owner, run.Owner
	}
	if len(j.Scopes) > 0 {
		claims["scope"] = strings.Join(j.Scopes, " ")
	}
	var method jwt.SigningMethod = jwt.SigningMethodHS256
	if _, ok := key.(ed25519.PrivateKey); ok {
		method = jwt.SigningMethodEdDSA
	}
	token := jwt.NewWithClaims(method, claims)
	if j.KeyID != "" {
		token.Header["kid"] = j.KeyID
	}
	value, err := token.SignedString(key)
	return Token{value, expires}, err
}

// OAuth2 fetches a token for each run with the client credentials flow. The config's secret is ignored.
func OAuth2(config clientcredentials.Config, secret Secret, roots *x509.CertPool) Source {
	client := &http.Client{
		Transport:     &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true, IdleConnTimeout: 30 * time.Second},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return func(ctx context.Context, _ Run) (_ Token, err error) {
		config := config
		if config.ClientSecret, err = secret(); err != nil {
			return Token{}, err
		}
		token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
		if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
			return Token{}, fmt.Errorf("the token endpoint refused, with status %d: check client_id, the secret and scopes", refused.Response.StatusCode)
		}
		if err != nil {
			return Token{}, fmt.Errorf("the token endpoint gave no token: %s", trouble(err))
		}
		return Token{token.AccessToken, token.Expiry}, nil
	}
}

// Command takes each run's token from a program's output. What it writes to stderr is discarded, since
// that may hold secrets.
func Command(argv []string, dir string, ttl time.Duration) Source {
	return func(ctx context.Context, run Run) (Token, error) {
		var out tokenBuffer
		cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
		cmd.Dir, cmd.Stdout, cmd.WaitDelay = dir, &out, time.Second
		cmd.Env = append(cmd.Environ(), "BRIG_GRANT="+run.Grant, "BRIG_CALLER="+run.Caller, "BRIG_OWNER="+run.Owner, "BRIG_RUN="+run.ID)
		started := time.Now()
		if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
			return Token{}, fmt.Errorf("its command failed (%w): run it by hand to see why", cmp.Or(ctx.Err(), err))
		}
		token := Token{Value: string(out)}
		if ttl > 0 {
			token.Expires = started.Add(ttl)
		}
		return token, nil
	}
}

type tokenBuffer []byte

func (b *tokenBuffer) Write(p []byte) (int, error) {
	if len(*b)+len(p) > maxTokenBytes {
		return 0, errors.New("it printed more than a token")
	}
	*b = append(*b, p...)
	return len(p), nil
}
