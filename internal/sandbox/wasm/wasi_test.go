package wasm_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/wasm"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

// privateMemory is a module that does nothing, with 4 MiB of memory that it does not export.
const privateMemory = "\x00asm\x01\x00\x00\x00" + "\x01\x04\x01\x60\x00\x00" + "\x03\x02\x01\x00" + "\x05\x03\x01\x00\x40" +
	"\x07\x0a\x01\x06_start\x00\x00" + "\x0a\x04\x01\x02\x00\x0b"

func TestWASIPrograms(t *testing.T) {
	const install = "apt install clang lld wasi-libc libclang-rt-14-dev-wasm32"
	tool, err := exec.Command(testenv.Tool(t, "clang", install), "--target=wasm32-wasi", "-O2", "-s", "-o", "-", "testdata/tool.c").Output()
	if err != nil {
		testenv.Missing(t, "clang cannot build for WASI (%v): %s", err, install)
	}
	canary := filepath.Join(t.TempDir(), "canary")
	if err := os.WriteFile(canary, []byte("secret"), 0o644); err != nil {
		t.Fatal(err)
	}
	t.Setenv("BRIG_HOME", t.TempDir()) // with no JavaScript engine
	for mode, newRunner := range map[string]func(*testing.T, string) brig.Runner{"worker": conformance.Local, "in process": inProcess} {
		t.Run(mode, func(t *testing.T) {
			runner := newRunner(t, "providers = ['wasm']")
			defer runner.Close()
			run := func(command string, limits brig.Limits, want string) *brig.Result {
				t.Helper()
				res, err := runner.Run(t.Context(), brig.Request{
					Argv: strings.Fields(command), Limits: limits, Stdin: "input", Env: map[string]string{"MODE": "test"}, Collect: []string{"out/*"},
					Files: []brig.File{
						{Path: "tool.wasm", Bytes: tool}, {Path: "cut.wasm", Bytes: tool[:len(tool)/2]},
						{Path: "private.wasm", Bytes: []byte(privateMemory)}, {Path: "data", Text: "text"},
					},
				})
				if err != nil {
					t.Fatal(err)
				}
				if got := fmt.Sprintf("%s %d %s", res.Status, res.ExitCode, res.Stdout); !strings.HasPrefix(got+"$", want) {
					t.Errorf("%s: want %q, got %s", command, want, conformance.Describe(res))
				}
				return res
			}
			none := brig.Limits{}
			run("./tool.wasm cat -", none, "ok 0 input$")
			run("tool.wasm cat data", none, "ok 0 text$")
			run("tool.wasm cat "+canary, none, "error 1 $")
			run("tool.wasm cat /box/../.."+canary, none, "error 1 $")
			run("tool.wasm env", none, "error 3 test 1\n$")
			run("tool.wasm abort", none, "signal 134")
			run("tool.wasm renumber 100", none, "ok")
			run("tool.wasm renumber 100000", none, "signal 134")
			run("absent", none, "error 127")
			run("data", none, "error 126")
			run("cut.wasm", none, "error 126")
			run("tool.wasm spin", brig.Limits{CPU: 300 * time.Millisecond}, "cpu_limit")
			run("tool.wasm sleep", brig.Limits{Wall: 500 * time.Millisecond}, "wall_limit")
			run("tool.wasm eat", brig.Limits{MemoryBytes: 16 << 20}, "memory_limit")
			run("tool.wasm env", brig.Limits{MemoryBytes: 1000}, "memory_limit")
			run("private.wasm", none, "ok")
			run("private.wasm", brig.Limits{MemoryBytes: 1 << 20}, "memory_limit")
			run("tool.wasm fill", brig.Limits{DiskBytes: 256 << 10}, "disk_limit")
			if res := run("tool.wasm files", none, "ok 0 .\n..\nfinal\n$"); len(res.Files) != 1 || string(res.Files[0].Bytes) != "one two" {
				t.Errorf("collected %+v", res.Files)
			}
			if a, b := run("tool.wasm random", none, "ok"), run("tool.wasm random", none, "ok"); a.Stdout == b.Stdout {
				t.Errorf("two runs drew %s", a.Stdout)
			}
			_, err := runner.Run(t.Context(), conformance.JavaScript("0"))
			if !errors.Is(err, brig.ErrUnsupported) || !strings.Contains(fault.From(err).Hint, "brig setup wasm") {
				t.Errorf("JavaScript without its engine: %v", err)
			}
		})
	}
}

func archiveOf(t *testing.T, engine []byte) string {
	t.Helper()
	var data bytes.Buffer
	zipped := gzip.NewWriter(&data)
	entries := tar.NewWriter(zipped)
	err := entries.WriteHeader(&tar.Header{Name: "package/quickjs.wasm", Size: int64(len(engine))})
	_, writeErr := entries.Write(engine)
	name := filepath.Join(t.TempDir(), "package.tgz")
	if err := errors.Join(err, writeErr, entries.Close(), zipped.Close(), os.WriteFile(name, data.Bytes(), 0o644)); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestOnlyThePinnedEngineIsInstalledOrRun(t *testing.T) {
	engine := installEngine(t)
	altered := append(bytes.Clone(engine), 0, 2, 1, 'x') // still a valid module
	dir := t.TempDir()
	t.Setenv("BRIG_HOME", dir)
	if _, err := wasm.Install(t.Context(), "", archiveOf(t, altered), io.Discard); err == nil || !strings.Contains(err.Error(), "SHA-256") {
		t.Errorf("installing an altered engine: %v", err)
	}
	t.Setenv("PATH", "")
	if _, err := wasm.Install(t.Context(), "", "", io.Discard); err == nil || !strings.Contains(fault.From(err).Hint, "--from") {
		t.Errorf("installing without npm: %v", err)
	}
	if _, err := wasm.Install(t.Context(), "", archiveOf(t, engine), io.Discard); err != nil {
		t.Fatal(err)
	}
	installed, _ := filepath.Glob(dir + "/cache/wasm/*/quickjs.wasm")
	if err := os.WriteFile(installed[0], altered, 0o600); err != nil {
		t.Fatal(err)
	}
	runner := conformance.Local(t, "providers = ['wasm']")
	defer runner.Close()
	if _, err := runner.Run(t.Context(), conformance.JavaScript("0")); !brig.NothingRan(err) || !strings.Contains(err.Error(), "brig setup wasm") {
		t.Errorf("running an altered engine: %v", err)
	}
}
