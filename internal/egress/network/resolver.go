package network

import (
	"hash/fnv"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// mostNames bounds the names that one sandbox may look up under a wildcard.
const mostNames = 1 << 16

// Answer answers a DNS query from the rules alone, so that no query leaves. An allowed name gets an address on
// the sandbox's loopback, and doors maps that address, with each allowed port, to its name in Serve.
func (b *Box) Answer(query []byte) (answer []byte, doors map[string]string) {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil, nil
	}
	question, err := parser.Question()
	if err != nil {
		return nil, nil
	}
	reply := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: header.ID, Response: true, Authoritative: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true},
		Questions: []dnsmessage.Question{question},
	}
	h, err := canonical(question.Name.String())
	ports := b.portsOf(h)
	own := h == "localhost" || h == "brig" // for a root whose /etc/hosts lacks them
	addr := loopback
	switch {
	case own:
	case err != nil || h.address().IsValid() || strings.HasSuffix(string(h), ".arpa"):
		reply.RCode = dnsmessage.RCodeNameError
	case len(ports) == 0:
		if reply.RCode = dnsmessage.RCodeNameError; question.Type == dnsmessage.TypeA {
			b.ledger.refused(target{host: h}, refuse("host", "%s is not allowed", h))
		}
	case question.Type == dnsmessage.TypeA:
		if addr = b.addressFor(h); !addr.IsValid() {
			reply.RCode = dnsmessage.RCodeNameError
			b.ledger.refused(target{host: h}, refuse("budget", "the sandbox has looked up %d names", mostNames))
			break
		}
		b.ledger.lookedUp(h)
		doors = map[string]string{}
		for _, port := range ports {
			doors[netip.AddrPortFrom(addr, uint16(port)).String()] = target{h, port}.String()
		}
	}
	if reply.RCode == dnsmessage.RCodeSuccess && question.Type == dnsmessage.TypeA {
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 1},
			Body:   &dnsmessage.AResource{A: addr.As4()},
		}}
	}
	answer, _ = reply.Pack() // a name that cannot be written gets no answer
	return answer, doors
}

func (b *Box) portsOf(h host) (ports []int) {
	for _, n := range b.hosts {
		for _, r := range n.rules {
			if r.covers(h) {
				ports = append(ports, r.ports...)
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// addressFor derives an address in 127.128.0.0/9 from the name, so that it is the same after a restore.
func (b *Box) addressFor(h host) netip.Addr {
	b.mu.Lock()
	defer b.mu.Unlock()
	sum := fnv.New32a()
	for sum.Write([]byte(h)); ; sum.Write([]byte{0}) {
		n := sum.Sum32()
		addr := netip.AddrFrom4([4]byte{127, 128 | byte(n>>16), byte(n >> 8), 1 + byte(n%254)})
		switch holder, taken := b.names[addr]; {
		case holder == h:
			return addr
		case len(b.names) == mostNames:
			return netip.Addr{}
		case !taken:
			b.names[addr] = h
			return addr
		}
	}
}
