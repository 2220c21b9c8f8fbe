package server

import (
	"crypto/tls"
	"io"
	"net"
	"sync/atomic"
	"time"
)

// A lingeringListener accepts connections that can outlast their Close.
type lingeringListener struct {
	*net.TCPListener
	idle *idleConnections
}

func (l lingeringListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	return &lingeringConn{TCPConn: conn, idle: l.idle}, nil
}

// A lingeringConn lets a client that is still sending get to its reply. Closing a socket with input unread
// resets it: the client's next write fails, and what was still on its way to the client is lost.
type lingeringConn struct {
	*net.TCPConn
	idle *idleConnections
	// patience, if set, is how long Close leaves the client to close first.
	patience atomic.Int64
}

func (c *lingeringConn) Close() error {
	patience := time.Duration(c.patience.Swap(0))
	if patience == 0 || c.CloseWrite() != nil {
		return c.TCPConn.Close()
	}
	go func() {
		// It counts as idle, and so makes way when there are too many.
		if oldest := c.idle.add(c.TCPConn); oldest != nil {
			evict(oldest)
		}
		_ = c.SetReadDeadline(time.Now().Add(patience))
		_, _ = io.Copy(io.Discard, c.TCPConn)
		c.idle.remove(c.TCPConn)
		c.TCPConn.Close()
	}()
	return nil
}

// beneath returns the connection that carries a secure one, and any other as it is.
func beneath(conn net.Conn) net.Conn {
	if secure, ok := conn.(*tls.Conn); ok {
		return secure.NetConn()
	}
	return conn
}

// linger ends the call's input, and has its connection wait for the client once the reply has gone.
func (c *Call) linger() {
	carrier, _ := c.Context().Value(connKey{}).(net.Conn)
	if conn, ok := beneath(carrier).(*lingeringConn); ok {
		_ = conn.SetReadDeadline(time.Now()) // net/http would wait for the rest of the body
		conn.patience.Store(int64(c.reply.patience))
	}
}
