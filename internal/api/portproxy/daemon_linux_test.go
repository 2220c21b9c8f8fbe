package portproxy_test

import (
	"bufio"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

//go:embed testdata/server.py
var serverCode string

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A site is a daemon that listens for ports, and a session that runs serverCode.
type site struct {
	*daemontest.Daemon
	t       *testing.T
	runner  brig.Runner
	session brig.Session
	hasSix  bool
	web     *http.Transport
}

func newSite(t *testing.T, config string, req brig.SessionRequest) *site {
	t.Parallel()
	s := &site{t: t, Daemon: daemontest.Start(t, daemontest.Options{Config: config, Args: []string{"--provider", "native", "--ports-listen", "127.0.0.1:0"}})}
	s.runner = must(s.Client())
	s.session = must(s.runner.OpenSession(t.Context(), req))
	s.hasSix = s.run(s.session, "python", serverCode) == "six\n"
	listener := "127.0.0.1:" + must(url.Parse(s.Announced["ports_url"])).Port()
	s.web = &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", listener) }}
	t.Cleanup(func() { s.runner.Close(); s.web.CloseIdleConnections() })
	return s
}

func (s *site) run(session brig.Session, language, code string) string {
	s.t.Helper()
	res := must(session.Run(s.t.Context(), brig.Request{Language: language, Code: code, Limits: brig.Limits{Wall: time.Minute}}))
	if res.Status != brig.OK {
		s.t.Fatalf("%s: %s %v", res.Status, res.Stderr, res.Exception)
	}
	return res.Stdout
}

// get takes headers as names and values.
func (s *site) get(status int, address string, headers ...string) *http.Response {
	s.t.Helper()
	req := must(http.NewRequestWithContext(s.t.Context(), "GET", address, nil))
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	reply := must(s.web.RoundTrip(req))
	s.t.Cleanup(func() { reply.Body.Close() })
	if reply.StatusCode != status {
		s.t.Fatalf("%s with %q: status %d, want %d: %s", address, headers, reply.StatusCode, status, must(io.ReadAll(reply.Body)))
	}
	return reply
}

func (s *site) enter(port int, lifetime time.Duration) (origin, cookie string) {
	s.t.Helper()
	link := must(s.session.Link(s.t.Context(), port, lifetime))
	set := s.get(303, link.URL).Cookies()[0]
	return link.Origin, set.Name + "=" + set.Value
}

type heard struct {
	Headers string
	Peer    int
}

func hear(reply *http.Response) (h heard) {
	must(0, json.Unmarshal(must(io.ReadAll(reply.Body)), &h))
	return h
}

//nolint:bodyclose // get does
func TestAPortIsPrivateAndItsServerSeesNoSecret(t *testing.T) {
	s := newSite(t, "", brig.SessionRequest{Owner: "ann"})
	origin, cookie := s.enter(8000, 0)
	s.get(401, origin)
	first := hear(s.get(200, origin, "Brig-Token", s.Token, "Brig-Owner", "ann", "Authorization", "Basic its-own"))
	second := hear(s.get(200, origin, "Authorization", "Bearer "+s.Token, "Brig-Owner", "ann"))
	reply := s.get(200, origin+"/a", "Cookie", "a=1; "+cookie+"; b=2", "Origin", origin)
	third := hear(reply)
	if all := first.Headers + second.Headers + third.Headers; strings.Contains(strings.ToLower(all), "brig") ||
		!strings.Contains(all, "Basic its-own") || !strings.Contains(all, "a=1; b=2") {
		t.Errorf("the server heard:\n%s", all)
	}
	if set := fmt.Sprint(reply.Header["Set-Cookie"]); set != "[mine=1; Path=/]" {
		t.Errorf("the server set the cookies %s", set)
	}
	if first.Peer != second.Peer && second.Peer != third.Peer {
		t.Error("no connection to the sandbox was used again")
	}

	// A connection to the port is waiting by now, and none of these may have it.
	s.get(404, origin, "Brig-Token", must(s.AddAdmin("stranger")), "Brig-Owner", "ann")
	s.get(404, origin, "Brig-Token", s.Token)
	s.get(403, origin, "Cookie", cookie, "Origin", "http://80-other.localhost")
	s.get(403, origin+"/a", "Cookie", cookie, "Sec-Fetch-Site", "same-site", "Sec-Fetch-Mode", "navigate")
	s.get(404, strings.Replace(origin, "localhost", "elsewhere.localhost", 1), "Cookie", cookie)
	s.get(404, s.Announced["ports_url"]+"/v1/info", "Authorization", "Bearer "+s.Token)
	closed, itsCookie := s.enter(8001, 0)
	s.get(401, closed, "Cookie", cookie)
	s.get(502, closed, "Cookie", itsCookie)
	if s.hasSix {
		six, itsCookie := s.enter(8006, 0)
		s.get(200, six, "Cookie", itsCookie)
	}

	brief := must(s.session.Link(t.Context(), 8000, time.Millisecond))
	time.Sleep(time.Until(brief.Expires))
	s.get(401, brief.URL)
	s.get(401, origin, "Cookie", "brig-link="+filepath.Base(brief.URL))

	must(0, s.session.Pause(t.Context())) // its files come back, and not its server
	s.get(502, origin, "Cookie", cookie)
	must(s.session.Close(t.Context()))
	s.get(404, origin, "Cookie", cookie)
}

//nolint:bodyclose // get does
func TestRevokingTheCallerEndsLinksAndTheirStreams(t *testing.T) {
	s := newSite(t, "", brig.SessionRequest{})
	origin, cookie := s.enter(8000, 0)
	stream := bufio.NewReader(s.get(200, origin+"/stream", "Cookie", cookie).Body)
	socket := s.get(101, origin, "Cookie", cookie, "Connection", "Upgrade", "Upgrade", "websocket").Body.(io.ReadWriter)
	must(io.WriteString(socket, "echo\n"))
	if got := must(stream.ReadString('\n')) + must(bufio.NewReader(socket).ReadString('\n')); got != "first\necho\n" {
		t.Fatalf("the streams gave %q", got)
	}
	must(s.AddToken(daemontest.Caller))
	s.get(401, origin, "Cookie", cookie)
	if _, err := io.ReadAll(stream); err == nil {
		t.Error("a reply that was cut looks whole")
	}
	_, _ = io.ReadAll(socket) // it returns
}

func TestDialReachesNoDoorAndIsBounded(t *testing.T) {
	s := newSite(t, "[networks.docs]\nallow = ['docs.example.com']\ncallers = ['*']", brig.SessionRequest{Networks: []string{"docs"}})
	door := must(strconv.Atoi(strings.TrimSpace(s.run(s.session, "python", `
import os, urllib.parse
port = urllib.parse.urlsplit(os.environ["HTTPS_PROXY"]).port
socket.create_connection(("127.0.0.1", port)).close()
quiet = socket.create_server(("127.0.0.1", 9000), backlog=512)
print(port)`))))
	if _, err := s.session.Dial(t.Context(), door); !errors.Is(err, brig.ErrPortClosed) {
		t.Errorf("dialing the network's proxy: %v", err)
	}
	var last net.Conn
	for range 128 {
		last = must(s.session.Dial(t.Context(), 9000))
	}
	impatient := must(s.Client(client.WithRetries(0)))
	defer impatient.Close()
	if _, err := must(impatient.Session(t.Context(), s.session.ID(), "")).Dial(t.Context(), 9000); !errors.Is(err, brig.ErrAtCapacity) {
		t.Errorf("one connection too many: %v", err)
	}
	last.Close()
	must(s.session.Dial(t.Context(), 9000)).Close()
}

func TestAWatchThatIsNotReadOverflows(t *testing.T) {
	s := newSite(t, "", brig.SessionRequest{})
	watcher := must(s.session.Watch(t.Context(), ".", false))
	defer watcher.Close()
	s.run(s.session, "python", `
files = [open(letter * 250, "wb", 0) for letter in "ab"]
for i in range(80000): files[i % 2].write(b"x")`)
	for must(watcher.Next()).Kind != brig.FileOverflow {
		continue
	}
}

func TestTheForwardCommand(t *testing.T) {
	s := newSite(t, "", brig.SessionRequest{})
	command := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), testenv.Binary(t, "brig"), append([]string{"forward", s.session.ID()}, args...)...)
		cmd.Env = append(os.Environ(), s.Env()...)
		return cmd
	}
	s.get(303, strings.TrimSpace(string(must(command("8000", "--link", "--expires", "1m").Output())))).Body.Close()
	if said, err := command("80:http").CombinedOutput(); err == nil || !strings.Contains(string(said), "LOCALPORT:PORT") {
		t.Errorf("a port that is no number: %v: %s", err, said)
	}
	cmd := command("0:8000")
	stdout := must(cmd.StdoutPipe())
	must(0, cmd.Start())
	address := strings.TrimSpace(must(bufio.NewReader(stdout).ReadString('\n')))
	conn := must(net.Dial("tcp", address)).(*net.TCPConn)
	defer conn.Close()
	must(io.WriteString(conn, "GET / HTTP/1.1\r\n\r\n"))
	must(0, conn.CloseWrite())
	if reply := string(must(io.ReadAll(conn))); !strings.HasPrefix(address, "127.0.0.1:") || !strings.HasPrefix(reply, "HTTP/1.1 200") {
		t.Errorf("%s answers %q", address, reply)
	}
	must(s.session.Close(t.Context()))
	defer must(net.Dial("tcp", address)).Close()
	if cmd.Wait() == nil {
		t.Error("the command did not fail when its session had ended")
	}
}

