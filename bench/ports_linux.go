package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"strconv"
	"strings"

	"github.com/brig-sandbox/brig"
)

// helloServer is Python's own HTTP server, which prints its port.
const helloServer = `
import http.server, threading
class Hello(http.server.BaseHTTPRequestHandler):
    protocol_version, wbufsize = "HTTP/1.1", -1
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "5")
        self.end_headers()
        self.wfile.write(b"hello")
    def log_message(self, *_): pass
http.server.ThreadingHTTPServer.request_queue_size = 64
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hello)
threading.Thread(target=server.serve_forever).start()
print(server.server_port, flush=True)
`

func throughPort(b *bench) error {
	const workers = 16
	d, c := b.daemon(`providers = ["native"]`, "--ports-listen", "127.0.0.1:0")
	session, err := c.OpenSession(b.ctx, brig.SessionRequest{})
	b.check(err)
	res, err := session.Run(b.ctx, brig.Request{Language: "python", Code: helloServer})
	b.check(err)
	port, err := strconv.Atoi(strings.TrimSpace(res.Stdout))
	b.check(err)
	link, err := session.Link(b.ctx, port, 0)
	b.check(err)
	entry, err := url.Parse(link.URL)
	b.check(err)

	outside := exec.Command("python3", "-c", helloServer+"import time; time.sleep(3600)")
	stdout, err := outside.StdoutPipe()
	b.check(err)
	b.check(outside.Start())
	b.cleanup(func() { _, _ = outside.Process.Kill(), outside.Wait() })
	outsidePort, err := bufio.NewReader(stdout).ReadString('\n')
	b.check(err)

	asking := func(name string, dial func(context.Context) (net.Conn, error)) contender {
		web := &http.Transport{MaxIdleConnsPerHost: workers, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }}
		b.cleanup(web.CloseIdleConnections)
		return contender{name: name, run: func() error {
			req, _ := http.NewRequestWithContext(b.ctx, "GET", link.Origin, nil)
			req.Header.Set("Brig-Token", d.Token)
			reply, err := web.RoundTrip(req)
			if err != nil {
				return err
			}
			defer reply.Body.Close()
			body, err := io.ReadAll(reply.Body)
			if err == nil && string(body) != "hello" {
				err = fmt.Errorf("the reply is %.300s", body)
			}
			return err
		}}
	}
	at := func(port string) func(context.Context) (net.Conn, error) {
		return func(context.Context) (net.Conn, error) { return net.Dial("tcp", "127.0.0.1:"+port) }
	}
	direct, proxied := asking("directly, with no sandbox", at(strings.TrimSpace(outsidePort))), asking("at the port's host name", at(entry.Port()))
	dialed := asking("through the client's Dial", func(ctx context.Context) (net.Conn, error) { return session.Dial(ctx, port) })
	t := b.sustain("Python's http.server, on 16 connections", workers, direct, proxied, dialed)
	b.atLeast("a port's share of the direct rate", t.row(proxied.name).Ratio, 1.0/3)
	return nil
}
