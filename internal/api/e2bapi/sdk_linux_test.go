package e2bapi

import (
	"cmp"
	"context"
	"fmt"
	"net"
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
	return serveWith(t, "native", daemontest.Options{Config: configuration(t)})
}

func serveWith(t *testing.T, provider string, o daemontest.Options) *daemontest.Daemon {
	o.Args = []string{"--provider", provider, "--e2b-listen", "127.0.0.1:0"}
	return daemontest.Start(t, o)
}

func serveWithImages(t *testing.T) *daemontest.Daemon {
	return serveWith(t, "native", daemontest.Options{Config: configuration(t), Home: homeWithImages(t)})
}

func launchFleet(t *testing.T, nats, config string) *fleettest.Fleet {
	testenv.Tool(t, "nats-server", "apt install nats-server, which goes in /usr/sbin")
	home := homeWithImages(t) // first, so that it is removed after the worker has stopped
	f, err := fleettest.Launch(testenv.Binary(t, "brig"), nats)
	testenv.Check(t, err)
	t.Cleanup(f.Stop)
	_, err = f.Worker(daemontest.Options{Args: []string{"--provider", "native"}, Config: config, Home: home})
	testenv.Check(t, err)
	return f
}

func joinAsGateway(t *testing.T, f *fleettest.Fleet, config string) *daemontest.Daemon {
	gateway, err := f.Gateway(daemontest.Options{Args: []string{"--e2b-listen", "127.0.0.1:0"}, Config: config})
	testenv.Check(t, err)
	return gateway
}

func serveAsGateway(t *testing.T) *daemontest.Daemon {
	config := configuration(t)
	return joinAsGateway(t, launchFleet(t, fleettest.JetStream(t.TempDir(), "2GB"), config), config)
}

// configuration has a grant and two networks, all of which lead to one server on loopback.
func configuration(t *testing.T) string {
	testenv.Root(t)
	crm := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if fmt.Fprint(w, `{"id": 7`); r.URL.Path == "/customers/port" {
			fmt.Fprintf(w, `, "port": %d`, r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr).Port)
		}
		fmt.Fprint(w, "}")
	}))
	t.Cleanup(crm.Close)
	return fmt.Sprintf(`
[e2b_api]
templates = ["named"]
aliases = {tools = "plain"}
builders = ["test"]
[images."*"]
callers = ["test"]
[images."c*"]
callers = ["*"]
[networks.docs]
allow = ["docs.test:%[2]d"]
addresses = {"docs.test" = "127.0.0.1"}
callers = ["test"]
[networks.api]
allow = ["api.test:%[2]d"]
addresses = {"api.test" = "127.0.0.1"}
callers = ["test"]
[grants.crm]
base_url = %[1]q
routes = ["GET /customers/*"]
callers = ["*"]`, crm.URL, crm.Listener.Addr().(*net.TCPAddr).Port)
}

// homeWithImages has "plain", with a few of the host's programs, and "homely", whose "user" has a home and another uid.
func homeWithImages(t *testing.T) string {
	const script = `
mkdir -p root/bin root/etc/profile.d && cd root
for name in bash sh id mkdir chown ln stat cat; do
	cp "$(type -P $name)" bin
	ldd bin/$name | grep -o '/[^ ]*' | xargs cp --parents -t .
done
echo root:x:0:0::/root:/bin/sh >etc/passwd
echo 'PATH=/nowhere; for f in /etc/profile.d/*; do . $f; done' >etc/profile
tar cf ../plain.tar .
mkdir -p home/user && echo mine >home/user/own
echo user:x:1001:1001::/home/user:/bin/sh >>etc/passwd
tar cf ../homely.tar .
"$0" image import ../plain.tar && "$0" image import ../homely.tar`
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "bash", "-ec", script, testenv.Binary(t, "brig"))
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "BRIG_HOME="+filepath.Join(dir, "home"))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return filepath.Join(dir, "home")
}

func installed(t *testing.T, dir, name string) string {
	name = filepath.Join(dir, name)
	if _, err := os.Stat(name); err != nil {
		testenv.Missing(t, "%s is missing: .ci/run installs it", name)
	}
	return name
}

func sdks() string { return cmp.Or(os.Getenv("BRIG_TEST_E2B"), "/var/cache/brig-test/e2b") }

func drive(t *testing.T, env []string, program string, args ...string) {
	for name, serve := range map[string]func(*testing.T) *daemontest.Daemon{"daemon": serveWithImages, "gateway": serveAsGateway} {
		t.Run(name, func(t *testing.T) { driveOne(t, serve(t), env, program, args...) })
	}
}

// driveOne gives an SDK no address but the daemon's, and none of this machine's keys or proxies.
func driveOne(t *testing.T, d *daemontest.Daemon, env []string, program string, args ...string) {
	bare, err := d.AddToken("bare")
	testenv.Check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cmd, url := exec.CommandContext(ctx, program, args...), d.Announced["e2b_url"]
	cmd.Env = append(env, "E2B_API_URL="+url, "E2B_SANDBOX_URL="+url, "E2B_API_KEY="+d.Token, "E2B_DOMAIN=localhost", "HOME="+t.TempDir(), "BARE_KEY="+bare)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestPythonSDKs(t *testing.T) {
	t.Parallel()
	drive(t, nil, installed(t, sdks(), "py/bin/python"), "testdata/drive.py", "Lifecycle", "Inside", "Networks", "Roots", "Lasting")
}

func TestTemplatesAreBuiltForTheirCallerAlone(t *testing.T) {
	t.Parallel()
	driveOne(t, serveWithImages(t), nil, installed(t, sdks(), "py/bin/python"), "testdata/drive.py", "Builds")
}

func TestTerminalsPortsWatchersMetricsAndCharts(t *testing.T) {
	t.Setenv("PATH", "/usr/bin:/usr/sbin:"+os.Getenv("PATH")) // the system's Python has pandas and matplotlib
	drive(t, nil, installed(t, sdks(), "py/bin/python"), "testdata/drive.py", "Live")
}

func TestPausesAndForksKeepMemoryOnGVisor(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "runsc", "apt install runsc")
	d := serveWith(t, "gvisor", daemontest.Options{Config: configuration(t)})
	driveOne(t, d, nil, installed(t, sdks(), "py/bin/python"), "testdata/drive.py", "Memory")
}

func TestJavaScriptSDKs(t *testing.T) {
	t.Parallel()
	node := installed(t, cmp.Or(os.Getenv("BRIG_SDK_CACHE"), "/var/cache/brig-test/sdk"), "node/bin/node")
	// After a refused stream the SDK leaves a timer of a minute running.
	drive(t, []string{"NODE_PATH=" + installed(t, sdks(), "npm/node_modules")}, node, "--test", "--test-force-exit", "testdata/drive.cjs")
}
