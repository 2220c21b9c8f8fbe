package guest

import (
	"net"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// mostDials is how many streams an honest agent has open at once.
func mostDials(spec provider.Spec) int {
	most := wire.MaxConnections * len(spec.Grants.List())
	if spec.Network != nil {
		most += wire.MaxCarried + wire.MaxQueries
	}
	return most
}

// serveDial leaves it to Serve to close a connection, which counts against the agent until then.
func (b *Box) serveDial(s net.Conn) {
	var dial wire.Dial
	grants, network := b.options.Spec.Grants.List(), b.options.Spec.Network
	switch err := wire.NewReader(s).Receive(&dial); {
	case err != nil:
		s.Close()
	case network != nil && dial.Query != nil:
		var answer wire.Answer
		answer.Message, answer.Doors = network.Answer(dial.Query)
		_ = wire.Send(s, answer) // an agent that has stopped listening needs none
		s.Close()
	case network != nil && dial.Door != "":
		network.Serve(dial.Door, carriedConn{s})
	case dial.Grant >= 0 && dial.Grant < len(grants):
		b.options.Spec.Grants.Serve(grants[dial.Grant], carriedConn{s})
	default:
		s.Close()
	}
}

type carriedConn struct{ net.Conn }

func (c carriedConn) LocalAddr() net.Addr  { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
func (c carriedConn) RemoteAddr() net.Addr { return c.LocalAddr() }
