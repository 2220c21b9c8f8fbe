package e2bapi

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// holders lists the files beneath dir that have text in them, compressed or not.
func holders(t *testing.T, dir, text string) (found []string) {
	unpacker, err := zstd.NewReader(nil)
	testenv.Check(t, err)
	defer unpacker.Close()
	testenv.Check(t, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(name)
		if plain, _ := unpacker.DecodeAll(data, nil); bytes.Contains(data, []byte(text)) || bytes.Contains(plain, []byte(text)) {
			found = append(found, name)
		}
		return err
	}))
	return found
}

func TestASandboxsVariablesAreInNoLabelAndOnNoDisk(t *testing.T) {
	const secret, echo = "hush-hush", `{"language": "bash", "code": "echo \"[$KEY]\""}`
	d := serveWith(t, "native", daemontest.Options{Config: "quotas.poor.memory = '1MiB'"})
	h := create(t, d, `{"templateID": "base", "envVars": {"KEY": "`+secret+`", "odd.name": "1"}, "metadata": {"job": "plain-note"}}`)
	h.want(t, "POST /execute", echo, http.StatusOK, "["+secret+"]")
	var made struct{ SnapshotID string }
	testenv.Check(t, json.Unmarshal([]byte(h.want(t, "POST /sandboxes/{id}/snapshots", `{}`, http.StatusCreated, "")), &made))
	h.want(t, "POST /sandboxes/{id}/pause", "", http.StatusNoContent, "")
	store := filepath.Join(d.Home, "snapshots")
	if found := holders(t, store, secret); len(found) > 0 || len(holders(t, store, "plain-note")) < 2 || len(holders(t, store, `"KEY"`)) == 0 {
		t.Errorf("the variable is in %q, or the search finds nothing", found)
	}
	h.want(t, "POST /sandboxes/{id}/connect", "", http.StatusCreated, "")
	h.want(t, "POST /execute", echo, http.StatusOK, "["+secret+"]")
	h.want(t, "POST /execute", `{"language": "bash", "code": "export KEY=own"}`, http.StatusOK, "")
	h.want(t, "POST /execute", echo, http.StatusOK, "[own]")
	create(t, d, `{"templateID": "`+made.SnapshotID+`"}`).want(t, "POST /execute", `{"code": "import os; os.getenv('KEY')"}`, http.StatusOK, secret)

	// An admin can neither enter the sandbox, nor have its sealed variables opened in a session of its own.
	c, err := d.Client()
	testenv.Check(t, err)
	listed, err := c.Sessions(t.Context())
	if text, _ := json.Marshal(listed); err != nil || strings.Contains(string(text), secret) {
		t.Fatalf("got %s and %v", text, err)
	}
	key, err := d.AddAdmin("ops")
	testenv.Check(t, err)
	admin, err := d.Client(client.WithToken(key))
	testenv.Check(t, err)
	copied, err := admin.OpenSession(t.Context(), brig.SessionRequest{Labels: listed[0].Labels})
	testenv.Check(t, err)
	held{url: h.url, key: key, SandboxID: copied.ID()}.want(t, "POST /sandboxes/{id}/connect", "", http.StatusForbidden, "secret_file")
	testenv.Check(t, admin.KillSession(t.Context(), h.SandboxID, ""))
	for range 2 {
		h.want(t, "GET /health", "", http.StatusBadGateway, `the admin \"ops\" ended it`)
	}

	key, err = d.AddToken("poor")
	testenv.Check(t, err)
	held{url: h.url, key: key}.want(t, "POST /v2/sandboxes", `{"templateID": "base"}`, http.StatusForbidden, "memory quota")
}
