package grantfile

import (
	"bufio"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/egress/broker"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

const secret = "a-fake-secret-of-thirty-two-bytes"

// A site is an API behind TLS, with a token endpoint, and a grant on it.
type site struct {
	*testing.T
	dir  string
	box  *broker.Box
	seen chan http.Header
}

func newSite(t *testing.T, credential string) *site {
	t.Setenv("TEST_SECRET", secret)
	s := &site{T: t, dir: t.TempDir(), seen: make(chan http.Header, 1)}
	var issued atomic.Int32
	api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		id, password, _ := req.BasicAuth()
		switch {
		case req.URL.Path == "/a":
			s.seen <- req.Header
		case req.URL.Path == "/moved":
			http.Redirect(w, req, "/token", http.StatusTemporaryRedirect)
		case id == "brig" && password == secret && req.FormValue("grant_type") == "client_credentials":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"access_token": "issued-%d-%s-%s", "expires_in": 60}`, issued.Add(1), req.FormValue("scope"), req.FormValue("audience"))
		default:
			http.Error(w, req.Host+" does not know "+password+req.FormValue("client_secret"), http.StatusUnauthorized)
		}
	}))
	t.Cleanup(api.Close)
	s.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: api.Certificate().Raw})))
	text := "[grants.crm]\nbase_url = 'API'\nca_file = 'ca.pem'\nroutes = ['GET /a']\n[grants.crm.credential]\n" + credential
	set, err := load(filepath.Join(s.dir, "c.toml"), strings.ReplaceAll(text, "API", api.URL))
	s.check(err)
	s.box, err = set.Box("local", "ann", []string{"crm"})
	s.check(err)
	return s
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) write(name, text string) {
	s.check(os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

// call returns the headers that the API is sent.
func (s *site) call() http.Header {
	s.Helper()
	ours, theirs := net.Pipe()
	defer ours.Close()
	go s.box.Serve("crm", theirs)
	fmt.Fprint(ours, "GET /a HTTP/1.1\r\n\r\n")
	res, err := http.ReadResponse(bufio.NewReader(ours), nil)
	if s.check(err); res.StatusCode != http.StatusOK {
		s.Fatal(res.Status, res.Header)
	}
	return <-s.seen
}

// run returns the value of a header in a run's one call.
func (s *site) run(id string, wall time.Duration, header string) string {
	s.Helper()
	end, err := s.box.Begin(s.Context(), id, wall)
	s.check(err)
	defer end()
	return s.call().Get(header)
}

func (s *site) claims(authorization string, key any, options ...jwt.ParserOption) (jwt.MapClaims, error) {
	claims := jwt.MapClaims{}
	_, err := jwt.ParseWithClaims(strings.TrimPrefix(authorization, "Bearer "), claims, func(*jwt.Token) (any, error) { return key, nil }, options...)
	return claims, err
}

func TestEachRunHasItsOwnShortLivedJWT(t *testing.T) {
	s := newSite(t, "type = 'jwt'\nsecret_env = 'TEST_SECRET'\nscopes = ['read', 'write']")
	first, second := s.run("run-1", time.Hour, "Authorization"), s.run("run-2", 10*time.Second, "Authorization")
	for token, want := range map[string]string{first: "run-1 30", second: "run-2 15"} {
		c, err := s.claims(token, []byte(secret), jwt.WithAudience("crm"), jwt.WithSubject("ann"), jwt.WithIssuer("brig"))
		s.check(err)
		got := fmt.Sprintln(c["caller"], c["owner"], c["scope"], c["run"], c["exp"].(float64)-c["iat"].(float64))
		if got != "local ann read write "+want+"\n" {
			t.Errorf("the claims are %v", c)
		}
		later := jwt.WithTimeFunc(func() time.Time { return time.Now().Add(31 * time.Second) })
		if _, err := s.claims(token, []byte(secret), later); !errors.Is(err, jwt.ErrTokenExpired) {
			t.Errorf("31 s after its run: %v", err)
		}
	}
}

func TestTokenIsRenewedDuringALongRun(t *testing.T) {
	s := newSite(t, "type = 'jwt'\nsecret_env = 'TEST_SECRET'\nttl = '2s'")
	end, err := s.box.Begin(t.Context(), "run-1", time.Hour)
	s.check(err)
	defer end()
	first := s.call().Get("Authorization")
	time.Sleep(1100 * time.Millisecond)
	if s.call().Get("Authorization") == first {
		t.Error("the token was kept past half of its life")
	}
}

func TestEd25519(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	der, _ := x509.MarshalPKCS8PrivateKey(private)
	s := newSite(t, "type = 'jwt'\nalgorithm = 'Ed25519'\nsecret_file = 'key.pem'\naudience = 'billing'")
	s.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})))
	_, err := s.claims(s.run("run-1", time.Minute, "Authorization"), public, jwt.WithAudience("billing"))
	s.check(err)
}

const oauth2 = "type = 'oauth2'\nsecret_env = 'TEST_SECRET'\nscopes = ['read']\naudience = 'crm'\n"

func TestOtherCredentials(t *testing.T) {
	testenv.Tool(t, "sh", "install a POSIX shell")
	for _, c := range []struct{ table, header, first, second string }{
		{oauth2 + "token_url = 'API/token'\nclient_id = 'brig'", "Authorization", "Bearer issued-1-read-crm", "Bearer issued-2-read-crm"},
		{"type = 'command'\ncommand = ['sh', 'token.sh']", "Authorization", "Bearer crm-local-ann-1", "Bearer crm-local-ann-2"},
		{"type = 'bearer'\nsecret_env = 'TEST_SECRET'", "Authorization", "Bearer " + secret, "Bearer " + secret},
		{"type = 'header'\nheader = 'X-Key'\nprefix = 'key='\nsecret_file = 'key'", "X-Key", "key=first", "key=rotated"},
	} {
		s := newSite(t, c.table)
		s.write("token.sh", "echo $BRIG_GRANT-$BRIG_CALLER-$BRIG_OWNER-$BRIG_RUN")
		s.write("key", "\ufefffirst\r\n")
		first := s.run("1", time.Minute, c.header)
		s.write("key", "rotated")
		if second := s.run("2", time.Minute, c.header); first != c.first || second != c.second {
			t.Errorf("%s:\nsent %q and %q", c.table, first, second)
		}
	}
}

func TestWithoutACredentialNothingRuns(t *testing.T) {
	for table, want := range map[string]string{
		"type = 'bearer'\nsecret_env = 'TEST_UNSET'":                                "set TEST_UNSET",
		"type = 'jwt'\nsecret_file = 'absent'":                                      "reading secret_file",
		"type = 'jwt'\nalgorithm = 'EdDSA'\nsecret_env = 'TEST_SECRET'":             "not an Ed25519 private key",
		oauth2 + "token_url = 'API/token'\nclient_id = 'other'":                     "status 401",
		oauth2 + "token_url = 'API/moved'\nclient_id = 'brig'":                      "status 307",
		"type = 'command'\ncommand = ['sh', '-c', 'echo $TEST_SECRET >&2; exit 3']": "exit status 3",
		"type = 'command'\ncommand = ['sh', '-c', 'echo a; echo $TEST_SECRET']":     "one line",
		"type = 'command'\ncommand = ['true']":                                      "it is empty",
		"type = 'command'\ncommand = ['yes']":                                       "its command failed",
	} {
		_, err := newSite(t, table).box.Begin(t.Context(), "1", time.Minute)
		if text := fmt.Sprint(err); !brig.NothingRan(err) || !strings.Contains(text, want) || strings.Contains(text, secret) || strings.Contains(text, "127.0.0.1") {
			t.Errorf("%s:\n got %v\nwant %s", table, err, want)
		}
	}
}
