package e2bapi

import (
	"encoding/json"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestASandboxGetsOnlyNetworksThatLieInsideItsRules(t *testing.T) {
	offered := []brig.NetworkInfo{
		{Name: "packages"}, {Name: "any", Allow: []string{"*"}}, {Name: "site", Allow: []string{"Example.com", "*.example.com:8443"}},
		{Name: "docs", Allow: []string{"docs.example.com"}}, {Name: "db", Allow: []string{"10.0.0.7:5432"}}, {Name: "six", Allow: []string{"[2001:db8::1]:80"}},
	}
	const all, closed = "packages,any,site,docs,db,six", `"denyOut": ["0.0.0.0/0"]`
	for request, want := range map[string]string{
		``:                               all,
		`"allow_internet_access": true`:  all,
		`"allow_internet_access": false`: "none",
		`"allow_internet_access": false, "network": {"allowOut": ["docs.example.com"]}`: "unsupported",
		`"network": {` + closed + `}`:                                                "none",
		`"network": {` + closed + `, "allowOut": ["0.0.0.0/0"]}`:                     all,
		`"network": {"denyOut": ["::/0"], "allowOut": ["0.0.0.0/0"]}`:                "db",
		`"network": {` + closed + `, "allowOut": ["*.example.com"]}`:                 "docs",
		`"network": {` + closed + `, "allowOut": ["*.example.com", "EXAMPLE.com."]}`: "site,docs",
		`"network": {` + closed + `, "allowOut": ["*"]}`:                             "site,docs",
		`"network": {` + closed + `, "allowOut": ["example.com"]}`:                   "unsupported",
		`"network": {` + closed + `, "allowOut": ["*.ample.com"]}`:                   "unsupported",
		`"network": {` + closed + `, "allowOut": ["10.0.0.0/24", "packages"]}`:       "packages,db",
		`"network": {"allowOut": ["docs.example.com"]}`:                              "docs",
		`"network": {"denyOut": ["10.0.0.0/8"]}`:                                     "six",
		`"network": {"denyOut": ["::ffff:10.0.0.7"]}`:                                "six",
		`"network": {"denyOut": ["10.0.0.8", "2001:db8::/32"]}`:                      "db",
		`"network": {"denyOut": ["10.0.0.0/8"], "allowOut": ["10.0.0.7"]}`:           "db,six",
		`"network": {"denyOut": ["example.com"]}`:                                    "invalid_request",
		`"network": {"allowOut": ["https://example.com"]}`:                           "invalid_request",
		`"metadata": {"brig.internet": "none"}`:                                      "none",
		`"metadata": {"brig.internet": "db, docs"}`:                                  "docs,db",
		`"metadata": {"brig.internet": "db"}, "network": {` + closed + `}`:           "unsupported",
	} {
		var in creation
		testenv.Check(t, json.Unmarshal([]byte("{"+request+"}"), &in))
		names, err := in.networks(offered)
		got := listNetworks(names)
		if err != nil {
			got = fault.From(err).Code
		}
		if got != want {
			t.Errorf("%s: got %s, want %s (%v)", request, got, want, err)
		}
	}
}

func FuzzRules(f *testing.F) {
	f.Add("*.example.com,10.0.0.0/8", "192.0.2.0/24", "192.0.2.1:80")
	f.Fuzz(func(t *testing.T, allow, deny, entry string) {
		if r, err := parseRules(strings.Split(allow, ","), strings.Split(deny, ",")); err == nil && !r.open && r.permit("*") {
			t.Error("rules that deny something permit every host")
		} else if err == nil {
			r.permit(entry)
		}
		denied, isPrefix := parsePrefix(deny)
		if r, err := parseRules(nil, []string{deny}); isPrefix && !denied.Addr().Is4In6() && (err != nil || r.permit(netip.AddrPortFrom(denied.Addr(), 80).String())) {
			t.Errorf("%q does not deny its own address: %v", deny, err)
		}
	})
}

func TestATokenOpensOneSandboxForOnePurpose(t *testing.T) {
	sealerIn := func(dir string) *sealer {
		s, err := newSealer(home.Home(dir), "")
		testenv.Check(t, err)
		return s
	}
	dir, p := t.TempDir(), pass{"key", "an\nowner"}
	token, again := sealerIn(dir).seal(forAccess, "a", p), sealerIn(dir)
	if got, ok := again.open(forAccess, "a", token); !ok || got != p {
		t.Errorf("got %v", got)
	}
	_, otherSandbox := again.open(forAccess, "b", token)
	_, otherPurpose := again.open(forTraffic, "a", token)
	_, cut := again.open(forAccess, "a", token[:8])
	if _, otherHome := sealerIn(t.TempDir()).open(forAccess, "a", token); otherSandbox || otherPurpose || cut || otherHome {
		t.Error(otherSandbox, otherPurpose, cut, otherHome)
	}
}

func TestNotesOfTheFirstVersionAreRead(t *testing.T) {
	data, err := os.ReadFile("testdata/notes-1.json")
	testenv.Check(t, err)
	n, ok := readNotes(map[string]string{notesLabel: string(data)})
	if !ok || n.Asked.EnvVars["A"] != "1" || n.Asked.Network.Deny[0] != allTraffic || n.Place.home() != e2bHome || n.Contexts[0].Cells != 3 || n.Commands[0].Tag != "web" {
		t.Errorf("got %+v", n)
	}
}

func TestNotesOfTheSecondVersionAreRead(t *testing.T) {
	data, err := os.ReadFile("testdata/notes-2.json")
	testenv.Check(t, err)
	s, err := newSealer("", "testdata/notes-2.secret")
	testenv.Check(t, err)
	n, ok := readNotes(map[string]string{notesLabel: string(data)})
	if err := s.openEnv(caller.Identity{Name: "app", ID: "1"}, &n); !ok || err != nil || n.Asked.EnvVars["A"] != "1" {
		t.Errorf("got %+v and %v", n, err)
	}
}
