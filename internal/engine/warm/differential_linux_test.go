package warm_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

const noPool = "[pool]\nenabled = false\n"

// addresses differ between any two cold runs.
var addresses = regexp.MustCompile(`0x[0-9a-f]{8,}`)

func describe(r *brig.Result) string {
	text := fmt.Sprintf("%s %d\nstdout: %s\nstderr: %s\nfiles: %+v", r.Status, r.ExitCode, r.Stdout, r.Stderr, r.Files)
	return addresses.ReplaceAllString(text, "0x")
}

// request makes one of a script. A title may end in "(no stdin)" or "(much stdin)".
func request(language, title, code string) brig.Request {
	req := brig.Request{Language: language, Code: code, Stdin: "one\ntwo\n", Args: []string{"a b", "", "é", "--help"}, Collect: []string{"*.out"}}
	if req.Limits.KeepBytes = 2 << 20; strings.HasSuffix(title, "(no stdin)") {
		req.Stdin = ""
	} else if strings.HasSuffix(title, "(much stdin)") {
		req.Stdin = strings.Repeat("0123456789\n", 30000)
	}
	return req
}

// sameAsCold runs each script on an engine without a pool, and warm on each of the others.
func sameAsCold(t *testing.T, language, file, config string, forks ...bool) {
	cold, warm := newEngine(t, false, noPool+config), map[bool]*engine.Engine{}
	for _, forks := range forks {
		warm[forks] = newEngine(t, forks, config)
	}
	for title, code := range scripts(t, file) {
		t.Run(title, func(t *testing.T) {
			req := request(language, title, code)
			res := run(t.Context(), t, cold, req)
			if res.Warm || strings.Contains(res.Stderr, "NameError") || strings.Contains(res.Stderr, "ReferenceError") {
				t.Errorf("the script is broken, or was warm (%t): %s", res.Warm, res.Stderr)
			}
			for forks, e := range warm {
				if got, want := describe(runWarm(t.Context(), t, e, req)), describe(res); got != want {
					t.Errorf("cold: %.3000s\n\nwarm (forked: %t): %.3000s", want, forks, got)
				}
			}
		})
	}
}

// pythonTable names the Python in BRIG_TEST_PYTHON, or else the system's, which starts sooner than most.
func pythonTable() string {
	if command, err := exec.LookPath(cmp.Or(os.Getenv("BRIG_TEST_PYTHON"), "/usr/bin/python3")); err == nil {
		return fmt.Sprintf("[languages.python]\ncommand = %q\n", command)
	}
	return "[languages.python]\n"
}

func TestWarmPythonBehavesAsCold(t *testing.T) {
	t.Parallel()
	sameAsCold(t, "python", "python.txt", pythonTable(), true, false)
}

func TestPreloadChangesNothingOfAScriptsEnd(t *testing.T) {
	t.Parallel()
	sameAsCold(t, "python", "preloaded.txt", pythonTable()+"preload = ['json', 'logging', 'ctypes', 'this']", true, false)
}

func TestWarmNodeBehavesAsCold(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "node", "install Node.js")
	sameAsCold(t, "javascript", "node.txt", "", false)
}

func TestNodeKeepsAllOfItsOutput(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "node", "install Node.js")
	e := newEngine(t, false, "")
	for _, code := range []string{
		`require("fs").writeSync(1, "x".repeat(500000))`,
		`console.log("x"); require("fs").writeSync(1, "x".repeat(499998))`,
		`process.stdout.write("x".repeat(250000)); console.error("x".repeat(249999)); process.exit()`,
	} {
		req := request("javascript", "", code)
		warm := runWarm(t.Context(), t, e, req)
		req.Cold = true
		for _, res := range []*brig.Result{warm, run(t.Context(), t, e, req)} {
			if size := len(res.Stdout + res.Stderr); res.Status != brig.OK || size != 500000 {
				t.Errorf("%s (warm: %t): %s with %d bytes", code, res.Warm, res.Status, size)
			}
		}
	}
}

func TestNodeProgramKnowsThatItIsMain(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "node", "install Node.js")
	e := newEngine(t, false, noPool)
	for title, code := range scripts(t, "main.txt") {
		language, _, _ := strings.Cut(title, " ")
		library := brig.File{Path: "library.ts", Text: `export const one: number = 1;
			if (require.main === module || import.meta.url === "file://" + process.argv[1]) console.log("the library is main");`}
		if res := run(t.Context(), t, e, brig.Request{Language: language, Code: code, Files: []brig.File{library}}); res.Stdout != "true\n" || res.Stderr != "" {
			t.Errorf("%s: %s", title, describe(res))
		}
	}
}

func TestWhatCouldTellTheDifferenceRunsCold(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "node", "install Node.js")
	e := newEngine(t, false, "")
	runWarm(t.Context(), t, e, python("pass"))
	runWarm(t.Context(), t, e, brig.Request{Language: "js", Code: "0"})
	for want, req := range map[string]brig.Request{
		"last\n":      {Language: "python", Code: `print(open("/proc/self/cmdline").read().split("\0")[-2])`, Args: []string{"last"}},
		"None\n":      {Language: "python", Code: "import os; print(os.setsid())"},
		"0\n":         {Language: "python", Code: "import gc; print(gc.get_freeze_count())"},
		"number\n":    {Language: "js", Code: "console.log(typeof process.uptime())"},
		"undefined\n": {Language: "js", Code: "console.log(typeof module)", Files: []brig.File{{Path: "package.json", Text: `{"type": "module"}`}}},
	} {
		for range 3 {
			if res := run(t.Context(), t, e, req); res.Warm || res.Stdout != want {
				t.Errorf("want %q, cold; got (warm: %t) %s", want, res.Warm, describe(res))
			}
		}
	}
}

func TestAnInstallationsOwnStartIsKept(t *testing.T) {
	t.Parallel()
	venv := filepath.Join(t.TempDir(), "venv")
	if out, err := exec.Command(testenv.Tool(t, "python3", "install Python 3"), "-m", "venv", "--without-pip", venv).CombinedOutput(); err != nil {
		testenv.Missing(t, "python3 -m venv fails (apt install python3-venv): %s", out)
	}
	customize := func(code string) {
		if err := os.WriteFile(venv+"/sitecustomize.py", []byte(code), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	config := fmt.Sprintf("[languages.python]\ncommand = %q\nenv = {PYTHONPATH = %q}", venv+"/bin/python", venv)
	bothWays(t, config, func(t *testing.T, e *engine.Engine, _ bool) {
		customize("ANSWER = 42")
		req := python("import os, sys; print(sys.modules['sitecustomize'].ANSWER, os.environ['PYTHONPATH'], sys.path[1])")
		if res := runWarm(t.Context(), t, e, req); res.Stdout != fmt.Sprintln(42, venv, venv) {
			t.Error(describe(res))
		}
		customize("print('hello')")
		for range 8 {
			if res := run(t.Context(), t, e, brig.Request{Language: "python", Code: "pass", Owner: "other"}); res.Stdout != "hello\n" {
				t.Error(describe(res))
			}
		}
	})
}
