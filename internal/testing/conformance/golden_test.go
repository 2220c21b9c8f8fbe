package conformance

import (
	"os"
	"slices"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/setup"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestProvidersDeclareTheGoldenCapabilities(t *testing.T) {
	var providers []provider.Provider
	e, err := setup.Engine(setup.Settings{Providers: setup.Names(), Adjust: []func(*engine.Config) error{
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
		among := func(names ...string) bool { return slices.Contains(names, p.Name()) }
		want.Forks, want.Memory, want.Writable = among("native"), among("qemu") || among("gvisor") && os.Geteuid() == 0, among("native", "gvisor")
		want.Images, want.HostRoot = among("native", "gvisor", "docker", "qemu"), among("native", "gvisor", "qemu")
		got := p.Capabilities()
		got.RuntimeBytes, got.DiskBesideMemory = 0, false // costs, which no case of the suite depends on
		if got != want || !listed {
			t.Errorf("%s declares %+v, and the golden table says %+v", p.Name(), got, want)
		}
	}
}
