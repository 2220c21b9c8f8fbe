package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testenv"
)

const grantTestSecret = "a-fake-secret-of-thirty-two-bytes"

// A grantSite runs programs with one home, one configuration and CRM_SECRET.
type grantSite struct {
	*testing.T
	home string
}

func (s grantSite) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s grantSite) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), program, args...)
	cmd.Env = append(os.Environ(), "BRIG_HOME="+s.home, "CRM_SECRET="+grantTestSecret)
	return cmd
}

func (s grantSite) brig(args ...string) string {
	s.Helper()
	var stderr bytes.Buffer
	cmd := s.command(testenv.Binary(s, "brig"), args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		s.Fatalf("brig %q: %v\n%s", args, err, &stderr)
	}
	return string(out)
}

// serve starts a server, and returns the first loopback address that it prints. stop returns all its output.
func (s grantSite) serve(cmd *exec.Cmd) (address string, stop func() string) {
	pipe, err := cmd.StdoutPipe()
	s.check(err)
	cmd.Stderr = cmd.Stdout
	s.check(cmd.Start())
	s.Cleanup(func() { _ = cmd.Wait() })
	out, printed := bufio.NewReader(pipe), ""
	for address == "" {
		line, err := out.ReadString('\n')
		if printed += line; err != nil {
			s.Fatalf("%v printed no address:\n%s", cmd.Args, printed)
		}
		address = regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(line)
	}
	return address, func() string {
		s.check(cmd.Process.Signal(os.Interrupt))
		rest, _ := io.ReadAll(out)
		return printed + string(rest)
	}
}

func TestGrantsExample(t *testing.T) {
	testenv.Root(t)
	testenv.Tool(t, "curl", "apt install curl")
	const dir = "../../examples/grants/"
	s := grantSite{t, t.TempDir()}
	address, _ := s.serve(s.command(testenv.Tool(t, "python3", "apt install python3"), dir+"api.py", "0"))
	config, err := os.ReadFile(dir + "config.toml")
	s.check(err)
	s.check(os.WriteFile(filepath.Join(s.home, "config.toml"), bytes.Replace(config, []byte("127.0.0.1:8741"), []byte(address), 1), 0o600))
	readme, err := os.ReadFile(dir + "README.md")
	s.check(err)

	run := func(args ...string) string {
		return s.brig(append([]string{"run", "--grant", "crm", "--owner", "acme", "--provider"}, args...)...)
	}
	for _, out := range []string{run("native", dir+"agent.py"), run("quickjs", dir+"agent.js")} {
		if !strings.Contains(string(readme), "```\n"+out+"```\n") || out == "" {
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
	s := grantSite{t, t.TempDir()}
	config := filepath.Join(t.TempDir(), "config.toml")
	s.check(os.WriteFile(config, fmt.Appendf(nil, `
		[grants.crm]
		base_url = %[1]q
		routes = ["GET /*"]
		callers = ["bot"]
		credential = {type = "bearer", secret_env = "CRM_SECRET"}
		[grants.broken]
		base_url = %[1]q
		routes = ["GET /*"]
		callers = ["bot"]
		credential = {type = "oauth2", secret_env = "CRM_SECRET", token_url = %[1]q, client_id = "brig"}
	`, api.URL), 0o600))
	token := strings.TrimSpace(s.brig("token", "add", "bot"))
	address, stop := s.serve(s.command(testenv.Binary(t, "brig"),
		"serve", "--config", config, "--listen", "127.0.0.1:0", "--provider", "quickjs", "--log-level", "debug"))
	ask := func(method, path, body string) []byte {
		req, err := http.NewRequestWithContext(t.Context(), method, "http://"+address+path, strings.NewReader(body))
		s.check(err)
		req.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
		res, err := http.DefaultClient.Do(req)
		s.check(err)
		defer res.Body.Close()
		answer, err := io.ReadAll(res.Body)
		s.check(err)
		return answer
	}

	const run = `{"grants": [%q], "language": "js", "code": "for (const p of ['/drop', '/echo']) console.log((await host.get('crm', p)).text())"}`
	result := ask("POST", "/v1/runs", fmt.Sprintf(run, "crm"))
	var res brig.Result
	if s.check(json.Unmarshal(result, &res)); res.Receipt == nil {
		t.Fatalf("%s", result)
	}
	// Each place has a text that shows that the right thing was searched.
	places := [][2]string{
		{string(result), "withheld"},
		{string(res.Receipt.Payload), `"leak"`},
		{string(ask("POST", "/v1/runs", fmt.Sprintf(run, "broken"))), "no credential could be made"},
		{string(ask("GET", "/v1/info", "")), "GET /*"},
		{string(ask("GET", "/metrics", "")), "brig_"},
		{stop(), `"bot"`},
		{"", "PRIVATE KEY"},
	}
	s.check(filepath.WalkDir(s.home, func(name string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(name)
		places[len(places)-1][0] += string(content)
		return err
	}))
	for _, p := range places {
		if !strings.Contains(p[0], p[1]) || strings.Contains(p[0], grantTestSecret) || strings.Contains(p[0], api.Listener.Addr().String()) {
			t.Errorf("want %q, and neither the secret nor the address, in\n%s", p[1], p[0])
		}
	}
}
