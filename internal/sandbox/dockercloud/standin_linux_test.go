package dockercloud_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// tokenLife is short, so that most sandboxes outlive several tokens.
const tokenLife = 2 * time.Second

type object = map[string]any

// A cloud stands in for version 1 of the published API, as far as the provider uses it. Like the real
// one it refuses unknown fields, wants tags and idempotency keys, pages its lists and ends its tokens.
type cloud struct {
	url, secret, dir string
	open             func() bool

	mu        sync.Mutex
	sandboxes map[string]*machine
	replays   map[string]*machine
	tokens    map[string]token
	// expired counts the calls that met the end of a token.
	expired int
}

// A token's audience is a sandbox's id, or empty for the account.
type token struct {
	audience string
	end      time.Time
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	reply(w, status, object{"code": code, "message": message, "details": []any{}})
}

func decoded(w http.ResponseWriter, r *http.Request, v any) bool {
	in := json.NewDecoder(r.Body)
	in.DisallowUnknownFields()
	err := in.Decode(v)
	if err != nil {
		refuse(w, http.StatusBadRequest, "invalidArgument", err.Error())
	}
	return err == nil
}

func (c *cloud) handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v2/auth/token", c.signIn)
	for route, handle := range map[string]func(http.ResponseWriter, *http.Request, *machine){
		"POST ": c.create, "GET ": c.list, "GET /{id}": c.get, "DELETE /{id}": c.delete,
		"GET /{id}/network-policies": c.policies, "POST /{id}/endpoint-credentials": c.credential,
	} {
		mux.HandleFunc(strings.Replace(route, " ", " /sandboxes/v1/sandboxes", 1), func(w http.ResponseWriter, r *http.Request) {
			c.mu.Lock()
			defer c.mu.Unlock()
			if m, _, ok := c.admit(w, r, ""); ok {
				handle(w, r, m)
			}
		})
	}
	for route, handle := range map[string]func(*machine, http.ResponseWriter, *http.Request, time.Time){
		"POST /files/upload": (*machine).upload, "POST /processes": (*machine).start,
		"GET /processes/one": (*machine).describeProcess, "GET /processes/one/interact": (*machine).interact,
	} {
		mux.HandleFunc(strings.Replace(route, " ", " /endpoints/{id}/v1", 1), func(w http.ResponseWriter, r *http.Request) {
			c.mu.Lock()
			m, end, ok := c.admit(w, r, r.PathValue("id"))
			c.mu.Unlock()
			if ok {
				handle(m, w, r, end)
			}
		})
	}
	return mux
}

