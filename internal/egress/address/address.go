// Package address tells the addresses of the internet from those that lead to the host or its surroundings.
package address

import (
	"net"
	"net/netip"
	"slices"
	"sync"
)

// A special range is no part of the public internet, or leads somewhere that the address does not show.
type special struct{ prefix, why string }

var specials = []special{
	{"0.0.0.0/8", "this host"},
	{"10.0.0.0/8", "private"}, {"172.16.0.0/12", "private"}, {"192.168.0.0/16", "private"},
	{"100.64.0.0/10", "carriers and overlay networks, and one cloud's metadata service"},
	{"127.0.0.0/8", "loopback"},
	{"168.63.129.16/32", "one cloud's host services"},
	{"169.254.0.0/16", "link-local, with most metadata services"},
	{"192.0.0.0/24", "protocols"}, {"192.88.99.0/24", "6to4 relays"}, {"198.18.0.0/15", "benchmarks"},
	{"192.0.2.0/24", "examples"}, {"198.51.100.0/24", "examples"}, {"203.0.113.0/24", "examples"},
	{"224.0.0.0/3", "multicast and reserved"},
	{"::/3", "loopback, and the spellings of IPv4"}, {"4000::/2", "reserved"}, {"8000::/1", "private, link-local and multicast"},
	{"2001::/23", "protocols, with Teredo"}, {"2002::/16", "6to4"}, {"2001:db8::/32", "examples"}, {"3fff::/20", "examples"},
}

var specialPrefixes = sync.OnceValue(func() (prefixes []netip.Prefix) {
	for _, s := range specials {
		prefixes = append(prefixes, netip.MustParsePrefix(s.prefix))
	}
	return prefixes
})

// Public reports whether an address is on the internet, and is none of the host's own.
func Public(addr netip.Addr, own []netip.Addr) bool {
	if !addr.IsValid() || addr.Zone() != "" {
		return false
	}
	if addr = addr.Unmap(); netip.MustParsePrefix("64:ff9b::/96").Contains(addr) { // how a host with only IPv6 reaches IPv4
		all := addr.As16()
		addr = netip.AddrFrom4([4]byte(all[12:]))
	}
	return !slices.Contains(own, addr) && !slices.ContainsFunc(specialPrefixes(), func(p netip.Prefix) bool { return p.Contains(addr) })
}

// Own returns the addresses of the host. It asks each time, since interfaces come and go.
func Own() (own []netip.Addr, err error) {
	list, err := net.InterfaceAddrs()
	for _, a := range list {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			own = append(own, prefix.Addr().Unmap())
		}
	}
	return own, err
}
