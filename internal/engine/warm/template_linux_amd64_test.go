package warm_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/store/image"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/internal/testing/walltest"
)

// runCopy repeats the request until a template serves it.
func runCopy(t *testing.T, r brig.Runner, req brig.Request) (res *brig.Result) {
	t.Helper()
	req.Code = `print("brig-template" in open("/proc/self/maps").read(), flush=True); ` + req.Code
	testenv.Eventually(t, "a template has served the request", func() (copied bool) {
		res = run(t.Context(), t, r, req)
		res.Stdout, copied = strings.CutPrefix(res.Stdout, "True\n")
		return copied && res.Warm
	})
	return res
}

func copyIsAsCold(t *testing.T, r brig.Runner, req brig.Request) {
	t.Helper()
	copied := runCopy(t, r, req)
	req.Cold = true
	if cold := run(t.Context(), t, r, req); cold.Status != brig.OK || describe(copied) != describe(cold) {
		t.Errorf("cold: %s\n\ncopied: %s", describe(cold), describe(copied))
	}
}

func TestACopyIsAWholeProcess(t *testing.T) {
	t.Parallel()
	e := newEngine(t, true, pythonTable())
	for _, code := range scripts(t, "copies.txt") {
		copyIsAsCold(t, e, python(code))
	}
}

func TestEachCopyDrawsItsOwnNumbers(t *testing.T) {
	t.Parallel()
	dir := installation(t, map[string]string{"dice.py": `
import os, random, ssl
ssl.RAND_bytes(1)
own, drawn = random.Random(), [b""]
os.register_at_fork(after_in_child=lambda: drawn.append(os.urandom(8)))`})
	e, seen := newEngine(t, true, dir.config+"preload = ['dice']"), map[string]bool{}
	for range 3 {
		res := runCopy(t, e, python("from dice import *; print(random.random(), own.random(), ssl.RAND_bytes(8).hex(), drawn[-1].hex())"))
		for number := range strings.FieldsSeq(res.Stdout) {
			seen[number] = true
		}
	}
	if len(seen) != 12 {
		t.Errorf("three runs drew %v", seen)
	}
}

type venv struct{ packages, config string }

// installation makes a Python that has the files among its packages.
func installation(t *testing.T, files map[string]string) venv {
	dir := filepath.Join(t.TempDir(), "venv")
	if out, err := exec.Command("/usr/bin/python3", "-m", "venv", "--without-pip", dir).CombinedOutput(); err != nil {
		testenv.Missing(t, "python3 -m venv fails (apt install python3-venv): %s", out)
	}
	packages, _ := filepath.Glob(dir + "/lib/*/site-packages")
	for name, text := range files {
		testenv.Check(t, os.WriteFile(filepath.Join(packages[0], name), []byte(text), 0o644))
	}
	return venv{packages[0], fmt.Sprintf("[languages.python]\ncommand = %q\n", dir+"/bin/python")}
}

func TestVariablesAndModulesGiveTheColdResult(t *testing.T) {
	t.Parallel()
	dir := installation(t, map[string]string{
		"start.pth": `import os, sys; sys.seen = os.environ.get("AT_START")`,
		"loaded.py": "import os\nseen = os.environ.get('A')\ntry:\n    import optional\nexcept ImportError:\n    pass",
	})
	const show = "import os, sys, loaded, helper; print(os.environ, sys.seen, loaded.seen, sys.argv, input(), flush=True); os.system('env')"
	for _, preload := range []string{"", "preload = ['loaded']"} {
		e := newEngine(t, true, dir.config+preload)
		req := request("python", "", show)
		req.Files = []brig.File{{Path: "helper.py", Text: "print('helper')"}}
		for _, value := range []string{"one", "é=2"} {
			req.Env = map[string]string{"A": value, "z": ""}
			copyIsAsCold(t, e, req)
		}
		runCopy(t, e, python("pass"))
		for _, c := range []brig.Request{
			{Env: map[string]string{"AT_START": "yes"}}, {Env: map[string]string{"PYTHONPATH": "/box"}}, {Env: map[string]string{"TZ": "EST5"}},
			{Files: []brig.File{{Path: "optional.py", Text: "print('mine')"}}}, {Files: []brig.File{{Path: "loaded/__init__.py", Text: "seen = 'mine'"}}},
		} {
			c.Language, c.Code, c.Stdin, c.Args, c.Files = "python", show, "line", req.Args, append(c.Files, req.Files...)
			got := run(t.Context(), t, e, c)
			c.Cold = true
			if cold := run(t.Context(), t, e, c); cold.Status != brig.OK || describe(got) != describe(cold) {
				t.Errorf("%s\ncold: %s\n\nfrom the pool: %s", preload, describe(cold), describe(got))
			}
		}
	}
}

