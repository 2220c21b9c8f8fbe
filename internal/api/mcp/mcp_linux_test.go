package mcp

import (
	"context"
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type args map[string]any

type model struct {
	*sdk.ClientSession
	t *testing.T
}

func connect(t *testing.T, transport sdk.Transport) model {
	t.Helper()
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(context.Background(), transport, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.Close() })
	return model{session, t}
}

func overStdio(t *testing.T, env []string, flags ...string) model {
	t.Helper()
	cmd := exec.Command(testenv.Binary(t, "brig"), append([]string{"mcp", "--config", os.DevNull}, flags...)...)
	cmd.Env, cmd.Stderr = append(append(os.Environ(), "BRIG_URL=", "BRIG_HOME="+t.TempDir()), env...), os.Stderr
	return connect(t, &sdk.CommandTransport{Command: cmd})
}

type headers map[string]string

func (h headers) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	for name, value := range h {
		r.Header.Set(name, value)
	}
	return http.DefaultTransport.RoundTrip(r)
}

func overHTTP(t *testing.T, d *daemontest.Daemon, token string, h headers) model {
	t.Helper()
	h["Authorization"] = "Bearer " + token
	return connect(t, &sdk.StreamableClientTransport{Endpoint: d.URL + "/mcp", HTTPClient: &http.Client{Transport: h}})
}

func (m model) call(tool string, in args, fails bool, pattern string) *sdk.CallToolResult {
	m.t.Helper()
	result, err := m.CallTool(m.t.Context(), &sdk.CallToolParams{Name: tool, Arguments: in})
	if err != nil {
		m.t.Fatal(err)
	}
	if text := result.Content[0].(*sdk.TextContent).Text; result.IsError != fails || !regexp.MustCompile("(?s)"+pattern).MatchString(text) {
		m.t.Fatalf("%s %v: want failure %t and %q, got %t and\n%s", tool, in, fails, pattern, result.IsError, text)
	}
	return result
}

func python(code string) args { return args{"language": "python", "code": code} }

func needsNative(t *testing.T) {
	testenv.Root(t)
	testenv.Tool(t, "python3", "apt install python3")
}

func TestASessionWithFilesAndImages(t *testing.T) {
	needsNative(t)
	m := overStdio(t, nil, "--provider", "native", "--max-chars", "300")
	m.call("execute_code", python("x = 40"), false, `^status: ok\nfresh: true\ntier: container\nrecord_sha256: [0-9a-f]{64}$`)
	m.call("execute_code", python("x + 2"), false, `fresh: false.*\[value\]\n42$`)
	m.call("execute_code", python("print('y' * 99999); 1/0"), true, `^status: error.*characters cut.*ZeroDivisionError`)
	m.call("execute_code", args{"language": "cobol", "code": "x"}, true, `cobol.*python.*Nothing ran`)
	m.call("execute_code", args{"language": "python", "code": "x", "min_tier": "process"}, true, `min_tier`)

	m.call("write_file", args{"path": "a/b.txt", "text": "x" + strings.Repeat("门", 101)}, false, `record_sha256: [0-9a-f]{64}.*304 bytes`)
	m.call("execute_code", python("len(open('a/b.txt').read())"), false, `\n102$`)
	m.call("read_file", args{"path": "a/b.txt"}, false, `\nx门{100}\n.*offset 301`)
	m.call("read_file", args{"path": "a/b.txt", "offset": 301}, false, `\]\n门$`)
	m.call("list_files", args{}, false, `directory \d+ "a"`)
	m.call("list_files", args{"path": "/box"}, false, `directory \d+ "a"`)
	m.call("write_file", args{"path": "/box/c", "text": "seen"}, false, `4 bytes`)
	m.call("read_file", args{"path": "/box/c"}, false, `seen$`)
	m.call("read_file", args{"path": "/box/../etc/passwd"}, true, `has ".."`)
	m.call("read_file", args{"path": "missing"}, true, `not_found`)
	m.call("write_file", args{"path": "../b", "text": "x"}, true, `invalid_request`)
	m.call("write_file", args{"path": "b", "base64": "?"}, true, `base64 is not valid`)
	m.call("write_file", args{"path": "b", "base64": "AAE="}, false, `2 bytes`)
	m.call("read_file", args{"path": "b", "offset": 0}, false, `2 bytes.*resource`)
	m.call("execute_code", args{"language": "Bash", "code": "cd a; head -c 8M /dev/zero > 'x y'"}, false, ``)
	got := m.call("read_file", args{"path": "a/x y"}, false, `resource`).Content[1].(*sdk.EmbeddedResource).Resource
	if got.URI != "brig://sandbox/box/a/x%20y" || string(got.Blob) != strings.Repeat("\x00", 8<<20) {
		t.Errorf("the resource is %s, of %d bytes", got.URI, len(got.Blob))
	}
	m.call("execute_code", args{"language": "sh", "code": "echo >> 'x y'"}, false, `fresh: false`)
	m.call("read_file", args{"path": "a/x y"}, true, `more than 8 MiB`)
	m.call("read_file", args{"path": "a/x y", "offset": 1}, true, `not UTF-8 text at offset 1`)

	const png = "\x89PNG\r\n\x1a\nrest"
	m.call("write_file", args{"path": "p.png", "base64": base64.StdEncoding.EncodeToString([]byte(png))}, false, ``)
	const show = "class P:\n def _repr_png_(self): return open(%s, 'rb').read()\nP()"
	for _, result := range []*sdk.CallToolResult{
		m.call("read_file", args{"path": "p.png"}, false, `image`),
		m.call("execute_code", python(strings.Replace(show, "%s", "'p.png'", 1)), false, `image/png`),
	} {
		if image, ok := result.Content[len(result.Content)-1].(*sdk.ImageContent); !ok || string(image.Data) != png {
			t.Errorf("no image in %v", result.Content)
		}
	}
	if result := m.call("execute_code", python(strings.Replace(show, "%s", "'b'", 1)), false, ``); len(result.Content) != 1 {
		t.Error("what only claims to be a PNG was sent as one")
	}

	m.call("reset_session", args{}, false, `destroyed`)
	m.call("execute_code", python("x"), true, `fresh: true.*NameError`)
}

