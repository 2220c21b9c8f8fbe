package mcp

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/brig-sandbox/brig/internal/testing/daemontest"
)

func serve(t *testing.T) *daemontest.Daemon {
	needsNative(t)
	return daemontest.Start(t, daemontest.Options{Args: []string{"--provider", "native"},
		Config: "[grants.crm]\nbase_url = 'http://127.0.0.1:1'\nroutes = ['GET /']\ncallers = ['test']\n"})
}

// send returns the status, the id of the connection and the body.
func send(t *testing.T, d *daemontest.Daemon, method, body string, h headers) (int, string, string) {
	req, _ := http.NewRequestWithContext(t.Context(), method, d.URL+"/mcp", strings.NewReader(body))
	req.Header = http.Header{"Authorization": {"Bearer " + d.Token}, "Accept": {"application/json, text/event-stream"}, "Content-Type": {"application/json"}}
	req.Host = h["Host"]
	reply, err := (&http.Client{Transport: h}).Do(req)
	if err != nil {
		return 0, "", err.Error()
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	return reply.StatusCode, reply.Header.Get(sessionHeader), string(text)
}

const (
	initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`
	listTools  = `{"jsonrpc":"2.0","id":2,"method":"tools/list"}`
)

func TestForeignOriginsAndUnknownConnectionsAreRefused(t *testing.T) {
	d := serve(t)
	want := func(status int, method, body string, h headers) {
		t.Helper()
		if got, _, text := send(t, d, method, body, h); got != status {
			t.Errorf("%s %v: want %d, got %d %.200s", method, h, status, got, text)
		}
	}
	for origin, status := range map[string]int{d.URL: 200, "https://other.test": 403, "null": 403, "": 403, "http://127.0.0.1:1": 403} {
		want(status, "POST", listTools, headers{"Origin": origin})
	}
	want(403, "POST", listTools, headers{"Origin": "http://rebound.test", "Host": "rebound.test"})
	want(200, "POST", listTools, headers{"Origin": "https://proxy.test", "Host": "proxy.test"})
	want(400, "POST", `{"jsonrpc":"2.0","id":2,"method":"ping","method":"tools/list"}`, headers{})

	_, id, _ := send(t, d, "POST", initialize, headers{})
	other, err := d.AddAdmin("other")
	if err != nil {
		t.Fatal(err)
	}
	for _, method := range []string{"POST", "DELETE"} {
		want(404, method, listTools, headers{sessionHeader: "made-up"})
		want(404, method, listTools, headers{sessionHeader: "A" + id})
		want(404, method, listTools, headers{sessionHeader: id, "Brig-Owner": "bob"})
		want(404, method, listTools, headers{sessionHeader: id, "Authorization": "Bearer " + other})
	}
	want(200, "POST", listTools, headers{sessionHeader: id})
	want(200, "DELETE", "", headers{sessionHeader: id})
	want(404, "POST", listTools, headers{sessionHeader: id})

	_, id, _ = send(t, d, "POST", initialize, headers{})
	if d.Token, err = d.AddToken("test"); err != nil {
		t.Fatal(err)
	}
	want(404, "POST", listTools, headers{sessionHeader: id})
}

func TestANotificationCancelsARun(t *testing.T) {
	d := serve(t)
	_, id, _ := send(t, d, "POST", initialize, headers{})
	answer := make(chan string)
	go func() {
		_, _, text := send(t, d, "POST", `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"execute_code",`+
			`"arguments":{"language":"python","code":"import time; time.sleep(999)"}}}`, headers{sessionHeader: id})
		answer <- text
	}()
	for {
		send(t, d, "POST", `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}`, headers{sessionHeader: id})
		select {
		case text := <-answer:
			if !strings.Contains(text, "canceled") {
				t.Errorf("the run went on: %.300s", text)
			}
			return
		case <-time.After(200 * time.Millisecond):
		}
	}
}

func TestAClientWithoutConnectionsKeepsStateByAHandle(t *testing.T) {
	d := serve(t)
	m := overHTTP(t, d, d.Token, headers{})
	if revision := m.InitializeResult().ProtocolVersion; revision < "2026-07-28" {
		t.Fatalf("the client speaks %s", revision)
	}
	open := func() string {
		opened := m.call("open_sandbox", args{}, false, `\nsandbox: \S+$`)
		handle := opened.StructuredContent.(map[string]any)["sandbox"].(string)
		if !strings.HasSuffix(opened.Content[0].(*sdk.TextContent).Text, handle) {
			t.Errorf("the text lacks the handle %q", handle)
		}
		return handle
	}
	in := func(handle string, a args) args { a["sandbox"] = handle; return a }
	one, two := open(), open()
	m.call("write_file", in(one, args{"path": "n", "text": "40"}), false, `2 bytes`)
	m.call("execute_code", in(one, python("x = int(open('n').read())")), false, `fresh: true`)
	overHTTP(t, d, d.Token, headers{}).call("execute_code", in(one, python("x + 2")), false, `fresh: false.*42$`)
	m.call("read_file", in(one, args{"path": "n"}), false, `40$`)
	m.call("list_files", in(one, args{}), false, `file 2 "n"`)
	m.call("execute_code", in(two, python("x")), true, `NameError`)
	m.call("execute_code", python("x"), true, `NameError`)
	m.call("read_file", args{"path": "n"}, true, `sandbox`)
	m.call("execute_code", args{"language": "python", "code": "x", "Sandbox": one}, true, `Sandbox`)

	other, err := d.AddAdmin("other")
	if err != nil {
		t.Fatal(err)
	}
	for _, stranger := range []model{
		overHTTP(t, d, other, headers{}), overHTTP(t, d, d.Token, headers{"Brig-Owner": "bob"}), overHTTP(t, d, d.Token, headers{"Brig-Grants": "crm"}),
	} {
		stranger.call("read_file", in(one, args{"path": "n"}), true, `not_found.*open_sandbox`)
	}
	m.call("read_file", in(one[:strings.LastIndexByte(one, '-')], args{"path": "n"}), true, `not_found.*open_sandbox`)
	overHTTP(t, d, d.Token, headers{"Brig-Min-Tier": "vm"}).call("read_file", in(one, args{"path": "n"}), true, `insufficient_isolation`)
	m.call("close_sandbox", in(one, args{}), false, `destroyed`)
	m.call("execute_code", in(one, python("x")), true, `not_found.*has ended`)
}
