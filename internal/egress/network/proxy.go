package network

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// serveProxy serves a program that honours the proxy variables. Each connection has one target.
func (b *Box) serveProxy(conn net.Conn) {
	in := newRequests(conn)
	req, err := in.next()
	if err != nil {
		return
	}
	tunnel := req.Method == http.MethodConnect
	t, err := parseTarget(req.URL.Host, 80)
	if err != nil || !tunnel && req.URL.Scheme != "http" {
		answer(conn, http.StatusBadRequest, "this is a proxy: send CONNECT, or a whole http:// URL")
		return
	}
	c, refused := b.open(t)
	switch {
	case refused != nil:
		b.answerRefusal(conn, refused)
	case tunnel:
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		c.carry(conn, func() error { return c.sendAny(in) })
	default:
		req.Close = req.Header.Get("Upgrade") == ""
		c.carry(conn, func() error { return c.sendHTTP(in, req) })
	}
}

// serveDirect serves a program that went to the address which the resolver gave it.
func (b *Box) serveDirect(t target, conn net.Conn) {
	in := newRequests(conn)
	c, refused := b.open(t)
	if refused == nil {
		c.carry(conn, func() error { return c.sendAny(in) })
	} else if t.port == 80 {
		_ = conn.SetReadDeadline(time.Now().Add(time.Second))
		if _, err := in.next(); err == nil {
			b.answerRefusal(conn, refused)
		}
	}
}

func (b *Box) answerRefusal(conn net.Conn, r *refusal) {
	status := http.StatusForbidden
	if r.reason == unresolved || r.reason == unreachable {
		status = http.StatusBadGateway
	}
	answer(conn, status, r.why+". "+b.Describe())
}

func answer(conn net.Conn, status int, text string) {
	text = "brig: " + text + "\n"
	fmt.Fprintf(conn, "HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		status, http.StatusText(status), len(text), text)
}

// mostHeaderBytes bounds a request's first line and headers, and a TLS greeting.
const mostHeaderBytes = 128 << 10

// requests reads what the code sends.
type requests struct {
	*bufio.Reader
	room *io.LimitedReader
}

func newRequests(conn net.Conn) requests {
	room := &io.LimitedReader{R: conn, N: 1 << 62}
	return requests{bufio.NewReaderSize(room, 16<<10), room}
}

func (r requests) next() (*http.Request, error) {
	r.room.N = mostHeaderBytes
	defer func() { r.room.N = 1 << 62 }()
	return http.ReadRequest(r.Reader)
}
