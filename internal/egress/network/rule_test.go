package network

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/config"

	"github.com/brig-sandbox/brig/internal/egress/address"
)

func TestRulesMatchWholeLabelsOfOneCanonicalName(t *testing.T) {
	b := boxOf(t, Way{}, Definition{Allow: []string{"Example.com", " *.example.org:8443", "bücher.example", "[::1]:5432", "*:22"}})
	for asked, want := range map[string]string{
		"example.com:443": "", "EXAMPLE.COM:80": "", "example.com.:443": "", "example.com:8443": "port",
		"notexample.com:443": "port", "a.example.com:443": "port", "example.com.evil.test:443": "port",
		"a.example.org:8443": "", "a.b.example.org:8443": "", "example.org:8443": "port", "aexample.org:8443": "port", "a.example.org:443": "port",
		"xn--bcher-kva.example:443": "", "[0:0::1]:5432": "", "anything.test:22": "",
	} {
		to, err := parseTarget(asked, 0)
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		if _, refused := b.decide(to); refused != nil {
			got = refused.reason
		}
		if got != want {
			t.Errorf("%s: refused for %q, want %q", asked, got, want)
		}
	}
	for _, odd := range []string{"", ".", "a..b", "example.com..", "2130706433", "0x7f.1", "0177.0.0.1", "127.1", "a b", "a/b", "a@b", "a\x00b", "fe80::1%eth0"} {
		if h, err := canonical(odd); err == nil {
			t.Errorf("%q is taken for %q", odd, h)
		}
	}
}

func TestOnlyPublicAddressesArePublic(t *testing.T) {
	own := []netip.Addr{netip.MustParseAddr("93.184.216.1")}
	for _, text := range strings.Fields(`0.0.0.0 127.0.0.1 127.9.9.9 10.1.2.3 172.31.0.1 192.168.0.1 169.254.169.254 100.100.100.200 168.63.129.16
		224.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:a9fe:a9fe ::ffff:0:10.0.0.1 fe80::1 fd00:ec2::254 fec0::1 ff02::1
		64:ff9b::7f00:1 64:ff9b:1::1 2002:7f00:1:: 2001::1 93.184.216.1 ::ffff:93.184.216.1 64:ff9b::93.184.216.1 2606:4700::1%eth0`) {
		if address.Public(netip.MustParseAddr(text), own) {
			t.Errorf("%s is public", text)
		}
	}
	for _, text := range strings.Fields("93.184.216.2 ::ffff:93.184.216.2 64:ff9b::93.184.216.2 172.32.0.1 2606:4700::1") {
		if !address.Public(netip.MustParseAddr(text), own) {
			t.Errorf("%s is not public", text)
		}
	}
}

func load(text string) (Set, error) {
	f, err := config.Parse("config.toml", []byte(text))
	if err != nil {
		return Set{}, err
	}
	return Load(f, home.Home("unused"))
}

func TestAMalformedListFailsWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"[networks.a]\nallow = [\n'ok.test',\n'https://b.test/']":          `:4: network "a": allow: "https://b.test/": write a host alone`,
		"[networks.a]\nallow = ['a.*.test']":                               ":2: ",
		"[networks.a]\nallow = ['a.test:0']":                               "not a port",
		"\n[networks.a]":                                                   ":2: ",
		"[networks.a]\nallow = ['a.test']\naddresses = {'b.test' = '::1'}": ":3: ",
		"[networks.a]\nallow = ['a.test']\naddresses = {'a.test' = 'b'}":   "not an IP address",
		"[networks.a]\nallow = ['a.test']\nmax_bytes = 0":                  ":3: ",
		"[networks.a]\nallow = ['a.test']\noffline = true":                 "[networks.packages]",
		"[networks.packages]\nallow = ['a.test']":                          ":2: ",
		"[networks.packages]\n\npypi = 'ftp://a.test'":                     ":3: ",
		"[egress]\nproxy = 'user:hunter2@proxy.test'":                      ":2: ",
	} {
		for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
			if _, err := load(saved); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%q: got %v, want %q", saved, err, want)
			}
		}
	}
}

func TestANetworkIsOnlyForItsCallers(t *testing.T) {
	s, err := load("[networks.a]\nallow = ['a.test']\ncallers = ['bot']\n[networks.b]\nallow = ['*']\ncallers = ['*']")
	if err != nil {
		t.Fatal(err)
	}
	for who, want := range map[string]string{"bot": "a b", "other": "b", caller.Local: "b packages"} {
		var listed, allowed []string
		for _, info := range s.For(who) {
			listed = append(listed, info.Name)
		}
		for _, name := range []string{"a", "b", Packages, "c"} {
			if s.Check(who, []string{name}) == nil {
				allowed = append(allowed, name)
			}
		}
		if strings.Join(listed, " ") != want || strings.Join(allowed, " ") != want {
			t.Errorf("%s is shown %q and may use %q, want %s", who, listed, allowed, want)
		}
	}
}

func FuzzRule(f *testing.F) {
	for _, seed := range []string{"example.com", "*.a.test:1", "*", "[::1]:80", "ß.test."} {
		f.Add(seed, "a."+seed)
	}
	f.Fuzz(func(t *testing.T, entry, asked string) {
		r, ruleErr := parseRule(entry)
		h, err := canonical(asked)
		if err != nil {
			return
		}
		if again, err := canonical(string(h)); err != nil || again != h {
			t.Fatalf("%q became %q, and then %q (%v)", asked, h, again, err)
		}
		if ruleErr == nil && r.host != "" && r.covers(h) && !strings.HasSuffix("."+string(h), "."+string(r.host)) {
			t.Fatalf("%q covers %q", entry, h)
		}
	})
}
