package portproxy

import (
	"strconv"
	"strings"
)

// An Address is one port of one session.
type Address struct {
	Session string
	Port    int
}

// Label is the first part of the address's host name.
func (a Address) Label() string { return strconv.Itoa(a.Port) + "-" + a.Session }

// ParseHost reads PORT-ID.DOMAIN, with or without a port of its own. An address has only one spelling, apart
// from the case of its letters.
func ParseHost(host string) (a Address, domain string, ok bool) {
	name, _, _ := strings.Cut(strings.ToLower(host), ":")
	label, domain, _ := strings.Cut(name, ".")
	number, session, _ := strings.Cut(label, "-")
	port, _ := strconv.ParseUint(number, 10, 16)
	a = Address{session, int(port)}
	plain := session != "" && strings.Trim(session, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
	return a, domain, plain && port != 0 && domain != "" && len(label) < 64 && a.Label() == label
}
