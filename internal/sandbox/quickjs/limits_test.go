package quickjs_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
)

func run(t *testing.T, req brig.Request) *brig.Result {
	t.Helper()
	runner := conformance.Local(t, "providers = ['quickjs']\nlanguages.typescript.compile_memory = '64MiB'")
	defer runner.Close()
	res, err := runner.Run(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	return res
}

func TestLimitsHoldWhereTheEngineDoesNotCheck(t *testing.T) {
	for code, status := range map[string]brig.Status{
		"Array.prototype.reverse.call({length: 2 ** 50})":              brig.CPULimit,
		"/(a+)+$/.test('a'.repeat(60) + 'b')":                          brig.CPULimit,
		"for (;;) try { new Uint8Array(64 << 20).fill(1) } catch {}":   brig.MemoryLimit,
		"console.log(new Uint8Array(16 << 20).fill(1).length && 'ok')": brig.OK,
	} {
		limits := brig.Limits{MemoryBytes: 32 << 20, Wall: 2 * time.Minute}
		if status == brig.CPULimit {
			limits.CPU = 200 * time.Millisecond
		}
		if res := run(t, brig.Request{Language: "js", Code: code, Limits: limits}); res.Status != status {
			t.Errorf("%s: want %s, got %s", code, status, conformance.Describe(res))
		}
	}
}

func TestTypeScriptIsStrippedInsideLimits(t *testing.T) {
	res := run(t, brig.Request{Language: "ts", Code: strings.Repeat("[", 1<<20)})
	if res.Status != brig.CompileError || !strings.Contains(res.CompileOutput, "memory limit") {
		t.Error(conformance.Describe(res))
	}
}

func TestImportsSeeOnlyTheBox(t *testing.T) {
	canary := filepath.Join(t.TempDir(), "canary.json")
	if err := os.WriteFile(canary, []byte(`"secret"`), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, language := range []string{"js", "ts"} {
		for name, stdout := range map[string]string{"./own.json": "own\n", canary: "", strings.Repeat("../", 20) + canary[1:]: ""} {
			res := run(t, brig.Request{Language: language, Code: "import x from " + strconv.Quote(name) + "; console.log(x)",
				Files: []brig.File{{Path: "own.json", Text: `"own"`}}})
			if res.Stdout != stdout || stdout == "" && !strings.Contains(res.Stderr, "Cannot find module") {
				t.Errorf("%s importing %s: %s", language, name, conformance.Describe(res))
			}
		}
	}
}
