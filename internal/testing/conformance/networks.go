package conformance

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/receipt"
)

var networkCases = []Case{{Name: "networks/hosts", Needs: Linux | Sessions, Run: listedHosts}}

// site serves one word, and counts its visitors.
func (t *T) site(word string) (port int, visits *atomic.Int64) {
	visits = new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		visits.Add(1)
		_, _ = io.WriteString(w, word)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().(*net.TCPAddr).Port, visits
}

// echoServer speaks first, and answers only when its client has finished.
func (t *T) echoServer() (port int) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	t.Check(err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, "hello ")
			said, _ := io.ReadAll(conn)
			_, _ = conn.Write(said)
			conn.Close()
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

func listedHosts(t *T) {
	web, visits := t.site("web")
	neighbour, trespasses := t.site("neighbour")
	echo := t.echoServer()
	t = t.With(fmt.Sprintf(`
[networks.lab]
allow = ["web.test:%d", "echo.test:%d"]
addresses = {"web.test" = "127.0.0.1", "echo.test" = "127.0.0.1"}
callers = ["*"]
`, web, echo))

	req := Python(Program("reach.py"))
	req.Args, req.Networks = []string{strconv.Itoa(web), strconv.Itoa(neighbour), strconv.Itoa(echo)}, []string{"lab"}
	res := t.Want(req, brig.OK)
	var got map[string]string
	t.Check(json.Unmarshal([]byte(res.Stdout), &got))
	reached := map[string]string{
		"proxied": "web", "proxied to another port": "403", "proxied to another host": "403", "tcp": "hello \x00ping",
		"direct": "web", "direct to another port": "failed", "direct to another host": "failed", "direct to loopback": "failed",
	}
	connections := []brig.Connection{
		{Host: "echo.test", Port: echo, Bytes: 16, SentBytes: 5},
		{Host: "web.test", Port: neighbour, Refused: "port"},
		{Host: "neighbour.test", Port: neighbour, Refused: "host"},
	}
	visit := Bash(fmt.Sprintf(`exec 3<>/dev/tcp/web.test/%d; printf 'GET / HTTP/1.0\r\n\r\n' >&3; cat <&3`, web))
	if t.Target.ProxyOnly {
		reached["direct"], reached["tcp"], connections = "failed", "failed", connections[1:]
		visit = Python(fmt.Sprintf("import urllib.request as r; r.urlopen('http://web.test:%d/').read()", web))
	}
	t.Equal("what the code reached", got, reached)
	t.Equal("the neighbour's visits", trespasses.Load(), int64(0))
	for _, want := range connections {
		if !slices.Contains(res.Connections, want) {
			t.Errorf("the connections lack %+v: %+v", want, res.Connections)
		}
	}
	t.Contains("the hint", res.Hint, "neighbour.test is not allowed")
	t.Contains("the hint", res.Hint, fmt.Sprintf("reaches only web.test:%d", web))
	record, err := t.Keys.Open(res.Receipt)
	t.Check(err)
	t.Equal("the receipt's connections", record.Result.Connections.Items, res.Connections)
	t.Equal("the receipt's hosts", record.Sandbox.Allowed.Count, 2)
	req.Networks = []string{"elsewhere"}
	t.Contains("the refusal", t.Refused(req, brig.ErrInvalidRequest), "elsewhere")

	// A background command goes on between calls, and the closing receipt lists what no result did.
	s := t.Open(brig.SessionRequest{Networks: []string{"lab"}})
	before := visits.Load()
	_, err = s.Start(t.Ctx(), visit)
	t.Check(err)
	t.Eventually("the background command's visit", func() bool { return visits.Load() > before })
	closing, err := s.Close(t.Ctx())
	t.Check(err)
	record, err = t.Keys.Open(closing)
	t.Check(err)
	if listed := record.Connections.Items; record.Kind != receipt.Close || len(listed) != 1 || listed[0].Host != "web.test" || listed[0].SentBytes == 0 {
		t.Errorf("the closing receipt lists %+v", listed)
	}

	res = t.Want(Bash(fmt.Sprintf("exec 3<>/dev/tcp/web.test/%d", web)), brig.Failed)
	t.Contains("the hint without a network", res.Hint, "has none")
}
