package conformance

import (
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/assemble"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/provider"
	"github.com/brig-sandbox/brig/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestProvidersDeclareTheGoldenCapabilities(t *testing.T) {
	var providers []provider.Provider
	e, err := assemble.Engine(assemble.Settings{Providers: assemble.Names(), Adjust: []func(*engine.Config) error{
		func(c *engine.Config) error { providers = c.Providers; return nil },
	}})
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	if len(providers) == 0 {
		t.Fatal("the build has no providers")
	}
	for _, p := range providers {
		row, listed := golden[p.Name()]
		has := row.has
		want := provider.Capabilities{Commands: has&Commands != 0, Linux: has&Linux != 0, Sessions: has&Sessions != 0, Grants: has&Grants != 0}
		want.Paid = row.tier == brig.TierVM // only the hosted ones are that as a rule
		if got := p.Capabilities(); got != want || !listed {
			t.Errorf("%s declares %+v, and the golden table says %+v", p.Name(), got, want)
		}
	}
}
