package conformance

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/golang-jwt/jwt/v5"

	"github.com/brig-sandbox/brig"
)

const (
	grantSecret = "a-fake-signing-key-for-the-grant-cases"
	// grantBase is a part of the API's address that nothing else could spell by chance.
	grantBase = "/unlisted-base"
)

// A grantAPI is the server behind the grants "crm" and "other-api". It takes only their JWTs.
type grantAPI struct {
	*httptest.Server
	next chan struct{} // lets a stream go on

	mu     sync.Mutex
	tokens []string
	paths  []string
}

// withGrants returns a T whose Runner has grants on a new API.
func (t *T) withGrants() (*T, *grantAPI) {
	api := &grantAPI{next: make(chan struct{}, 1)}
	api.Server = httptest.NewServer(http.StripPrefix(grantBase, api))
	t.Cleanup(api.Close)
	secret := filepath.Join(t.TempDir(), "secret")
	t.Check(os.WriteFile(secret, []byte(grantSecret), 0o600))
	return t.With(fmt.Sprintf(`
		[grants.crm]
		base_url = %[1]q
		routes = ["GET /customers/*?q", "POST /accounts/{owner}/notes", "GET /special/*"]
		callers = ["*"]
		timeout = "2m"
		credential = {type = "jwt", secret_file = %[2]q, ttl = "2m"}
		[grants.other-api]
		base_url = %[1]q
		routes = ["GET /audience"]
		callers = ["*"]
		credential = {type = "jwt", secret_file = %[2]q, ttl = "2m"}
		[grants.keyless]
		base_url = %[1]q
		routes = ["GET /"]
		callers = ["*"]
		credential = {type = "bearer", secret_file = %[3]q}
		[grants.reserved]
		base_url = %[1]q
		routes = ["GET /"]
		callers = ["somebody-else"]
	`, api.URL+grantBase, secret, secret+"-absent")), api
}

func granted(req brig.Request) brig.Request {
	req.Grants, req.Owner = []string{"crm", "other-api"}, "ann"
	return req
}

func (a *grantAPI) seen() (tokens, paths []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.tokens), slices.Clone(a.paths)
}

func (a *grantAPI) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	token, claims := strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer "), jwt.RegisteredClaims{}
	a.mu.Lock()
	a.tokens, a.paths = append(a.tokens, token), append(a.paths, req.URL.Path)
	a.mu.Unlock()
	if _, err := jwt.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return []byte(grantSecret), nil }); err != nil {
		http.Error(w, err.Error(), http.StatusUnauthorized)
		return
	}
	switch req.URL.Path {
	case "/audience":
		fmt.Fprint(w, claims.Audience[0])
	case "/accounts/ann/notes":
		body, _ := io.ReadAll(req.Body)
		w.Header().Set("Content-Type", req.Header.Get("Content-Type"))
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write(body)
	case "/special/echo":
		fmt.Fprint(w, req.Header)
	case "/special/moved":
		http.Redirect(w, req, a.URL+grantBase+"/customers/7", http.StatusFound)
	case "/special/drop":
		panic(http.ErrAbortHandler)
	case "/special/stream":
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: one\n")
		w.(http.Flusher).Flush()
		select {
		case <-a.next:
			fmt.Fprint(w, "data: two\n")
		case <-req.Context().Done():
		}
	default:
		_ = json.NewEncoder(w).Encode(map[string]string{"path": req.URL.Path, "q": req.FormValue("q"), "for": claims.Subject})
	}
}
