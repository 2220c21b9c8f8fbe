package network

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

// A host is a name or an address in its one canonical form: lower-case ASCII with no dot at the end.
type host string

// canonical refuses a name that some resolver would take for an address, such as "0x7f.1".
func canonical(text string) (host, error) {
	if addr, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(text, "["), "]")); err == nil && addr.Zone() == "" {
		return host(addr.Unmap().String()), nil
	}
	name, err := idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false)).ToASCII(text)
	name = strings.TrimSuffix(name, ".")
	labels := strings.Split(name, ".")
	last := labels[len(labels)-1]
	switch {
	case err != nil || len(name) > 253 || slices.ContainsFunc(labels, func(l string) bool { return !isLabel(l) }):
		return "", fmt.Errorf("%.80q is not a host's name", text)
	case strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x"):
		return "", fmt.Errorf("%.80q is neither a name nor an address in its usual form", text)
	}
	return host(name), nil
}

func isLabel(label string) bool {
	return label != "" && len(label) <= 63 && strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") == ""
}

// address is valid where the host is written as one.
func (h host) address() netip.Addr {
	addr, _ := netip.ParseAddr(string(h))
	return addr
}

// A target is where the code wants to go.
type target struct {
	host host
	port int
}

func (t target) String() string { return net.JoinHostPort(string(t.host), strconv.Itoa(t.port)) }

// parseTarget reads "host:port", or with a default port also "host".
func parseTarget(text string, port int) (t target, err error) {
	name, number, splitErr := net.SplitHostPort(text)
	if splitErr != nil {
		name = text
	} else if n, err := strconv.ParseUint(number, 10, 16); err == nil && n > 0 {
		port = int(n)
	} else {
		return t, fmt.Errorf("%.80q is not a port", number)
	}
	t.port = port
	t.host, err = canonical(name)
	return t, err
}

// A rule is one entry of an allow list.
type rule struct {
	// host is empty for "*". With beneath set, the rule is for the names under it, and not for itself.
	host    host
	beneath bool
	ports   []int
}

// webPorts are a rule's unless it names one. Many sites share an address on them.
var webPorts = []int{80, 443}

func parseRule(text string) (r rule, err error) {
	const standIn = "any.invalid"
	text = strings.TrimSpace(text)
	rest, beneath := strings.CutPrefix(text, "*.")
	everything := text == "*" || strings.HasPrefix(text, "*:")
	switch {
	case strings.Contains(text, "/"):
		return r, errors.New(`write a host alone, like "example.com" or "example.com:8443", with no scheme, path or prefix length`)
	case everything:
		rest = standIn + text[1:]
	case strings.Contains(rest, "*"):
		return r, errors.New(`a star stands alone, or for all that comes before a dot, as in "*.example.com"`)
	}
	t, err := parseTarget(rest, 0)
	if err == nil && beneath && t.host.address().IsValid() {
		err = errors.New("an address has no names beneath it")
	}
	if r = (rule{t.host, beneath, webPorts}); t.port != 0 {
		r.ports = []int{t.port}
	}
	if everything {
		r.host = ""
	}
	return r, err
}

func (r rule) covers(h host) bool {
	switch {
	case r.host == "":
		return true
	case r.beneath:
		return strings.HasSuffix(string(h), "."+string(r.host))
	}
	return h == r.host
}

// exact reports whether the rule names one host.
func (r rule) exact() bool { return r.host != "" && !r.beneath }
