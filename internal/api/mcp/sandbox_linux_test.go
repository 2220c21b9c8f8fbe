package mcp

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func bash(code string) args { return args{"language": "bash", "code": code} }

func (m model) wantInDescription(text string) {
	m.t.Helper()
	for tool, err := range m.Tools(m.t.Context(), nil) {
		if err != nil || tool.Name == "execute_code" && !strings.Contains(tool.Description, text) {
			m.t.Fatalf("want %q in %v, %v", text, tool, err)
		}
	}
}

func TestOnlyTheApplicationChoosesNetworksAndRoots(t *testing.T) {
	needsNative(t)
	testenv.Tool(t, "curl", "apt install curl")
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }))
	defer site.Close()
	address := strings.Replace(site.Listener.Addr().String(), "127.0.0.1", "site.test", 1)
	d := daemontest.Start(t, daemontest.Options{Args: []string{"--provider", "native"},
		Config: "[networks.docs]\nallow = ['" + address + "']\naddresses = {'site.test' = '127.0.0.1'}\ncallers = ['test']\n"})
	fetch := "curl -sSf http://" + address

	with, without := overHTTP(t, d, d.Token, headers{"Brig-Networks": "docs"}), overHTTP(t, d, d.Token, headers{})
	with.wantInDescription("can reach " + address)
	without.wantInDescription("with no network")
	with.call("execute_code", bash(fetch), false, `hello$`)
	with.call("execute_code", bash("curl -sSf http://other.test"), true, `\nhint: Network: .*other.test.*reaches only site.test`)
	without.call("execute_code", bash(fetch), true, `\nhint: Network: this sandbox has none`)
	without.call("execute_code", args{"language": "bash", "code": fetch, "networks": []string{"docs"}}, true, `networks`)

	handle := with.call("open_sandbox", args{}, false, ``).StructuredContent.(map[string]any)["sandbox"]
	inSandbox := args{"language": "bash", "code": fetch, "sandbox": handle}
	with.call("execute_code", inSandbox, false, `hello$`)
	without.call("execute_code", inSandbox, true, `not_found`)

	root := overHTTP(t, d, d.Token, headers{"Brig-Writable": "true", "Brig-User": "root"})
	root.call("execute_code", bash("mkdir /new && id -u"), false, `\n0$`)
	without.call("execute_code", bash("mkdir /new"), true, `Read-only`)
	for name, status := range map[string]int{"Brig-Networks": 403, "Brig-Image": 403, "Brig-Writable": 400, "Brig-Persist": 400} {
		if got, _, text := send(t, d, "POST", listTools, headers{name: "absent"}); got != status {
			t.Errorf("%s: want %d, got %d %s", name, status, got, text)
		}
	}
}

func TestFilesThatPersistOutlastARestart(t *testing.T) {
	needsNative(t)
	write, read := args{"path": "notes", "text": "monday"}, args{"path": "notes"}
	env, flags := []string{"BRIG_HOME=" + t.TempDir()}, []string{"--provider", "native", "--persist", "--conversation"}
	m := overStdio(t, env, append(flags, "1")...)
	m.call("write_file", write, false, ``)
	m.Close()
	overStdio(t, env, append(flags, "1")...).call("read_file", read, false, `monday$`)
	overStdio(t, env, append(flags, "2")...).call("read_file", read, true, `not_found`)

	o := daemontest.Options{Args: []string{"--provider", "native"}, Home: t.TempDir()}
	d := daemontest.Start(t, o)
	m = overHTTP(t, d, d.Token, headers{"Brig-Persist": "true"})
	write["sandbox"] = m.call("open_sandbox", args{}, false, ``).StructuredContent.(map[string]any)["sandbox"]
	m.call("write_file", write, false, ``)
	_, lasting, _ := send(t, d, "POST", initialize, headers{"Brig-Persist": "true"})
	_, plain, _ := send(t, d, "POST", initialize, headers{})
	if err := errors.Join(d.Process.Signal(syscall.SIGTERM), d.Wait()); err != nil {
		t.Fatal(err)
	}
	o.Token, read["sandbox"] = d.Token, write["sandbox"]
	d = daemontest.Start(t, o)
	overHTTP(t, d, d.Token, headers{"Brig-Persist": "true"}).call("read_file", read, false, `monday$`)
	for id, status := range map[string]int{lasting: 200, plain: 404} {
		if got, _, text := send(t, d, "POST", listTools, headers{sessionHeader: id, "Brig-Persist": "true"}); got != status {
			t.Errorf("want %d, got %d %s", status, got, text)
		}
	}
}

func TestAWorkspacesChangesOutlastAResetAndTheClient(t *testing.T) {
	needsNative(t)
	dir, home := t.TempDir(), t.TempDir()
	m := overStdio(t, []string{"BRIG_HOME=" + home}, "--provider", "native", "--workspace", dir, "--apply")
	m.wantInDescription("the user's project")
	m.call("write_file", args{"path": "first", "text": "discarded\n"}, false, ``)
	m.call("reset_session", args{}, false, `destroyed`)
	m.call("write_file", args{"path": "second", "text": "kept\n"}, false, ``)
	m.Close()
	if names, _ := filepath.Glob(filepath.Join(dir, "*")); len(names) != 1 || filepath.Base(names[0]) != "second" {
		t.Errorf("the workspace has %q", names)
	}
	patches, _ := filepath.Glob(filepath.Join(home, "changes", "*.patch"))
	if patch, err := os.ReadFile(strings.Join(patches, "")); !strings.Contains(string(patch), "+discarded") {
		t.Errorf("before the reset: %q, %v", patch, err)
	}
}
