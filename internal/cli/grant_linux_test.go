package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

const crmSecret = "a-fake-secret-of-thirty-two-bytes"

func TestGrantsExample(t *testing.T) {
	testenv.Root(t)
	testenv.Tool(t, "curl", "apt install curl")
	const dir = "../../examples/grants/"
	home := t.TempDir()
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Env = append(os.Environ(), "BRIG_HOME="+home, "CRM_SECRET="+crmSecret)
		return cmd
	}
	api := command(testenv.Tool(t, "python3", "apt install python3"), dir+"api.py", "0")
	announced, pipeErr := api.StdoutPipe()
	if err := errors.Join(pipeErr, api.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = api.Wait() })
	var url string
	_, scanErr := fmt.Fscan(announced, &url)
	config, configErr := os.ReadFile(dir + "config.toml")
	readme, readmeErr := os.ReadFile(dir + "README.md")
	config = bytes.Replace(config, []byte("http://127.0.0.1:8741"), []byte(url), 1)
	if err := errors.Join(scanErr, configErr, readmeErr, os.WriteFile(filepath.Join(home, "config.toml"), config, 0o600)); err != nil {
		t.Fatal(err)
	}

	run := func(args ...string) string {
		var stderr bytes.Buffer
		cmd := command(testenv.Binary(t, "brig"), append([]string{"run", "--grant", "crm", "--owner", "acme", "--provider"}, args...)...)
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if err != nil {
			t.Errorf("%q: %v\n%s", args, err, &stderr)
		}
		return string(out)
	}
	for _, out := range []string{run("native", dir+"agent.py"), run("quickjs", dir+"agent.js")} {
		if !strings.Contains(string(readme), "```\n"+out+"```\n") {
			t.Errorf("the README does not show\n%s", out)
		}
	}
	if out := run("native", "-l", "bash", "-e", "curl -s $BRIG_GRANT_CRM_URL/customers/7"); !strings.Contains(out, "Example Ltd") {
		t.Errorf("curl printed %q", out)
	}
}

func TestGrantSecretsStayOutOfTheDaemonsOutput(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path != "/echo" {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprint(w, req.Host, req.Header)
	}))
	defer api.Close()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	config := fmt.Sprintf(`
		[grants.crm]
		base_url = %[1]q
		routes = ["GET /*"]
		callers = ["test"]
		credential = {type = "bearer", secret_env = "CRM_SECRET"}
		[grants.broken]
		base_url = %[1]q
		routes = ["GET /*"]
		callers = ["test"]
		credential = {type = "oauth2", secret_env = "CRM_SECRET", token_url = %[1]q, client_id = "brig"}
	`, api.URL)
	d := daemontest.Start(t, daemontest.Options{
		Config: config, Args: []string{"--provider", "quickjs", "--log-level", "debug"}, Env: []string{"CRM_SECRET=" + crmSecret},
	})
	ask := func(method, path, body string) []byte {
		req, err := http.NewRequestWithContext(t.Context(), method, d.URL+path, strings.NewReader(body))
		check(err)
		req.Header = http.Header{"Authorization": {"Bearer " + d.Token}, "Content-Type": {"application/json"}}
		res, err := http.DefaultClient.Do(req)
		check(err)
		defer res.Body.Close()
		answer, err := io.ReadAll(res.Body)
		check(err)
		return answer
	}

	const run = `{"grants": [%q], "language": "js", "code": "for (const p of ['/drop', '/echo']) console.log((await host.get('crm', p)).text())"}`
	result := ask("POST", "/v1/runs", fmt.Sprintf(run, "crm"))
	var res brig.Result
	if check(json.Unmarshal(result, &res)); res.Receipt == nil {
		t.Fatalf("%s", result)
	}
	// Each place has a text that shows that the right thing was searched.
	places := [][2]string{
		{string(result), "withheld"},
		{string(res.Receipt.Payload), `"leak"`},
		{string(ask("POST", "/v1/runs", fmt.Sprintf(run, "broken"))), "no credential could be made"},
		{string(ask("GET", "/v1/info", "")), "GET /*"},
		{string(ask("GET", "/metrics", "")), "brig_"},
		{d.Log(), `"test"`},
		{"", "PRIVATE KEY"},
	}
	check(filepath.WalkDir(d.Home, func(name string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(name)
		places[len(places)-1][0] += string(content)
		return err
	}))
	for _, p := range places {
		if !strings.Contains(p[0], p[1]) || strings.Contains(p[0], crmSecret) || strings.Contains(p[0], api.Listener.Addr().String()) {
			t.Errorf("want %q, and neither the secret nor the address, in\n%s", p[1], p[0])
		}
	}
}
