package server

import (
	"container/list"
	"context"
	"net"
	"net/http"
	"sync"
)

// idleConnections bounds the connections that carry no caller's request: new ones, those between requests,
// and those of strangers. The one that has been so for longest makes way, so holding many open keeps nobody
// out. The others are bounded by the requests that each caller may have open.
type idleConnections struct {
	most int

	mu    sync.Mutex
	order list.List
	place map[net.Conn]*list.Element
}

type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// track is an http.Server's ConnState.
func (c *idleConnections) track(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew, http.StateIdle:
		if oldest := c.add(conn); oldest != nil {
			evict(oldest)
		}
	case http.StateClosed, http.StateHijacked:
		c.remove(conn)
	}
}

// evict goes beneath TLS, whose own Close writes, and may wait.
func evict(conn net.Conn) { beneath(conn).Close() }

// add returns the connection that must make way, if any.
func (c *idleConnections) add(conn net.Conn) (oldest net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.place[conn]; e != nil {
		c.order.MoveToBack(e)
		return nil
	}
	if c.place[conn] = c.order.PushBack(conn); len(c.place) > c.most {
		oldest = c.order.Remove(c.order.Front()).(net.Conn)
		delete(c.place, oldest)
	}
	return oldest
}

func (c *idleConnections) remove(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.place[conn]; e != nil {
		c.order.Remove(e)
		delete(c.place, conn)
	}
}

// spare keeps a request's connection open until it is idle again.
func (c *idleConnections) spare(ctx context.Context) {
	if conn, ok := ctx.Value(connKey{}).(net.Conn); ok {
		c.remove(conn)
	}
}