func TestNothingRunsWithoutAProviderOrBelowTheFloor(t *testing.T) {
	js := args{"language": "javascript", "code": "6 * 7"}
	overStdio(t, nil).call("execute_code", js, true, `^error: disabled.*Nothing ran`)
	overStdio(t, nil, "--provider", "quickjs").call("execute_code", js, true, `^error: insufficient_isolation.*--min-tier`)
	overStdio(t, nil, "--provider", "quickjs", "--min-tier", "process").call("execute_code", js, false, `tier: process.*42$`)
}

func TestTheDaemonKeepsConversationsApart(t *testing.T) {
	needsNative(t)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.URL.Path) }))
	defer api.Close()
	d := daemontest.Start(t, daemontest.Options{Args: []string{"--provider", "native"},
		Config: "[grants.crm]\nbase_url = '" + api.URL + "'\nroutes = ['GET /accounts/{owner}']\ncallers = ['test']\n"})
	other, err := d.AddAdmin("other")
	if err != nil {
		t.Fatal(err)
	}
	as := func(owner, conversation string) headers {
		return headers{"Brig-Owner": owner, "Brig-Conversation": conversation}
	}
	overHTTP(t, d, d.Token, as("ann", "1")).call("execute_code", python("x = 42"), false, `fresh: true`)
	overHTTP(t, d, d.Token, as("ann", "1")).call("execute_code", python("x"), false, `42$`)
	overStdio(t, d.Env(), "--owner", "ann", "--conversation", "1").call("execute_code", python("x"), false, `42$`)
	for _, m := range []model{overHTTP(t, d, d.Token, as("bob", "1")), overHTTP(t, d, d.Token, as("ann", "2")), overHTTP(t, d, other, as("ann", "1"))} {
		m.call("execute_code", python("x"), true, `fresh: true.*NameError`)
	}
	overHTTP(t, d, d.Token, headers{"Brig-Min-Tier": "vm"}).call("execute_code", python("1"), true, `insufficient_isolation`)

	m := overHTTP(t, d, d.Token, headers{"Brig-Owner": "ann", "Brig-Grants": "crm"})
	m.call("execute_code", python("import host; print(host.get('crm', '/accounts/ann').text)"), false, `\n/accounts/ann$`)
	tools, err := m.ListTools(t.Context(), nil)
	described := regexp.MustCompile(`(?s)Languages: .*python.*GET /accounts/`)
	if err != nil || !slices.ContainsFunc(tools.Tools, func(tool *sdk.Tool) bool { return described.MatchString(tool.Description) }) {
		t.Errorf("the description lacks the languages or the routes: %v, %v", tools, err)
	} else if tools.CacheScope != "private" {
		t.Errorf("a caller's routes may be cached as %q", tools.CacheScope)
	}

	for _, c := range []struct {
		name, value string
		status      int
	}{
		{"Brig-Owner", "ann", 200}, {"Authorization", "Bearer wrong", 401}, {"Brig-Owner", "", 400},
		{"Brig-Conversation", "", 400}, {"Brig-Min-Tier", "strong", 400}, {"Brig-Grants", "pay", 403},
	} {
		h := headers{"Authorization": "Bearer " + d.Token, "Accept": "application/json, text/event-stream"}
		h[c.name] = c.value
		reply, err := (&http.Client{Transport: h}).Post(d.URL+"/mcp", "application/json", strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`))
		if err != nil {
			t.Fatal(err)
		}
		if reply.Body.Close(); reply.StatusCode != c.status {
			t.Errorf("%s: %q gave %d, want %d", c.name, c.value, reply.StatusCode, c.status)
		}
	}
}