func (c *cloud) admit(w http.ResponseWriter, r *http.Request, audience string) (*machine, time.Time, bool) {
	t, known := c.tokens[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
	m := c.sandboxes[r.PathValue("id")]
	switch {
	case !known || t.audience != audience:
		refuse(w, http.StatusForbidden, "permissionDenied", "the token is not for this")
	case time.Now().After(t.end):
		c.expired++
		refuse(w, http.StatusUnauthorized, "unauthenticated", "the token has expired")
	case m == nil && r.PathValue("id") != "":
		refuse(w, http.StatusNotFound, "notFound", "sandbox not found")
	default:
		return m, t.end, true
	}
	return nil, t.end, false
}

func (c *cloud) issue(audience string) (string, time.Time) {
	value, end := rand.Text(), time.Now().Add(tokenLife)
	c.tokens[value] = token{audience, end}
	return value, end
}

func (c *cloud) signIn(w http.ResponseWriter, r *http.Request) {
	var in struct{ Identifier, Secret string }
	if !decoded(w, r, &in) {
		return
	}
	if in.Identifier != "someone" || in.Secret != c.secret {
		refuse(w, http.StatusUnauthorized, "unauthenticated", "wrong credentials")
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	value, _ := c.issue("")
	reply(w, http.StatusOK, object{"access_token": value})
}

func (m *machine) etag() string { return strconv.Quote(strconv.Itoa(m.version)) }

func (c *cloud) describe(m *machine) object {
	core := object{"status": "creating", "etag": m.etag(), "labels": m.labels}
	if m.version > 1 {
		core["status"], core["endpoint"] = "running", object{"uri": c.url + "/endpoints/" + m.id, "protocol": "http"}
	}
	return object{"name": "sandboxes/" + m.id, "uid": m.id, "core": core}
}

func (c *cloud) create(w http.ResponseWriter, r *http.Request, _ *machine) {
	var in struct {
		ImageRef        string
		Labels          map[string]string
		Platform        struct{ OS, Architecture string }
		NetworkPolicies []struct{ Mode string }
		Features        struct {
			Timeouts struct {
				Timeout, OnTimeout string
				AutoResume         bool
			}
		}
	}
	if !decoded(w, r, &in) {
		return
	}
	if life, _ := strconv.Atoi(strings.TrimSuffix(in.Features.Timeouts.Timeout, "s")); life <= 0 || in.Features.Timeouts.OnTimeout != "delete" {
		refuse(w, http.StatusBadRequest, "invalidArgument", "this stand-in wants every sandbox to end by itself")
		return
	}
	key := r.Header.Get("Idempotency-Key")
	m := c.replays[key]
	if m == nil || key == "" {
		var err error
		if m, err = newMachine(c.dir, len(c.replays)); err != nil {
			refuse(w, http.StatusInternalServerError, "internal", err.Error())
			return
		}
		m.labels, m.denyAll = in.Labels, len(in.NetworkPolicies) == 1 && in.NetworkPolicies[0].Mode == "denyAll"
		c.sandboxes[m.id], c.replays[key] = m, m
	}
	reply(w, http.StatusAccepted, c.describe(m))
}

// get changes the sandbox on its first reads, so that it has to be polled and its tag goes stale.
func (c *cloud) get(w http.ResponseWriter, _ *http.Request, m *machine) {
	w.Header().Set("ETag", m.etag())
	reply(w, http.StatusOK, c.describe(m))
	m.version = min(m.version+1, 4)
}

func (c *cloud) list(w http.ResponseWriter, r *http.Request, _ *machine) {
	page := object{}
	for _, id := range slices.Sorted(maps.Keys(c.sandboxes)) {
		if id > r.URL.Query().Get("pageToken") {
			page = object{"sandboxes": []object{c.describe(c.sandboxes[id])}, "nextPageToken": id}
			break
		}
	}
	reply(w, http.StatusOK, page)
}

func (c *cloud) delete(w http.ResponseWriter, r *http.Request, m *machine) {
	switch r.Header.Get("If-Match") {
	case "":
		refuse(w, http.StatusPreconditionRequired, "failedPrecondition", "etag_required")
	case m.etag():
		delete(c.sandboxes, m.id)
		m.destroy()
		w.WriteHeader(http.StatusNoContent)
	default:
		refuse(w, http.StatusPreconditionFailed, "failedPrecondition", "etag_mismatch")
	}
}

func (c *cloud) policies(w http.ResponseWriter, _ *http.Request, m *machine) {
	effective := object{"mode": "allowAll"}
	if m.denyAll {
		effective["mode"] = "denyAll"
	}
	if c.open() {
		effective["allowNetworks"] = []object{{"network": "example.test"}}
	}
	reply(w, http.StatusOK, object{"effective": effective, "exact": object{"revision": "1"}})
}

func (c *cloud) credential(w http.ResponseWriter, r *http.Request, m *machine) {
	var in struct{ Permissions []string }
	if !decoded(w, r, &in) {
		return
	}
	if !slices.Contains(in.Permissions, "sandboxesExec") {
		refuse(w, http.StatusBadRequest, "invalidArgument", fmt.Sprint("permissions ", in.Permissions))
		return
	}
	value, end := c.issue(m.id)
	reply(w, http.StatusOK, object{"token": value, "expireTime": end, "permissions": in.Permissions, "sandbox": "sandboxes/" + m.id})
}
