package e2bapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

const (
	allTraffic = "0.0.0.0/0"
	// mirror is the built-in network. It lists no hosts, so a rule allows it by this name.
	mirror = "packages"
)

// rules say where a sandbox may go. What they allow wins over what they deny.
type rules struct {
	// names may begin with "*.", or be "*".
	names           []string
	allowed, denied []netip.Prefix
	// closed denies all that is not allowed, and open nothing.
	closed, open bool
}

func parseRules(allow, deny []string) (r rules, err error) {
	for _, text := range deny {
		prefix, ok := parsePrefix(text)
		if !ok {
			return r, fault.Refuse(brig.ErrInvalidRequest, "deny_out has %.80q: it takes addresses and CIDR blocks, and names go in allow_out", text)
		}
		r.denied, r.closed = append(r.denied, prefix), r.closed || prefix.String() == allTraffic
	}
	// At E2B a list with no denial restricts nothing, which cannot be what its author meant.
	r.closed = r.closed || len(allow) > 0 && len(deny) == 0
	r.open = len(allow)+len(deny) == 0
	for _, text := range allow {
		name := plainName(text)
		if prefix, ok := parsePrefix(text); ok {
			r.allowed = append(r.allowed, prefix)
			r.open = r.open || prefix.String() == allTraffic && !slices.ContainsFunc(r.denied, func(p netip.Prefix) bool { return p.Addr().Is6() })
		} else if rest := strings.TrimPrefix(name, "*."); name == "*" || rest != "" && !strings.ContainsAny(rest, "*/:@ ") {
			r.names = append(r.names, name)
		} else {
			return r, fault.Refuse(brig.ErrInvalidRequest, `allow_out has %.80q: it takes addresses, CIDR blocks, and names like "example.com" or "*.example.com"`, text)
		}
	}
	return r, nil
}

func plainName(text string) string {
	return strings.TrimSuffix(strings.ToLower(strings.TrimSpace(text)), ".")
}

func parsePrefix(text string) (netip.Prefix, bool) {
	text = strings.TrimSpace(text)
	prefix, err := netip.ParsePrefix(text)
	if addr, notAddr := netip.ParseAddr(text); notAddr == nil {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	if err == nil && prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix.Masked(), err == nil
}

// permit reports whether the rules let the code reach all that one entry of a network's list does. A name may
// lead to any address, so once an address is denied, only a name that is allowed passes.
func (r rules) permit(entry string) bool {
	host := strings.TrimSpace(entry)
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	if addr, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		holds := func(p netip.Prefix) bool { return p.Contains(addr.Unmap()) }
		return slices.ContainsFunc(r.allowed, holds) || !r.closed && !slices.ContainsFunc(r.denied, holds)
	}
	host = plainName(host)
	// A network's "*" takes addresses too.
	return host != "*" && slices.ContainsFunc(r.names, func(name string) bool {
		return name == host || name[0] == '*' && strings.HasSuffix(host, name[1:])
	})
}

func (r rules) hold(n brig.NetworkInfo) bool {
	if len(n.Allow) == 0 {
		return r.open || n.Name == mirror && slices.Contains(r.names, mirror)
	}
	return r.open || !slices.ContainsFunc(n.Allow, func(entry string) bool { return !r.permit(entry) })
}

// networks returns those of the caller's that lie wholly inside the request's rules.
func (in creation) networks(offered []brig.NetworkInfo) (names []string, err error) {
	r, err := parseRules(in.Network.Allow, in.Network.Deny)
	if err != nil {
		return nil, err
	}
	chosen, some := in.Metadata[internetKey]
	var all []string
	for _, n := range offered {
		all = append(all, n.Name)
		if (in.Internet == nil || *in.Internet) && r.hold(n) && (!some || slices.Contains(commaList(chosen), n.Name)) {
			names = append(names, n.Name)
		}
	}
	switch asked := slices.DeleteFunc(commaList(chosen), func(name string) bool { return name == noNetworks || slices.Contains(names, name) }); {
	case len(asked) > 0:
		err = fmt.Errorf("the metadata %q names %.80q, which is no network of yours inside the rules", internetKey, asked[0])
	case names != nil:
		return names, nil
	case len(in.Network.Allow) > 0 && in.Internet != nil && !*in.Internet:
		err = errors.New("allow_internet_access is false, which leaves nothing for allow_out to allow")
	case len(in.Network.Allow) > 0:
		err = errors.New("a sandbox gets whole networks, and allow_out covers all the hosts of none of yours")
	case in.Internet != nil && *in.Internet && len(offered) == 0:
		err = errors.New("the operator offers this key no network")
	default:
		return nil, nil
	}
	return nil, lacks("this internet access: %v (your networks: %s)", err, listNetworks(all))
}

// noNetworks stands for the empty list in the metadata.
const noNetworks = "none"

func listNetworks(names []string) string { return cmp.Or(strings.Join(names, ","), noNetworks) }

func commaList(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }

// checkNetworks refuses to resume a sandbox into a network that the operator has since widened past its rules.
func (a *api) checkNetworks(ctx context.Context, in creation, held []string) error {
	r, err := parseRules(in.Network.Allow, in.Network.Deny)
	if err != nil || r.open || len(held) == 0 {
		return err
	}
	info, err := a.runner.Info(ctx)
	if err != nil {
		return err
	}
	for _, n := range info.Networks {
		if slices.Contains(held, n.Name) && !r.hold(n) {
			return fault.Refuse(brig.ErrForbidden, "the network %q now reaches hosts that the sandbox's rules deny: ask the operator, or kill the sandbox", n.Name)
		}
	}
	return nil
}
