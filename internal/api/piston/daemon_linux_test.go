package piston

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/fleettest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func want(t *testing.T, d *daemontest.Daemon, body string, status int, parts ...string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), "POST", d.URL+"/api/v2/execute", strings.NewReader(body))
	testenv.Check(t, err)
	req.Header.Set("Authorization", "Bearer "+d.Token)
	reply, err := http.DefaultClient.Do(req)
	testenv.Check(t, err)
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	for _, part := range parts {
		if reply.StatusCode != status || !strings.Contains(string(text), part) {
			t.Errorf("%s\nwant %d and %s, got %d and %.600s", body, status, part, reply.StatusCode, text)
		}
	}
}

func bash(code, more string) string {
	return `{"language": "sh", "version": "*", "files": [{"content": "` + code + `"}]` + more + `}`
}

func TestPistonOnADaemon(t *testing.T) {
	testenv.Root(t)
	d := daemontest.Start(t, daemontest.Options{Args: []string{"--provider", "native"}, Config: "[piston.versions]\nsh = \"5.2.0\"\n"})
	d.RunJudgeClient(t, "testdata/client.py")
	checkExecute(t, d)

	want(t, d, bash("echo a >&2; exit 3", ""), 200, `"language":"bash","version":"5.2.0","run"`, `"output":"a\n","code":3,"signal":null,"status":"RE"`)
	want(t, d, bash("kill -SEGV $$", ""), 200, `"code":null,"signal":"SIGSEGV","status":"SG"`)
	want(t, d, bash("yes", ""), 200, `"signal":"SIGKILL","status":"OL"`)
	const hungry = `{"language": "python", "version": "*", "files": [{"content": "x = b'x' * (100 << 20)"}], "run_memory_limit": `
	want(t, d, hungry+"-1}", 200, `"code":0`)
	want(t, d, hungry+"64000000}", 200, `"signal":"SIGKILL"`, "memory_limit")
	want(t, d, `{"language": "bash", "version": "5.x", "files": [{"name": "in", "content": "6869", "encoding": "hex"}, {"content": "cat in"}]}`, 200, `"stdout":"hi"`)
	want(t, d, `{"language": "gcc", "version": "*", "files": [{"content": "a=b"}]}`, 200, `"compile":{"stdout":"","stderr":"main.c`, `"run":{"stdout":"","stderr":"main.c`)

	want(t, d, `{"language": "bash", "version": "4", "files": [{"content": "true"}]}`, 400, "runtime is unknown")
	want(t, d, bash("true", `, "compile_memory_limit": 1000`), 400, "compile_memory_limit")
	want(t, d, bash("true", `, "run_timeout": 1e12`), 400, "run_timeout cannot exceed")
	want(t, d, `{"language": "bash", "version": "*", "files": [{"content": "true"}, {"name": "../a", "content": ""}]}`, 400, "leaves /box")
	want(t, d, `{"language": "bash", "version": "*", "files": [{"content": "true"}, {"name": "main.sh", "content": ""}]}`, 400, "put it first")
	want(t, d, `{"language": "bash", "version": "*", "files": []}`, 400, "must begin with the program")
	stranger := *d
	stranger.Token = "wrong"
	want(t, &stranger, bash("true", ""), 401, `"message"`)
}

func TestPistonOnAGateway(t *testing.T) {
	testenv.Root(t)
	testenv.Tool(t, "nats-server", "nats-server")
	f, err := fleettest.Launch(testenv.Binary(t, "brig"), "")
	testenv.Check(t, err)
	t.Cleanup(f.Stop)
	_, err = f.Worker(daemontest.Options{Args: []string{"--provider", "native"}})
	testenv.Check(t, err)
	gateway, err := f.Gateway(daemontest.Options{})
	testenv.Check(t, err)
	checkExecute(t, gateway)
}

func checkExecute(t *testing.T, d *daemontest.Daemon) {
	want(t, d, bash("cat", `, "stdin": "no newline"`), 200, `"stdout":"no newline\n","stderr":"","output":"no newline\n","code":0`)
	want(t, d, bash("sleep 100", `, "run_timeout": 200`), 200, `"code":null,"signal":"SIGKILL","status":"TO"`)
	want(t, d, `{"language": "c", "version": "*", "files": [{"name": "a.c", "content": "int f(void); int main(void) { return f(); }"},
		{"name": "b.c", "content": "int f(void) { return 7; }"}]}`, 200, `"compile":{"stdout":"","stderr":"","output":"","code":0`, `"code":7`)
}
