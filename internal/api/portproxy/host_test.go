package portproxy

import (
	"strings"
	"testing"
)

func FuzzParseHost(f *testing.F) {
	for host, want := range map[string]bool{
		"8000-abc.localhost:7478": true, "80-ABC.example.com": true, "080-abc.localhost": false, "0-abc.localhost": false,
		"65536-abc.localhost": false, "80-.localhost": false, "80-abc": false, "80-a/c.localhost": false, "[::1]:80": false,
	} {
		if _, _, ok := ParseHost(host); ok != want {
			f.Errorf("%s: %v", host, ok)
		}
		f.Add(host)
	}
	f.Fuzz(func(t *testing.T, host string) {
		if a, domain, ok := ParseHost(host); ok && (a.Port < 1 || !strings.HasPrefix(strings.ToLower(host), a.Label()+"."+domain)) {
			t.Errorf("%q is read as %v beneath %q", host, a, domain)
		}
	})
}
