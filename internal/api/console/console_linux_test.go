package console

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/fleettest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

const install = "see .ci/setup/ports.sh"

func TestMain(m *testing.M) { testenv.Main(m) }

func node(t *testing.T, script string, env ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, "node", install), script)
	cmd.Env = append(os.Environ(), env...)
	if said, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
}

func TestTheConsolesTerminalKeepsToItsGrid(t *testing.T) { node(t, "testdata/screen.mjs") }

func TestAGatewayServesTheConsole(t *testing.T) {
	testenv.Tool(t, "nats-server", "nats-server")
	f, err := fleettest.Launch(testenv.Binary(t, "brig"), "")
	testenv.Check(t, err)
	t.Cleanup(f.Stop)
	gateway, err := f.Gateway(daemontest.Options{})
	testenv.Check(t, err)
	reply, err := http.Get(gateway.URL + Path)
	testenv.Check(t, err)
	defer reply.Body.Close()
	got, _ := io.ReadAll(reply.Body)
	if page, policy := build(); string(got) != page || reply.Header.Get("Content-Security-Policy") != policy || strings.Contains(policy, "unsafe") {
		t.Errorf("got %s and %v", reply.Status, reply.Header)
	}
}

func TestChromiumEndsARunawayByKeyboardOnAPhone(t *testing.T) {
	testenv.Root(t)
	chromium, driver := testenv.Tool(t, "chromium", install), filepath.Join(os.Getenv("BRIG_TEST_VITE"), "driver")
	if _, err := os.Stat(driver); err != nil {
		testenv.Missing(t, "Puppeteer is missing: %s", install)
	}
	d := daemontest.Start(t, daemontest.Options{Args: []string{"--provider", "native", "--ports-listen", "127.0.0.1:0"}})
	admin, err := d.AddAdmin("ops")
	testenv.Check(t, err)
	c, err := d.Client()
	testenv.Check(t, err)
	defer c.Close()
	start := func(owner string, req brig.Request) brig.Session {
		s, err := c.OpenSession(t.Context(), brig.SessionRequest{Owner: owner})
		testenv.Check(t, err)
		_, err = s.Start(t.Context(), req)
		testenv.Check(t, err)
		return s
	}
	const markup = `<img src=x onerror=alert(1)>`
	idler := start(markup+"\u202e", brig.Request{Language: "python", Code: "import http.server as h; h.test(h.SimpleHTTPRequestHandler, h.ThreadingHTTPServer, bind='127.0.0.1')"})
	testenv.Eventually(t, "the server listens", func() bool {
		conn, err := idler.Dial(t.Context(), 8000)
		return err == nil && conn.Close() == nil
	})
	link, err := idler.Link(t.Context(), 8000, 0)
	testenv.Check(t, err)
	burner := start("customer-7", brig.Request{Argv: []string{"sh", "-c", "while :; do :; done"}})

	given, _ := json.Marshal(map[string]string{
		"chromium": chromium, "driver": driver, "url": d.URL, "admin": admin, "token": d.Token,
		"burner": burner.ID(), "idler": idler.ID(), "markup": markup, "link": link.URL,
	})
	node(t, "testdata/browser.mjs", "GIVEN="+string(given))

	if !slices.ContainsFunc(strings.Split(d.Log(), "\n"), func(text string) bool {
		var line struct{ Msg, Session, Reason, Admin string }
		return json.Unmarshal([]byte(text), &line) == nil && line.Msg == "session ended" && line.Session == burner.ID() && line.Reason == "killed" && line.Admin == "ops"
	}) {
		t.Error("the log does not say who ended the session")
	}
}
