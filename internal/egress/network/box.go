package network

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/brig-sandbox/brig/internal/egress/mirror"
)

// Inside a sandbox the proxy is at proxyPort, and the mirror's ecosystems follow it. Grants start at 29100.
const proxyPort = 29080

// proxyDoor is the proxy's name in Serve. Those of the mirror are its ecosystems, and every other has a port.
const proxyDoor = "proxy"

// A Box is the networks of one sandbox.
type Box struct {
	// Traffic, if set before the first connection, says how many of n bytes the caller's quota lets pass.
	Traffic func(n int) (int, error)

	way    *Way
	hosts  []*budget
	mirror *budget
	// handlers are the mirror's, by ecosystem. Each bounds the requests that it serves at a time.
	handlers map[string]http.Handler
	ledger   ledger

	life    context.Context
	end     context.CancelFunc
	serving sync.WaitGroup

	mu sync.Mutex
	// names holds the name for which each address inside stands.
	names map[netip.Addr]host
}

// Box gives a sandbox the named networks. Close it after the sandbox.
func (s *Set) Box(who string, names []string) (*Box, error) {
	networks, err := s.find(who, names)
	if err != nil {
		return nil, err
	}
	b := &Box{way: &s.Way, names: map[netip.Addr]host{}}
	b.life, b.end = context.WithCancel(context.Background())
	for _, n := range networks {
		if n.Mirror != nil {
			b.mirror, b.handlers = &budget{network: n, box: b}, map[string]http.Handler{}
			for _, ecosystem := range mirror.Ecosystems {
				b.handlers[ecosystem] = n.Mirror.Handler(ecosystem, b.ledger.fetched)
			}
		} else {
			b.hosts = append(b.hosts, &budget{network: n, box: b})
		}
	}
	return b, nil
}

// Allowed lists the entries of its networks, for a receipt.
func (b *Box) Allowed() (entries []string) {
	for _, n := range b.hosts {
		entries = append(entries, n.Allow...)
	}
	return entries
}

// HasHosts reports whether it reaches anything but the mirror.
func (b *Box) HasHosts() bool { return len(b.hosts) > 0 }

// HasMirror reports whether it has the network "packages".
func (b *Box) HasMirror() bool { return b.mirror != nil }

func doorAddress(door string) string {
	return "127.0.0.1:" + strconv.Itoa(proxyPort+1+slices.Index(mirror.Ecosystems, door))
}

// Doors maps the addresses at which the sandbox listens from its start to their names in Serve. A listed IPv4
// address is the same inside as outside, and needs no resolver.
func (b *Box) Doors() map[string]string {
	doors := map[string]string{doorAddress(proxyDoor): proxyDoor}
	for _, n := range b.hosts {
		for _, r := range n.rules {
			addr := r.host.address()
			if r.exact() && r.host == "localhost" {
				addr = loopback
			}
			for _, port := range r.ports {
				if addr.Is4() {
					doors[netip.AddrPortFrom(addr, uint16(port)).String()] = target{r.host, port}.String()
				}
			}
		}
	}
	if b.mirror != nil {
		for _, ecosystem := range mirror.Ecosystems {
			doors[doorAddress(ecosystem)] = ecosystem
		}
	}
	return doors
}

// Clients returns the variables, files and directories of PATH that lead ordinary programs to the networks.
func (b *Box) Clients(onImage bool) (env, files map[string]string, path []string) {
	env, files = map[string]string{}, map[string]string{}
	if b.mirror != nil {
		ownEnv, ownFiles, ownPath := b.mirror.Mirror.Clients(func(ecosystem string) string { return "http://" + doorAddress(ecosystem) })
		maps.Copy(env, ownEnv)
		maps.Copy(files, ownFiles)
		path = ownPath
	}
	proxy := "http://" + doorAddress(proxyDoor)
	for name, value := range map[string]string{"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "localhost,127.0.0.1,::1,0.0.0.0,brig"} {
		env[name], env[strings.ToUpper(name)] = value, value
	}
	b.trust(env, files, onImage)
	return env, files, path
}

// Serve carries a connection that the code made to a door, and closes it.
func (b *Box) Serve(door string, conn net.Conn) {
	defer conn.Close()
	b.mu.Lock()
	if b.life.Err() != nil {
		b.mu.Unlock()
		return
	}
	b.serving.Add(1)
	b.mu.Unlock()
	defer b.serving.Done()
	defer context.AfterFunc(b.life, func() { conn.Close() })()

	switch t, err := parseTarget(door, 0); {
	case door == proxyDoor:
		b.serveProxy(conn)
	case b.mirror != nil && slices.Contains(mirror.Ecosystems, door):
		b.serveMirror(door, conn)
	case err == nil && t.port != 0:
		b.serveDirect(t, conn)
	}
}

// decide finds the route to a target. A pinned address counts only with a rule of its own network.
func (b *Box) decide(t target) (found route, refused *refusal) {
	refused = refuse("host", "%s is not allowed", t.host)
	for _, n := range b.hosts {
		for _, r := range n.rules {
			switch {
			case !r.covers(t.host):
			case !slices.Contains(r.ports, t.port):
				refused = refuse("port", "port %d of %s is not allowed", t.port, t.host)
			case found.budget == nil || !found.pinned.IsValid() && n.pin(r, t.host).IsValid():
				found = route{t, r, n.pin(r, t.host), n}
			}
		}
	}
	if found.budget == nil {
		return found, refused
	}
	return found, found.budget.connect()
}

// Report lists what has happened since the last report.
func (b *Box) Report() Report { return b.ledger.report() }

// Hint tells whoever wrote the code what was refused and what is allowed. It is empty where there is nothing to say.
func (b *Box) Hint(r Report, failed bool) string {
	reasons := r.reasons
	for _, h := range r.untried {
		if failed { // a port at which the agent does not listen refuses by itself, and unseen
			reasons = append(reasons, fmt.Sprintf("%s was looked up, and none of its allowed ports was tried", h))
		}
	}
	if len(reasons) == 0 {
		return ""
	}
	return "Network: " + strings.Join(reasons, "; ") + ". " + b.Describe()
}

// Describe says what the sandbox reaches.
func (b *Box) Describe() string {
	hosts, packages := "This sandbox reaches no host.", "It cannot install packages."
	if b.HasHosts() {
		var networks []*network
		for _, n := range b.hosts {
			networks = append(networks, n.network)
		}
		hosts = "This sandbox reaches only " + reach(networks) + "."
	}
	if b.mirror != nil {
		packages = b.mirror.Mirror.Describe()
	}
	return hosts + " " + packages
}

// Close ends the connections, and returns when the next Report will be the last.
func (b *Box) Close() {
	b.mu.Lock()
	b.end()
	b.mu.Unlock()
	b.serving.Wait()
}
