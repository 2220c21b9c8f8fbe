package mirror

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/brig-sandbox/brig/internal/base/lazy"
	"github.com/brig-sandbox/brig/internal/egress/address"
)

// A package's author may choose the address that an index lists or redirects to. So a place other than a source
// must be public, or be the very server that a source is on.

var errPrivate = &refusal{"address", "The index points to a private address for this file, which the package mirror does not follow."}

func (u *upstream) mayReach(ctx context.Context, a netip.Addr, onPort string) bool {
	if own, err := address.Own(); err == nil && address.Public(a, own) {
		return true
	}
	sources, _ := u.sources(ctx)
	return slices.ContainsFunc(sources, func(s source) bool {
		if port(s.url) != onPort {
			return false
		}
		theirs, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", s.url.Hostname())
		return slices.ContainsFunc(theirs, func(b netip.Addr) bool { return a.Unmap() == b.Unmap() })
	})
}

// dialGuarded checks the very address that is about to be dialled.
func (u *upstream) dialGuarded(ctx context.Context, network, target string) (net.Conn, error) {
	check := func(ctx context.Context, _, resolved string, _ syscall.RawConn) error {
		host, onPort, _ := net.SplitHostPort(resolved)
		if a, err := netip.ParseAddr(host); err != nil || !u.mayReach(ctx, a, onPort) {
			return errPrivate
		}
		return nil
	}
	return (&net.Dialer{Timeout: 10 * time.Second, ControlContext: check}).DialContext(ctx, network, target)
}

var domainName = lazy.Regexp(`^([a-z0-9_-]+\.)+[a-z][a-z0-9-]*$`)

// proxyGuarded checks what it can, for the proxy resolves the name again. A host behind a proxy often resolves no
// public name, so one that does not resolve passes if it cannot be a spelling of an address.
func (u *upstream) proxyGuarded(r *http.Request) (*url.URL, error) {
	host := strings.ToLower(r.URL.Hostname())
	addresses, _ := net.DefaultResolver.LookupNetIP(r.Context(), "ip", host)
	if len(addresses) == 0 && (!domainName().MatchString(host) || strings.HasSuffix(host, ".localhost") || strings.HasSuffix(host, ".internal")) {
		return nil, errPrivate
	}
	for _, a := range addresses {
		if !u.mayReach(r.Context(), a, port(r.URL)) {
			return nil, errPrivate
		}
	}
	return u.proxy, nil
}
