package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// testdata/3d5bd8f.sh says how that commit's own binary wrote these files.
func TestAllThatCommit3d5bd8fStoredOpensWhole(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "python3", "apt install python3")
	dir := t.TempDir()
	testenv.Check(t, os.CopyFS(dir, os.DirFS("testdata/3d5bd8f")))
	for _, empty := range []string{"box", "dev", "proc", "sys", "tmp"} { // which git does not keep
		testenv.Check(t, os.Mkdir(filepath.Join(dir, "home/images/81db8ebbbbc69c6c/rootfs", empty), 0o755))
	}
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(dir, name))
		testenv.Check(t, err)
		return string(text)
	}
	member := func(document, name string) string {
		var members map[string]any
		if testenv.Check(t, json.Unmarshal([]byte(document), &members)); members[name] == nil {
			t.Fatalf("there is no %s in %s", name, document)
		}
		return fmt.Sprint(members[name])
	}
	prints := func(want string, code int, args ...string) string {
		t.Helper()
		var stderr strings.Builder
		cmd := exec.Command(testenv.Binary(t, "brig"), args...)
		cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "BRIG_HOME="+dir+"/home"), &stderr
		out, _ := cmd.Output()
		if !strings.Contains(string(out), want) || cmd.ProcessState.ExitCode() != code {
			t.Errorf("brig %q gave %s, want %d and %q:\n%.2000s%s", args, cmd.ProcessState, code, want, out, &stderr)
		}
		return string(out)
	}

	prints(read("keys.pem"), 0, "key")
	prints("3 results", 0, "verify", "--key", "keys.pem", "first.json", "judgement.json", "exam.json")
	prints("3 receipts, 1 result, 1 whole session", 0, "verify", "--key", "keys.pem", "session.jsonl")
	logged := strings.Count(read("receipts.jsonl"), "\n")
	prints(fmt.Sprintf("verified: %d receipts", logged), 0, "verify", "--key", "keys.pem", "receipts.jsonl")
	prints("from the image", 0, "run", "--image", "small", "-l", "js", "-e", `console.log(require("fs").readFileSync("/hello", "utf8"))`)
	prints(fmt.Sprintf("a log with all of its %d receipts", logged+1), 0, "verify", "--key", "keys.pem", "receipts.jsonl")
	prints("the operator's ceiling is 60000", 125, "run", "--json", "--cpu", "2m", "--", "true")

	prints(member(read("judgement.json"), "problem_sha256"), 0, "judge", "--json", "factor", "factor.py")
	prints(member(read("exam.json"), "fingerprint"), 0, "exam", "--json", "--seed", "7", "thermostat.wasm", "pass.sh")

	before := read("out.jsonl")
	testenv.Check(t, os.WriteFile(dir+"/in.jsonl", []byte(read("in.jsonl")+`{"id": "new", "request": {"argv": ["true"]}}`), 0o600))
	prints("", 1, "batch", "in.jsonl", "--out", "out.jsonl")
	if added, kept := strings.CutPrefix(read("out.jsonl"), before); !kept || member(added, "id") != "new" {
		t.Errorf("the batch added %s", added)
	}
	prints("3 results", 0, "verify", "--key", "keys.pem", "out.jsonl")

	d := daemontest.Start(t, daemontest.Options{Home: dir + "/home", Token: strings.TrimSpace(read("token")), Args: []string{"--config", dir + "/home/config.toml"}})
	call := func(method, path, body string) string {
		req, err := http.NewRequestWithContext(t.Context(), method, d.URL+path, strings.NewReader(body))
		testenv.Check(t, err)
		req.Header.Set("Authorization", "Bearer "+d.Token)
		reply, err := http.DefaultClient.Do(req)
		testenv.Check(t, err)
		defer reply.Body.Close()
		text, err := io.ReadAll(reply.Body)
		testenv.Check(t, err)
		return string(text)
	}
	for _, problem := range []string{"factor", "guess"} {
		body, _ := json.Marshal(map[string]any{"problem": problem, "language": "python", "code": read(problem + ".py"), "limits": map[string]int{"wall_ms": 120_000}})
		judged, stored := call("POST", "/v1/judgements", string(body)), read(problem+".json")
		if member(judged, "verdict") != "AC" || member(judged, "problem_sha256") != member(stored, "sha256") || member(judged, "total_tests") != member(stored, "tests") {
			t.Errorf("%s was stored as %s, and gave %s", problem, stored, judged)
		}
	}
	if exams := call("GET", "/v1/exams", ""); !strings.Contains(exams, member(read("exam.json"), "simulator_sha256")) {
		t.Errorf("the exams are %s", exams)
	}
	testenv.Check(t, os.WriteFile(dir+"/info.json", []byte(call("GET", "/v1/info", "")), 0o600))
	prints("under your checkpoint", 0, "verify", "--key", "keys.pem", "--log", "--checkpoint", "info.json", "receipts.jsonl")
}
