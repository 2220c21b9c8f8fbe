package e2bapi

import (
	"encoding/json"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/brig-sandbox/brig/internal/sandbox/e2b/envd"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func (h held) want(t *testing.T, route, body string, status int, words string) string {
	t.Helper()
	got, text := h.ask(t, h.SandboxID, route, body)
	if got != status || !strings.Contains(text, words) {
		t.Fatalf("%s: want %d and %s, got %d %s", route, status, words, got, text)
	}
	return text
}

func create(t *testing.T, d *daemontest.Daemon, body string) held {
	t.Helper()
	h := held{url: d.Announced["e2b_url"], key: d.Token, attempt: body}
	testenv.Check(t, json.Unmarshal([]byte(h.want(t, "POST /v2/sandboxes", body, http.StatusCreated, "")), &h))
	return h
}

func stop(t *testing.T, d *daemontest.Daemon) {
	testenv.Check(t, d.Process.Signal(syscall.SIGTERM))
	testenv.Check(t, d.Wait())
}

const owned = `{"templateID": "base", "envVars": {"A": "kept"}, "metadata": {"brig.owner": "ann", "job": "7"}}`

func TestSandboxesOutliveADaemonsRestart(t *testing.T) {
	config := configuration(t)
	d := serveWith(t, "native", daemontest.Options{Config: config, Home: t.TempDir()})
	running, paused := create(t, d, owned), create(t, d, `{"templateID": "base"}`)
	ruled := create(t, d, `{"templateID": "base", "network": {"allowOut": ["docs.test"]}}`)
	running.want(t, "POST /files?path=a", "written", http.StatusOK, "")
	running.want(t, "POST /contexts", `{"cwd": "/tmp"}`, http.StatusOK, "")
	paused.want(t, "POST /sandboxes/{id}/pause", "", http.StatusNoContent, "")
	var before struct{ EndAt string }
	testenv.Check(t, json.Unmarshal([]byte(running.want(t, "GET /sandboxes/{id}", "", http.StatusOK, "")), &before))
	stop(t, d)

	widened := strings.Replace(config, `allow = ["docs.test`, `allow = ["more.test", "docs.test`, 1)
	d = serveWith(t, "native", daemontest.Options{Config: widened, Home: d.Home, Token: d.Token})
	running.url, paused.url, ruled.url = d.Announced["e2b_url"], d.Announced["e2b_url"], d.Announced["e2b_url"]
	running.want(t, "GET /v2/sandboxes?state=running", "", http.StatusOK, `"job":"7"`)
	running.want(t, "GET /files?path=a", "", http.StatusOK, "written")
	running.want(t, "GET /contexts", "", http.StatusOK, `"/tmp"`)
	running.want(t, "POST /execute", `{"code": "import os; os.getenv('A')"}`, http.StatusOK, "kept")
	running.want(t, "GET /sandboxes/{id}", "", http.StatusOK, before.EndAt)
	paused.want(t, "GET /contexts", "", http.StatusBadGateway, "paused")
	paused.want(t, "POST /sandboxes/{id}/connect", "", http.StatusCreated, paused.EnvdAccessToken)
	paused.want(t, "GET /contexts", "", http.StatusOK, "python")
	ruled.want(t, "GET /contexts", "", http.StatusForbidden, "rules deny")
	ruled.want(t, "DELETE /sandboxes/{id}", "", http.StatusNoContent, "")
}

func TestSandboxesOutliveAGatewaysRestart(t *testing.T) {
	config := configuration(t)
	f := launchFleet(t, "", config)
	d := joinAsGateway(t, f, config)
	h := create(t, d, owned)
	h.want(t, "POST /process.Process/Start", string(envd.Envelope(envd.StartRequest{Process: envd.Command{Cmd: "cat"}, Tag: "echo"})), http.StatusOK, "pid")
	h.want(t, "POST /execute", `{"code": "x = 6"}`, http.StatusOK, "end_of_execution")
	stop(t, d)

	h.url = joinAsGateway(t, f, config).Announced["e2b_url"]
	h.want(t, "GET /sandboxes/{id}", "", http.StatusOK, h.EnvdAccessToken)
	h.want(t, "POST /execute", `{"code": "'%d!' % (x * 7)"}`, http.StatusOK, "42!")
	h.want(t, "POST /process.Process/List", `{}`, http.StatusOK, `"tag":"echo"`)

	// This fleet has no JetStream.
	h.want(t, "GET /v2/sandboxes", "", http.StatusOK, `"brig.keeps":"none"`)
	h.want(t, "POST /sandboxes/{id}/pause", "", http.StatusUnprocessableEntity, "JetStream")
	h.attempt = "another"
	h.want(t, "POST /v2/sandboxes", `{"templateID": "base", "autoPause": true}`, http.StatusUnprocessableEntity, "JetStream")
}
