package conformance

import (
	"testing"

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
	if len(providers) != len(golden) {
		t.Errorf("the build has %v, and the golden table has %d rows", assemble.Names(), len(golden))
	}
	for _, p := range providers {
		has := golden[p.Name()].has
		want := provider.Capabilities{Commands: has&Commands != 0, Linux: has&Linux != 0, Sessions: has&Sessions != 0, Grants: has&Grants != 0}
		if got := p.Capabilities(); got != want {
			t.Errorf("%s declares %+v, and the golden table says %+v", p.Name(), got, want)
		}
	}
}
