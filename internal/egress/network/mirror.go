package network

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
)

// serveMirror answers HTTP on a connection. It counts against the budget, and only its packages are listed.
func (b *Box) serveMirror(ecosystem string, conn net.Conn) {
	spent := func(r *refusal) { b.ledger.fetched(brig.Package{Ecosystem: ecosystem, Refused: r.reason}, r.why) }
	var unlisted atomic.Int64
	counted := &metered{Conn: conn, budget: b.mirror, read: &unlisted, written: &unlisted}
	if refused := b.mirror.connect(); refused != nil {
		spent(refused)
		if _, err := newRequests(conn).next(); err == nil {
			b.answerRefusal(conn, refused)
		}
		return
	}
	mirror := b.handlers[ecosystem]
	one := &oneConnection{conn: make(chan net.Conn, 1), closed: make(chan struct{})}
	one.conn <- counted
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if b.ledger.full() {
				http.Error(w, "brig: this call has fetched as many packages as a result can list", http.StatusForbidden)
				return
			}
			mirror.ServeHTTP(w, r)
		}),
		BaseContext: func(net.Listener) context.Context { return b.life },
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				one.Close()
			}
		},
		MaxHeaderBytes: 32 << 10, ReadHeaderTimeout: time.Hour, ErrorLog: log.New(io.Discard, "", 0),
	}
	_ = server.Serve(one) // it ends with the connection
	if cut := counted.cut.Load(); cut != nil {
		spent(cut)
	}
}

// oneConnection is a listener.
type oneConnection struct {
	conn    chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func (l *oneConnection) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conn:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *oneConnection) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

func (*oneConnection) Addr() net.Addr { return &net.TCPAddr{IP: loopback.AsSlice()} }
