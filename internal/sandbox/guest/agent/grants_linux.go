package agent

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/brig-sandbox/brig/internal/base/quick"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// listen carries connections to a grant's address to the host. Those past the host's bound wait their turn.
func (a *agent) listen(grant int, address string) error {
	at, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(at))
	if err != nil {
		return fmt.Errorf("listening for a grant, which needs loopback to be up: %w", err)
	}
	slots := make(chan struct{}, wire.MaxConnections)
	go func() {
		for {
			slots <- struct{}{}
			conn, err := listener.AcceptTCP()
			go func() {
				defer func() { <-slots }()
				if err != nil {
					time.Sleep(time.Second) // out of descriptors, for now
					return
				}
				a.carry(wire.Dial{Grant: grant}, conn)
			}()
		}
	}()
	return nil
}

func (a *agent) carry(dial wire.Dial, conn *net.TCPConn) {
	defer conn.Close()
	defer a.noteClosed(conn)
	s, err := a.mux.OpenStream()
	if err != nil {
		return
	}
	defer s.Close()
	if wire.Send(s, dial) != nil {
		return
	}
	go func() {
		_, _ = io.Copy(s, quick.On(conn))
		_ = s.CloseWrite()
	}()
	if _, err := s.WriteTo(quick.On(conn)); err != nil {
		conn.Close()
		_, _ = s.WriteTo(io.Discard) // or the host's write would wait for ever
	}
}
