package e2bapi

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/e2b/envd"
	"github.com/brig-sandbox/brig/receipt"
)

func TestACommandsCallsToGrantsHaveAReceipt(t *testing.T) {
	d := serve(t)
	h := held{url: d.Announced["e2b_url"], key: d.Token}
	status, text := h.ask(t, "", "POST /sandboxes", `{"templateID": "base", "metadata": {"brig.grants": "crm"}}`)
	if json.Unmarshal([]byte(text), &h) != nil || status != http.StatusCreated {
		t.Fatal(status, text)
	}
	h.ask(t, h.SandboxID, "POST /process.Process/Start", string(envd.Envelope(envd.StartRequest{Process: envd.Command{
		Cmd: "python3", Args: []string{"-c", "import host; host.get('crm', '/customers/7'); host.get('crm', '/admin')"},
	}})))
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if _, text := h.ask(t, h.SandboxID, "POST /process.Process/List", `{}`); !strings.Contains(text, "pid") {
			break
		}
	}
	runner, err := d.Client()
	if err != nil {
		t.Fatal(err)
	}
	defer runner.Close()
	session, err := runner.Session(t.Context(), h.SandboxID, "")
	if err != nil {
		t.Fatal(err)
	}
	chain, err := session.Receipts(t.Context())
	if err != nil || len(chain) != 2 {
		t.Fatalf("want the start and the calls, got %d receipts, %v", len(chain), err)
	}
	var statement struct{ Predicate receipt.Record }
	err = json.Unmarshal(chain[1].Payload, &statement)
	want := []brig.Call{{Grant: "crm", Method: "GET", Route: "GET /customers/*", Status: 200}, {Grant: "crm", Method: "GET", Status: 403, Refused: "route"}}
	if got := statement.Predicate; err != nil || got.Kind != "calls" || got.Process != 1 || !slices.Equal(got.Calls.Items, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
