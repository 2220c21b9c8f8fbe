package e2bapi

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig/internal/sandbox/e2b/envd"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
)

type held struct {
	url, key, attempt  string
	SandboxID          string
	EnvdAccessToken    string
	TrafficAccessToken string
}

// ask sends every credential that h holds, aimed at a sandbox.
func (h held) ask(t *testing.T, id, route, body string) (int, string) {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequestWithContext(t.Context(), method, h.url+strings.Replace(path, "sandboxes/{id}", "sandboxes/"+id, 1), strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set(apiKeyHeader, h.key)
	req.Header.Set("Idempotency-Key", cmp.Or(h.attempt, "the same for all"))
	if !strings.Contains(path, "/sandboxes") {
		req.Header.Set(envd.SandboxHeader, id)
		req.Header.Set(envd.AccessHeader, h.EnvdAccessToken)
		req.Header.Set(envd.TrafficHeader, h.TrafficAccessToken)
	}
	if strings.HasPrefix(body, "\x00") {
		req.Header.Set("Content-Type", envd.StreamType)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if strings.HasSuffix(path, "/Start") || strings.HasSuffix(path, "/Connect") || strings.HasSuffix(path, "/WatchDir") {
		var first json.RawMessage
		_ = envd.Read(resp.Body, &first)
		return resp.StatusCode, string(first)
	}
	text, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text)
}

func open(t *testing.T, url, key string) held {
	t.Helper()
	h := held{url: url, key: key}
	status, text := h.ask(t, "", "POST /v2/sandboxes", `{"templateID": "base"}`)
	if json.Unmarshal([]byte(text), &h) != nil || status != http.StatusCreated {
		t.Fatal(status, text)
	}
	return h
}

type probe struct{ route, body string }

var probes = []probe{
	{"GET /sandboxes/{id}", ""},
	{"POST /sandboxes/{id}/connect", `{}`},
	{"POST /v2/sandboxes/{id}/connect", `{}`},
	{"POST /sandboxes/{id}/timeout", `{"timeout": 600}`},
	{"GET /health", ""},
	{"POST /filesystem.Filesystem/WatchDir", string(envd.Envelope(object{}))},
	{"POST /filesystem.Filesystem/CreateWatcher", `{}`},
	{"POST /filesystem.Filesystem/GetWatcherEvents", "{watcher}"},
	{"POST /filesystem.Filesystem/RemoveWatcher", "{watcher}"},
	{"POST /files?path=a", "secret"},
	{"GET /files?path=a", ""},
	{"POST /filesystem.Filesystem/Stat", `{"path": "a"}`},
	{"POST /filesystem.Filesystem/ListDir", `{}`},
	{"POST /filesystem.Filesystem/MakeDir", `{"path": "d"}`},
	{"POST /filesystem.Filesystem/Move", `{"source": "a", "destination": "b"}`},
	{"POST /filesystem.Filesystem/Remove", `{"path": "b"}`},
	{"POST /process.Process/Start", string(envd.Envelope(envd.StartRequest{Process: envd.Command{Cmd: "sleep", Args: []string{"999"}}}))},
	{"POST /process.Process/Connect", string(envd.Envelope(envd.ProcessRequest{Process: envd.Selector{PID: 1}}))},
	{"POST /process.Process/List", `{}`},
	{"POST /process.Process/Update", `{"process": {"pid": 1}}`},
	{"POST /process.Process/SendInput", `{"process": {"pid": 1}, "input": {"stdin": "aGk="}}`},
	{"POST /process.Process/StreamInput", string(envd.Envelope(object{"start": object{"process": object{"pid": 1}}}))},
	{"POST /process.Process/CloseStdin", `{"process": {"pid": 1}}`},
	{"POST /process.Process/SendSignal", `{"process": {"pid": 1}, "signal": 9}`},
	{"GET /sandboxes/{id}/metrics", ""},
	{"POST /execute", `{"code": "1"}`},
	{"GET /contexts", ""},
	{"POST /contexts", `{}`},
	{"POST /contexts/python/restart", ""},
	{"DELETE /contexts/python", ""},
	{"PUT /sandboxes/{id}/paused-retention", `{"pausedRetentionSeconds": 3600}`},
	{"POST /sandboxes/{id}/snapshots", `{}`},
	{"POST /sandboxes/{id}/fork", `{}`},
	{"POST /sandboxes/{id}/pause", `{}`},
	{"POST /sandboxes/{id}/resume", `{}`},
	{"DELETE /sandboxes/{id}", ""},
}

func TestOneCallerCannotReachAnothersSandbox(t *testing.T) {
	d := serve(t)
	key, err := d.AddAdmin("stranger") // whose rights do not reach this API
	if err != nil {
		t.Fatal(err)
	}
	url := d.Announced["e2b_url"]
	owner, stranger := open(t, url, d.Token), open(t, url, key)
	if again := open(t, url, d.Token); again != owner || stranger.SandboxID == owner.SandboxID {
		t.Fatalf("an idempotency key must find only its own caller's sandbox: %v, %v, %v", owner, again, stranger)
	}
	for _, route := range []string{"GET /sandboxes", "GET /v2/sandboxes"} {
		if _, text := stranger.ask(t, "", route, ""); strings.Contains(text, owner.SandboxID) || !strings.Contains(text, stranger.SandboxID) {
			t.Errorf("%s listed %s", route, text)
		}
	}
	nowhere := strings.Repeat("a", len(owner.SandboxID))
	_, watcher := owner.ask(t, owner.SandboxID, "POST /filesystem.Filesystem/CreateWatcher", `{}`)
	for _, p := range probes {
		p.body = strings.Replace(p.body, "{watcher}", watcher, 1)
		status, text := stranger.ask(t, owner.SandboxID, p.route, p.body)
		_, absent := stranger.ask(t, nowhere, p.route, p.body)
		if status != http.StatusNotFound && status != http.StatusBadGateway || strings.ReplaceAll(text, owner.SandboxID, nowhere) != absent {
			t.Errorf("%s: a stranger got %d %s, and for no sandbox %s", p.route, status, text, absent)
		}
		if status, text := (held{url: url}).ask(t, owner.SandboxID, p.route, p.body); status != http.StatusUnauthorized {
			t.Errorf("%s: no credentials got %d %s", p.route, status, text)
		}
		if status, text := owner.ask(t, owner.SandboxID, p.route, p.body); status >= 300 || strings.Contains(text, "error") {
			t.Errorf("%s: the owner got %d %s", p.route, status, text)
		}
	}
	for _, secret := range []string{d.Token, owner.EnvdAccessToken, owner.TrafficAccessToken} {
		if log := d.Log(); strings.Contains(log, secret) || !strings.Contains(log, "e2b POST /execute") {
			t.Errorf("want the routes in the log and no token:\n%s", log)
		}
	}
}

func TestEveryRouteOfASandboxIsProbed(t *testing.T) {
	source, err := os.ReadFile("api.go")
	routes := regexp.MustCompile(`a\.inside\("([^"]+)"|a\.control\("([^"]+)", a\.owned`).FindAllStringSubmatch(string(source), -1)
	if err != nil || len(routes) < 20 {
		t.Fatal(routes, err)
	}
	for _, match := range routes {
		route := strings.Replace(cmp.Or(match[1], match[2]), "contexts/{id}", "contexts/python", 1)
		probed := slices.ContainsFunc(probes, func(p probe) bool { return strings.TrimSuffix(p.route, "?path=a") == route })
		if !probed && !strings.HasSuffix(route, "{other}") {
			t.Errorf("%s has no probe", route)
		}
	}
}

func TestRevokingTheKeyEndsTheSandboxsTokens(t *testing.T) {
	d := serve(t)
	old := open(t, d.Announced["e2b_url"], d.Token)
	want := func(h held, want int) {
		t.Helper()
		if status, text := h.ask(t, old.SandboxID, "GET /health", ""); status != want {
			t.Errorf("want %d, got %d %s", want, status, text)
		}
	}
	want(old, http.StatusNoContent)
	key, err := d.AddToken("test")
	if err != nil {
		t.Fatal(err)
	}
	// Once the sandbox has ended, its tokens no longer lead to the key.
	if status, text := old.ask(t, old.SandboxID, "GET /health", ""); status != http.StatusUnauthorized && status != http.StatusBadGateway {
		t.Errorf("the revoked key's token got %d %s", status, text)
	}
	heir := open(t, old.url, key)
	want(heir, http.StatusBadGateway)
	if status, text := heir.ask(t, old.SandboxID, "POST /sandboxes/{id}/connect", `{}`); status != http.StatusNotFound {
		t.Errorf("a new key of the same name connected: %d %s", status, text)
	}
	if _, text := heir.ask(t, "", "GET /sandboxes", ""); strings.Contains(text, old.SandboxID) || !strings.Contains(text, heir.SandboxID) {
		t.Errorf("a new key of the same name listed %s", text)
	}
}

func TestAReadOnlySandboxHasOneUser(t *testing.T) {
	d := serveWith(t, "native", daemontest.Options{Config: "[e2b_api]\nread_only = true"})
	h := open(t, d.Announced["e2b_url"], d.Token)
	h.want(t, "POST /files?path=a&username=root", "", http.StatusUnprocessableEntity, "not writable")
	h.want(t, "POST /files?path=/etc/a&username=user", "", http.StatusBadRequest, "/etc/a")
	h.want(t, "POST /files?path=a&username=user", "", http.StatusOK, "/home/user/a")
}
