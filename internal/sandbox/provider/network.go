package provider

import (
	"net"
	"net/netip"
	"slices"
)

// A Network is a box's way out. The box listens at doors on its loopback, and has a resolver on port 53.
type Network struct {
	// Doors maps the addresses at which it listens from its start to their names.
	Doors map[string]string
	// Serve carries a connection that the code made to a door, and closes it. The name is the box's word.
	Serve func(door string, conn net.Conn)
	// Answer answers a DNS query, and names the doors that must be open before the code hears the answer.
	Answer func(query []byte) (answer []byte, doors map[string]string)
}

// Foreign returns the doors' addresses that a loopback lacks until they are added. The nil Network has none.
func (n *Network) Foreign() (addresses []netip.Addr) {
	if n == nil {
		return nil
	}
	for door := range n.Doors {
		if at, err := netip.ParseAddrPort(door); err == nil && !at.Addr().IsLoopback() && !slices.Contains(addresses, at.Addr()) {
			addresses = append(addresses, at.Addr())
		}
	}
	return addresses
}
