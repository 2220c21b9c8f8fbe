// Package network decides which hosts a sandbox reaches, and carries its connections there.
//
// A sandbox has no network device. Its agent hands over each query to its resolver, and each connection to
// one of the addresses on its loopback that this package names. All of that is untrusted: every connection is
// decided here, by name, and then made to an address that was checked.
package network

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/egress/mirror"
)

// Packages is the name of the built-in network, which is the package mirror.
const Packages = "packages"

// A sandbox's budgets on a network that names none.
const (
	defaultConnections = 10_000
	defaultBytes       = 16 << 30
)

// A Definition is a network as its operator wrote it.
type Definition struct {
	Name, Description string
	Allow             []string
	// Addresses pins names to addresses, which may be private.
	Addresses map[string]string
	Callers   []string
	// MaxConnections and MaxBytes are for the whole life of one sandbox. Zero takes the default.
	MaxConnections int
	MaxBytes       int64
	// Mirror is set for the built-in network, and only there.
	Mirror *mirror.Mirror
}

// A Mistake is an error in one key of a Definition, or in the item Value of that key.
type Mistake struct {
	Key, Value string
	Err        error
}

func (m *Mistake) Error() string {
	if m.Value == "" {
		return fmt.Sprintf("%s: %v", m.Key, m.Err)
	}
	return fmt.Sprintf("%s: %.80q: %v", m.Key, m.Value, m.Err)
}

// A Set holds the operator's networks. Its zero value has none. Add them all before any other use.
type Set struct {
	Way      Way
	networks []*network
}

type network struct {
	Definition
	rules  []rule
	pinned map[host]netip.Addr
}

// Add checks a definition and adds it.
func (s *Set) Add(d Definition) error {
	switch {
	case len(d.Name) > 63 || !isLabel(strings.ToLower(d.Name)):
		return errors.New("a name has only letters, digits, - and _")
	case slices.ContainsFunc(s.networks, func(n *network) bool { return strings.EqualFold(n.Name, d.Name) }):
		return errors.New("another network has that name")
	case d.Mirror == nil && len(d.Allow) == 0:
		return &Mistake{Key: "allow", Err: errors.New(`list the hosts, like ["example.com"]`)}
	case d.MaxConnections < 0 || d.MaxBytes < 0:
		return errors.New("a budget is negative")
	}
	d.MaxConnections, d.MaxBytes = cmp.Or(d.MaxConnections, defaultConnections), cmp.Or(d.MaxBytes, defaultBytes)
	n := &network{Definition: d, pinned: map[host]netip.Addr{}}
	for _, text := range d.Allow {
		r, err := parseRule(text)
		if err != nil {
			return &Mistake{"allow", text, err}
		}
		// Whoever lists an address, or this name, knows where it leads.
		if n.rules = append(n.rules, r); r.exact() && r.host == "localhost" {
			n.pinned[r.host] = loopback
		} else if addr := r.host.address(); addr.IsValid() {
			n.pinned[r.host] = addr
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.Addresses)) {
		h, err := canonical(name)
		addr, _ := netip.ParseAddr(strings.TrimSpace(d.Addresses[name]))
		switch {
		case err != nil:
			return &Mistake{"addresses", name, err}
		case !addr.IsValid():
			return &Mistake{"addresses", name, fmt.Errorf("%.80q is not an IP address", d.Addresses[name])}
		case !slices.ContainsFunc(n.rules, func(r rule) bool { return r.covers(h) }):
			return &Mistake{"addresses", name, errors.New("nothing in allow covers it")}
		}
		n.pinned[h] = addr.Unmap()
	}
	s.networks = append(s.networks, n)
	return nil
}

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// pin returns the address to which a rule leads a host, if the operator has given one. "*" opens no further
// ports of a private host that has a rule of its own.
func (n *network) pin(r rule, h host) netip.Addr {
	if r.host == "" && slices.ContainsFunc(n.rules, func(other rule) bool { return other.host != "" && other.covers(h) }) {
		return netip.Addr{}
	}
	return n.pinned[h]
}

func (n *network) admits(who string) bool {
	return len(n.Callers) == 0 && who == caller.Local || slices.Contains(n.Callers, who) || slices.Contains(n.Callers, "*")
}

// Check refuses names that this caller may not use.
func (s *Set) Check(who string, names []string) error {
	_, err := s.find(who, names)
	return err
}

func (s *Set) find(who string, names []string) (found []*network, err error) {
	for _, name := range names {
		i := slices.IndexFunc(s.networks, func(n *network) bool { return n.Name == name })
		switch {
		case i < 0:
			return nil, fault.Hint(fault.Refuse(brig.ErrInvalidRequest, "unknown network %.80q", name), "%s", s.offer(who))
		case !s.networks[i].admits(who):
			return nil, fault.Hint(fault.Refuse(brig.ErrForbidden, "caller %q may not use network %q", who, name),
				"the operator can add %q to callers under [networks.%s]", who, name)
		case !slices.Contains(found, s.networks[i]):
			found = append(found, s.networks[i])
		}
	}
	return found, nil
}

func (s *Set) offer(who string) string {
	var names []string
	for _, info := range s.For(who) {
		names = append(names, info.Name)
	}
	if names == nil {
		return "you have no networks: the operator defines them, as docs/how-to/networks.md describes"
	}
	return "your networks are " + strings.Join(names, ", ")
}

// For describes the networks that a caller may use.
func (s *Set) For(who string) []brig.NetworkInfo {
	infos := []brig.NetworkInfo{}
	for _, n := range s.networks {
		if n.admits(who) {
			infos = append(infos, brig.NetworkInfo{Name: n.Name, Allow: append([]string{}, n.Allow...), Description: n.describe()})
		}
	}
	return infos
}

func (n *network) describe() string {
	if n.Mirror != nil {
		return strings.TrimSpace(n.Description + " " + n.Mirror.Describe())
	}
	return strings.TrimSpace(n.Description + " The code can reach " + reach([]*network{n}) + ".")
}

// reach lists the hosts of some networks for a model.
func reach(networks []*network) string {
	const most = 40
	var hosts []string
	for _, n := range networks {
		for _, text := range n.Allow {
			if port, everything := strings.CutPrefix(strings.TrimSpace(text), "*:"); everything {
				text = "any public host on port " + port
			} else if port == "*" {
				text = "any public host"
			}
			hosts = append(hosts, text)
		}
	}
	if len(hosts) > most {
		hosts = append(hosts[:most], fmt.Sprintf("%d more", len(hosts)-most))
	}
	return strings.Join(hosts, ", ") + " (ports 80 and 443, unless one is named)"
}

// Close drops the mirror's connections.
func (s *Set) Close() {
	for _, n := range s.networks {
		if n.Mirror != nil {
			n.Mirror.Close()
		}
	}
}
