package network

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"testing"

	"github.com/brig-sandbox/brig/internal/config"
)

func TestASenderKeepsANetworksRules(t *testing.T) {
	site := httptest.NewServer(http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect))
	defer site.Close()
	s, err := NewSender(&config.File{}, []string{"*.example.com"}, map[string]string{"pinned.example.com": "10.0.0.7"})
	if err != nil {
		t.Fatal(err)
	}
	var dialled []string
	s.set.Way.lookUp = func(_ context.Context, name string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr(map[bool]string{true: "93.184.216.34", false: "10.0.0.8"}[name == "public.example.com"])}, nil
	}
	s.set.Way.dial = func(_ context.Context, address string) (net.Conn, error) {
		dialled = append(dialled, address)
		return net.Dial("tcp", site.Listener.Addr().String())
	}
	for address, want := range map[string][]string{
		"http://public.example.com/a": {"93.184.216.34:80"}, "http://pinned.example.com": {"10.0.0.7:80"},
		"http://private.example.com": nil, "http://public.example.com:81": nil, "http://notexample.com": nil,
		"http://public.example.com@other.test": nil, "ftp://public.example.com": nil,
	} {
		req, _ := http.NewRequestWithContext(t.Context(), "PUT", address, nil)
		dialled = nil
		if status, err := s.Send(req); !slices.Equal(dialled, want) || (status == http.StatusTemporaryRedirect) != (want != nil) {
			t.Errorf("%s: dialled %q, and got %d and %v", address, dialled, status, err)
		}
	}
}