func TestChromiumSeesViteReloadAndNothingElse(t *testing.T) {
	const install = "see .ci/setup/ports.sh"
	node, chromium, dir := testenv.Tool(t, "node", install), testenv.Tool(t, "chromium", install), os.Getenv("BRIG_TEST_VITE")
	archive, err := os.Open(filepath.Join(dir, "vite.tar"))
	if err != nil {
		testenv.Missing(t, "Vite is missing: %s", install)
	}
	defer archive.Close()
	s, ctx := newSite(t, "", brig.SessionRequest{}), t.Context()
	app := must(s.runner.OpenSession(ctx, brig.SessionRequest{Limits: brig.Limits{MemoryBytes: 1 << 30, DiskBytes: 256 << 20}}))
	must(0, app.WriteFile(ctx, "vite.tar", archive))
	s.run(app, "bash", `tar -xf vite.tar && rm vite.tar
		echo '<body><script type="module" src="/main.js"></script>' >index.html
		echo 'document.body.textContent = "before";' >main.js`)
	vite := must(app.Start(ctx, brig.Request{Argv: []string{"node", "node_modules/vite/bin/vite.js"}}))
	for {
		if conn, err := app.Dial(ctx, 5173); err == nil {
			conn.Close()
			break
		}
		if p := must(app.ReadProcess(ctx, vite.ID)); !p.Running {
			t.Fatalf("Vite ended: %s", p.Stderr)
		}
		time.Sleep(50 * time.Millisecond)
	}
	given := must(json.Marshal(map[string]any{
		"chromium": chromium, "driver": filepath.Join(dir, "driver"), "daemon": s.URL, "token": s.Token, "edit": "/v1/sessions/" + app.ID() + "/files/main.js",
		"vite": must(app.Link(ctx, 5173, 0)), "other": must(s.session.Link(ctx, 8000, 0)),
	}))
	browser := exec.CommandContext(ctx, node, "testdata/browser.mjs")
	browser.Env = append(os.Environ(), "GIVEN="+string(given))
	if said, err := browser.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, said)
	}
}
