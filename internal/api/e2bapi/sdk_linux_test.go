package e2bapi

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/fleettest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func serve(t *testing.T) *daemontest.Daemon {
	return daemontest.Start(t, daemontest.Options{Args: []string{"--provider", "native", "--e2b-listen", "127.0.0.1:0"}, Config: configuration(t)})
}

func serveAsGateway(t *testing.T) *daemontest.Daemon {
	testenv.Tool(t, "nats-server", "apt install nats-server, which goes in /usr/sbin")
	config := configuration(t)
	var gateway *daemontest.Daemon
	f, err := fleettest.Launch(testenv.Binary(t, "brig"), "")
	if err == nil {
		t.Cleanup(f.Stop)
		_, err = f.Worker(daemontest.Options{Args: []string{"--provider", "native"}, Config: config})
	}
	if err == nil {
		gateway, err = f.Gateway(daemontest.Options{Args: []string{"--e2b-listen", "127.0.0.1:0"}, Config: config})
	}
	if err != nil {
		t.Fatal(err)
	}
	return gateway
}

func configuration(t *testing.T) string {
	testenv.Root(t)
	crm := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"id": 7}`) }))
	t.Cleanup(crm.Close)
	return fmt.Sprintf(`
[e2b_api]
templates = ["named"]
[grants.crm]
base_url = %q
routes = ["GET /customers/*"]
callers = ["*"]`, crm.URL)
}

func installed(t *testing.T, dir, name string) string {
	name = filepath.Join(dir, name)
	if _, err := os.Stat(name); err != nil {
		testenv.Missing(t, "%s is missing: .ci/run installs it", name)
	}
	return name
}

func sdks() string { return cmp.Or(os.Getenv("BRIG_TEST_E2B"), "/var/cache/brig-test/e2b") }

// drive gives an SDK no address but the daemon's, and none of this machine's keys or proxies.
func drive(t *testing.T, env []string, program string, args ...string) {
	for name, serve := range map[string]func(*testing.T) *daemontest.Daemon{"daemon": serve, "gateway": serveAsGateway} {
		t.Run(name, func(t *testing.T) {
			d := serve(t)
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
			defer cancel()
			cmd, url := exec.CommandContext(ctx, program, args...), d.Announced["e2b_url"]
			cmd.Env = append(env, "E2B_API_URL="+url, "E2B_SANDBOX_URL="+url, "E2B_API_KEY="+d.Token, "E2B_DOMAIN=localhost", "HOME="+t.TempDir())
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
		})
	}
}

func TestPythonSDKs(t *testing.T) {
	t.Parallel()
	drive(t, nil, installed(t, sdks(), "py/bin/python"), "testdata/drive.py")
}

func TestJavaScriptSDKs(t *testing.T) {
	t.Parallel()
	node := installed(t, cmp.Or(os.Getenv("BRIG_SDK_CACHE"), "/var/cache/brig-test/sdk"), "node/bin/node")
	// After a refused stream the SDK leaves a timer of a minute running.
	drive(t, []string{"NODE_PATH=" + installed(t, sdks(), "npm/node_modules")}, node, "--test", "--test-force-exit", "testdata/drive.cjs")
}
