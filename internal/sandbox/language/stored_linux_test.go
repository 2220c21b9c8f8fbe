package language_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// command runs code with "brig run", in a process of its own.
func command(t *testing.T, home, config, language, code string, flags ...string) (res brig.Result) {
	cmd := exec.Command(testenv.Binary(t, "brig"), append([]string{"run", "--json", "--provider", "native", "-l", language, "-e", code}, flags...)...)
	cmd.Env = append(os.Environ(), "BRIG_HOME="+home, "BRIG_CONFIG="+conformance.ConfigFile(t, config))
	if out, err := cmd.Output(); json.Unmarshal(out, &res) != nil || res.Status == "" {
		t.Errorf("brig run: %v: %s", err, out)
	}
	return res
}

func TestProcessesCompileAProgramOnce(t *testing.T) {
	t.Parallel()
	home, library := t.TempDir(), t.TempDir()
	config := stamper + fmt.Sprintf("mounts = [%q]", library)
	stamp := func(config, code string, flags ...string) string {
		res := command(t, home, config, "stamper", code, flags...)
		return res.CompileOutput + res.Stdout
	}
	const slow = "sleep 0.3; echo warning"
	stamps := make([]string, 3)
	var all sync.WaitGroup
	for i := range stamps {
		all.Go(func() { stamps[i] = stamp(config, slow) })
	}
	if all.Wait(); len(stamps[0]) != len("warning\n")+17 || stamps[0] != stamps[1] || stamps[0] != stamps[2] {
		t.Errorf("at the same time: %q", stamps)
	}
	first := stamp(config, ":")
	if stamp(config, ":") != first {
		t.Error("a later process compiled again")
	}
	if stamp(config, ":", "--owner", "b") == first || stamp("compile_cache = '0'\n"+config, ":") == first {
		t.Error("another owner, or a process with no cache, found the program")
	}
	const fails = "od -An -N8 -tx8 /dev/urandom; exit 1"
	if failure := stamp(config, fails); failure == stamp(config, fails) {
		t.Error("a failure was kept")
	}
	for _, text := range []string{"added", "then edited"} {
		if err := errors.Join(os.MkdirAll(library+"/d", 0o755), os.WriteFile(library+"/d/a.h", []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
		before := first
		if first = stamp(config, ":"); first == before {
			t.Errorf("a header was %s, and the program stayed", text)
		}
	}
}

// The oldest standard and no optimiser keep this short.
func TestAPrecompiledHeaderChangesNoResult(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "g++", "apt install build-essential")
	const config, include = "languages.cpp.compile = ['{command}', '-std=gnu++98', '-o', 'main', '{file}']", "#include <bits/stdc++.h>\n"
	home := t.TempDir()
	run := func(code string) brig.Result { return command(t, home, config, "cpp", code, "--collect", "main") }
	headers := func() []string {
		names, _ := filepath.Glob(home + "/cache/compiled/v1/headers/*/bits/*.gch")
		return names
	}
	codes := []string{
		include + "int main() { std::vector<int> v(2); assert(v.empty()); }",
		include + "int main() { std::list<int> l; std::sort(l.begin(), l.end()); }",
		include + "#warning mind\nint main() {}",
		"#define NDEBUG\n" + include + "int main() { assert(false); }",
	}
	var without []brig.Result
	for i, code := range codes {
		if without = append(without, run(code)); (len(headers()) == 1) != (i >= 2) {
			t.Fatalf("after %d compilations, the headers are %q", i+1, headers())
		}
	}
	if err := os.RemoveAll(home + "/cache/compiled/v1/programs"); err != nil {
		t.Fatal(err)
	}
	for i, status := range []brig.Status{brig.Signaled, brig.CompileError, brig.OK, brig.OK} {
		a, b := without[i], run(codes[i])
		if a.Status != status || b.Status != status || a.CompileOutput != b.CompileOutput || len(a.Files) != len(b.Files) ||
			len(a.Files) > 0 && !bytes.Equal(a.Files[0].Bytes, b.Files[0].Bytes) {
			t.Errorf("%q gave %s, and then %s", codes[i], conformance.Describe(&a), conformance.Describe(&b))
		}
	}
	// A compiler that sees the header and does not use it says so, and its result is dropped.
	sees := fmt.Sprintf("int main() { return 0\n#if __has_include(%q)\n+ 7\n#endif\n; }", headers()[0])
	if used, unused := run(include+sees), run("#pragma GCC optimize(\"O1\")\n"+include+sees); used.ExitCode != 7 || unused.Status != brig.OK {
		t.Errorf("want the header used by the first alone, got %s and %s", conformance.Describe(&used), conformance.Describe(&unused))
	}
}
