package fusion

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/fleettest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

var native = daemontest.Options{Args: []string{"--provider", "native"}}

func TestRunCodeOnADaemon(t *testing.T) {
	testenv.Root(t)
	testenv.Tool(t, "javac", "default-jdk-headless")
	d := daemontest.Start(t, native)
	checkRunCode(t, d)
	want(t, d, `{"language": "java", "compile_timeout": 60, "code": "public class Main { public static void main(String[] a) { assert false; } }"}`,
		200, `"status":"Failed"`, `"stderr":"Exception in thread \"main\" java.lang.AssertionError`)
}

func TestRunCodeOnAGateway(t *testing.T) {
	testenv.Root(t)
	testenv.Tool(t, "nats-server", "nats-server")
	f, err := fleettest.Launch(testenv.Binary(t, "brig"), "")
	testenv.Check(t, err)
	t.Cleanup(f.Stop)
	_, err = f.Worker(native)
	testenv.Check(t, err)
	gateway, err := f.Gateway(daemontest.Options{})
	testenv.Check(t, err)
	checkRunCode(t, gateway)

	strict, err := f.Gateway(daemontest.Options{Args: []string{"--min-tier", "vm"}})
	testenv.Check(t, err)
	want(t, strict, `{"language": "python", "code": "1"}`, 412, sandboxError)
}

func want(t *testing.T, d *daemontest.Daemon, body string, status int, parts ...string) {
	t.Helper()
	got, out := post(t.Context(), t, d.URL, d.Token, body)
	text, _ := json.Marshal(out)
	for _, part := range parts {
		if got != status || !strings.Contains(string(text), part) {
			t.Errorf("%s\nwant %d and %s, got %d and %.600s", body, status, part, got, text)
		}
	}
}

func checkRunCode(t *testing.T, d *daemontest.Daemon) {
	const hello = `{"language": "python", "code": "print(input())", "stdin": "hi", "memory_limit_MB": -1, "other": 1}`
	want(t, d, hello, 200, `"status":"Success"`, `"compile_result":null`, `"return_code":0,"stdout":"hi\n"`)
	for _, token := range []string{"", "wrong"} {
		if status, out := post(t.Context(), t, d.URL, token, hello); status != 401 || out.Status != sandboxError {
			t.Errorf("with the token %q: got %d and %+v", token, status, out)
		}
	}
	want(t, d, `{"language": "bash", "code": "cp d/in '[a]*'; touch ab empty; exit 3", "stdin": null,
		"files": {"d/in": "AP8=", "none": null}, "fetch_files": ["./[a]*", "empty", "none"]}`,
		200, `"status":"Failed"`, `"return_code":3`, `"files":{"./[a]*":"AP8=","empty":""}`)
	want(t, d, `{"language": "bash", "code": "sleep 100", "run_timeout": 0.3}`, 200, `"status":"Failed"`, timedOut, `"return_code":null`)

	const hungry = `{"language": "python", "code": "x = b'x' * (100 << 20)", "memory_limit_MB": `
	want(t, d, hungry+"256}", 200, success)
	want(t, d, hungry+"64}", 200, `"status":"Failed"`, "memory_limit")
	want(t, d, `{"language": "python", "code": "print('x' * (17 << 20))"}`, 200, `"status":"Failed"`, "output_limit")
	if _, out := post(t.Context(), t, d.URL, d.Token, `{"language": "python", "code": "print('x' * (2 << 20))"}`); out.Run == nil || len(out.Run.Stdout) != 2<<20+1 {
		t.Error("2 MiB of output did not arrive whole")
	}

	want(t, d, `{"language": "cpp", "code": "int main() {}"}`, 200, success, `"compile_result":{"status":"Finished"`)
	want(t, d, `{"language": "cpp", "code": "a=b"}`, 200, `"status":"Failed"`, `"return_code":1`, `"run_result":null`)
	want(t, d, `{"language": "cpp", "code": "#include <regex>\nint main() {}", "compile_timeout": 0.05}`, 200, `"compile_result":{"status":"TimeLimitExceeded"`)

	want(t, d, `{"language": "lean", "code": "1"}`, 400, "unknown language")
	want(t, d, `{"language": "python", "code": "1", "files": {"a": "not base64"}}`, 400, "base64")
	want(t, d, `{"language": "python", "code": "1", "fetch_files": ["../a"]}`, 400, "leaves /box")
}
