package wasm_test

import (
	"io"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/wasm"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/local"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var installing sync.Mutex

// installEngine puts the engine in the home that the package's tests share, and returns it.
func installEngine(t *testing.T) []byte {
	t.Helper()
	testenv.Tool(t, "npm", "install Node.js")
	installing.Lock()
	defer installing.Unlock()
	engine, err := wasm.Install(t.Context(), "", "", io.Discard)
	if err != nil {
		testenv.Missing(t, "%v", err)
	}
	return engine
}

func inProcess(t *testing.T, config string) brig.Runner {
	t.Helper()
	runner, err := local.New(local.WithConfigFile(conformance.ConfigFile(t, config)), local.WithWasmInProcess())
	if err != nil {
		t.Fatal(err)
	}
	return runner
}

// underDaemon starts a daemon that shares the tests' engine and its machine code.
func underDaemon(t *testing.T, config string) brig.Runner {
	t.Helper()
	home := t.TempDir()
	if err := os.Symlink(filepath.Join(os.Getenv("BRIG_HOME"), "cache"), filepath.Join(home, "cache")); err != nil {
		t.Fatal(err)
	}
	runner, err := daemontest.Start(t, daemontest.Options{Config: config, Home: home}).Client()
	if err != nil {
		t.Fatal(err)
	}
	return runner
}

func TestConformance(t *testing.T) {
	installEngine(t)
	conformance.Run(t, conformance.Target{Provider: "wasm", Slowdown: 2, New: underDaemon})
}

func TestConformanceInProcess(t *testing.T) {
	installEngine(t)
	conformance.Run(t, conformance.Target{Provider: "wasm", Slowdown: 2, New: inProcess})
}