func TestTemplateIsReplacedWhenALibraryIs(t *testing.T) {
	t.Parallel()
	dir := installation(t, map[string]string{"data": "old", "mapped.py": `
import ctypes
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_char_p
with open(__file__[:-len("mapped.py")] + "data") as file:
    text = libc.mmap(None, ctypes.c_size_t(4096), 1, 2, file.fileno(), ctypes.c_size_t(0)).decode()`})
	e, req := newEngine(t, true, dir.config+"preload = ['mapped']"), python("import mapped; print(mapped.text)")
	if res := runCopy(t, e, req); res.Stdout != "old\n" {
		t.Fatal(describe(res))
	}
	testenv.Check(t, os.WriteFile(dir.packages+"/next", []byte("new"), 0o644))
	testenv.Check(t, os.Rename(dir.packages+"/next", dir.packages+"/data"))
	testenv.Eventually(t, "a new template serves", func() bool { return runCopy(t, e, req).Stdout == "new\n" })
}

func TestTemplateIsConfinedWhileItLoads(t *testing.T) {
	t.Parallel()
	const look = `
import ctypes, os, re
seen = re.findall("(?:Uid|CapEff|CapBnd|NoNewPrivs|Seccomp):.*", open("/proc/self/status").read()), ctypes.CDLL(None).unshare(0x10000000)
seen += int(open("/proc/self/uid_map").read().split()[1]) >= 0x70000000, os.path.exists(%q)`
	canary := filepath.Join(t.TempDir(), "canary")
	testenv.Check(t, os.WriteFile(canary, nil, 0o644))
	dir := installation(t, map[string]string{"look.py": fmt.Sprintf(look, canary)})
	copyIsAsCold(t, newEngine(t, true, dir.config+"preload = ['look']"), python("import look; print(look.seen)"))
}

func TestTemplateServesGrantsAndNetworks(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "answer") }))
	defer server.Close()
	e := newEngine(t, true, fmt.Sprintf(`%s
		[grants.api]
		base_url = %q
		routes = ["GET /a"]
		callers = ["*"]
		[networks.lab]
		allow = [%q]
		callers = ["*"]`, pythonTable(), server.URL, server.Listener.Addr()))
	const show = "import os, sys; print(os.environ, sys.path, os.listdir('/proc/self/fd')); "
	copyIsAsCold(t, e, brig.Request{Language: "python", Code: show + "import host; print(host.get('api', '/a'))", Grants: []string{"api"}, Owner: "o"})
	copyIsAsCold(t, e, brig.Request{
		Language: "python", Code: show + fmt.Sprintf("import urllib.request; print(urllib.request.urlopen(%q).read())", server.URL), Networks: []string{"lab"},
	})
}

func TestTemplateServesAnImage(t *testing.T) {
	walltest.UseAgent(t)
	root := filepath.Join(t.TempDir(), "root")
	testenv.Check(t, walltest.Root(root))
	_, err := image.Import(t.Context(), "", root+".tar", image.Options{Name: "small"})
	testenv.Check(t, err)
	copyIsAsCold(t, newEngine(t, true, ""), brig.Request{Image: "small", Language: "python", Code: "import os; print(sorted(os.listdir('/usr/bin')))"})
}

func TestTemplateServesAnOrdinaryUser(t *testing.T) {
	testenv.Root(t)
	t.Parallel()
	client, err := daemontest.Start(t, daemontest.Options{Config: "providers = ['native']", Start: daemontest.AsUser(54321)}).Client()
	testenv.Check(t, err)
	defer client.Close()
	copyIsAsCold(t, client, python(scripts(t, "confinement.txt")["describe"]))
	hoard := python("x = b'x' * (200 << 20)")
	hoard.Limits.MemoryBytes = 64 << 20
	if res := runCopy(t, client, hoard); res.Status != brig.MemoryLimit {
		t.Error(describe(res))
	}
}

func TestTemplatesAreKeptApartByCallerAndOwner(t *testing.T) {
	e := newEngine(t, true, "")
	seed := func(name, owner string) string {
		req := python(`print(hash("x"))`)
		req.Owner = owner
		return runWarm(caller.With(t.Context(), name), t, e, req).Stdout
	}
	if first := seed("a", "1"); first != seed("a", "1") {
		t.Error("two forks of one template differ, so the hash seed shows nothing")
	} else if first == seed("a", "2") || first == seed("b", "1") {
		t.Error("a template is shared")
	}
}

func TestOwnersShareATemplateOnlyIfTold(t *testing.T) {
	t.Parallel()
	for config, want := range map[string]int{"": 3, "[pool]\nowners_share = true": 1} {
		e, seeds := newEngine(t, true, pythonTable()+config), map[string]bool{}
		for _, owner := range []string{"a", "b", "c"} {
			seeds[runCopy(t, e, brig.Request{Language: "python", Code: `print(hash("x"))`, Owner: owner}).Stdout] = true
		}
		if len(seeds) != want {
			t.Errorf("with %q three owners had %d seeds", config, len(seeds))
		}
	}
}
