package agent

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/xtaci/smux"
	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/base/quick"
	"github.com/brig-sandbox/brig/internal/base/tunnel"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// connectTime is how long a server whose backlog is full has to make room.
const connectTime = 4 * time.Second

// dialed holds the connections that the host has to the code's ports. One that is being made is nil.
type dialed struct {
	mu    sync.Mutex
	conns map[*smux.Stream]*net.TCPConn
}

// put reports whether there was room.
func (d *dialed) put(s *smux.Stream, conn *net.TCPConn) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.conns == nil {
		d.conns = map[*smux.Stream]*net.TCPConn{}
	}
	if conn == nil && len(d.conns) >= wire.MaxDialed {
		return false
	}
	d.conns[s] = conn
	return true
}

func (d *dialed) forget(s *smux.Stream) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.conns, s)
}

// drop bounds the time in which a server must take what a closed connection still holds for it.
func (d *dialed) drop(id uint32) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for s, conn := range d.conns {
		if s.ID() == id && conn != nil {
			_ = conn.SetWriteDeadline(time.Now().Add(tunnel.Linger))
		}
	}
}

func (a *agent) connect(s *smux.Stream, port int) {
	if !a.dialed.put(s, nil) {
		_ = wire.Send(s, reply(fmt.Errorf("the sandbox has %d connections to its ports: %w", wire.MaxDialed, unix.EMFILE)))
		return
	}
	defer a.dialed.forget(s)
	conn, err := a.dial(uint16(port))
	if err != nil {
		_ = wire.Send(s, reply(err))
		return
	}
	a.dialed.put(s, conn)
	_ = wire.Send(s, wire.Reply{}) // if this fails, so does the next read
	tunnel.Serve(struct {
		io.Reader
		io.Writer
	}{lasting{s}, s}, socket{quick.On(conn), conn}, func() { s.Close() })
}

type socket struct {
	quick.Stream
	conn *net.TCPConn
}

func (s socket) Close() error      { return s.conn.Close() }
func (s socket) CloseWrite() error { return s.conn.CloseWrite() }

func (a *agent) dial(port uint16) (*net.TCPConn, error) {
	dialer := net.Dialer{Timeout: connectTime, KeepAlive: -1}
	for _, ip := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		address := netip.AddrPortFrom(ip, port).String()
		if a.listensAt(address) {
			continue
		}
		conn, err := dialer.Dial("tcp", address)
		switch {
		case err != nil && reply(err).Errno == int(unix.EMFILE):
			return nil, err
		case err != nil:
		case a.listensAt(address): // a door has opened meanwhile
			conn.Close()
		default:
			return conn.(*net.TCPConn), nil
		}
	}
	return nil, unix.ECONNREFUSED
}

// listensAt reports whether an address is a grant's or a door's, which only the code may use.
func (a *agent) listensAt(address string) bool {
	a.doors.mu.Lock()
	defer a.doors.mu.Unlock()
	return a.doors.open[address] != nil || slices.Contains(a.setup.Listen, address)
}
