package engine_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestTheFirstFitProviderAtOrAboveBothFloorsRuns(t *testing.T) {
	exact := map[brig.Limit]brig.Enforcement{"cpu": brig.ByCgroup, "memory": brig.ByCgroup, "processes": brig.ByRlimit, "disk": brig.ByEngine}
	argv := []string{"program"}
	for _, c := range []struct {
		operator brig.Tier
		req      brig.Request
		want     string // a provider, or an error's code
	}{
		{0, brig.Request{Language: "js"}, "process"},
		{0, brig.Request{Argv: argv}, "container"},
		{0, brig.Request{Argv: argv, Strict: true}, "kernel"},
		{0, brig.Request{Language: "js", MinimumIsolation: brig.TierContainer}, "container"},
		{brig.TierKernel, brig.Request{Language: "js", MinimumIsolation: brig.TierProcess}, "kernel"},
		{0, brig.Request{Language: "js", MinimumIsolation: brig.TierVM}, "insufficient_isolation"},
		{brig.TierVM, brig.Request{Language: "js"}, "insufficient_isolation"},
		{0, brig.Request{Language: "python"}, "unsupported"},
	} {
		providers := []*scripted{
			{name: "broken", tier: brig.TierVM, probeErr: errors.New("no KVM")},
			{name: "process", tier: brig.TierProcess, noCommands: true},
			{name: "container"},
			{name: "kernel", tier: brig.TierKernel, enforced: exact},
		}
		res, err := scriptedEngine(t, engine.Config{MinTier: c.operator}, providers...).Run(t.Context(), c.req)
		if err == nil && res.Tier.String() != c.want || err != nil && (!errors.Is(err, &brig.Error{Code: c.want}) || !brig.NothingRan(err)) {
			t.Errorf("%+v gave %+v and %v", c, res, err)
		}
		for _, p := range providers {
			if (p.boxes.Load() > 0) != (p.name == c.want) {
				t.Errorf("%+v started %d boxes on %s", c, p.boxes.Load(), p.name)
			}
		}
	}
}

func TestALimitThatAProviderDoesNotClaimIsNotEnforced(t *testing.T) {
	res, err := runScripted(t, &scripted{enforced: map[brig.Limit]brig.Enforcement{"cpu": brig.ByCgroup}}, brig.Request{})
	if err != nil || res.Enforced["cpu"] != brig.ByCgroup || res.Enforced["memory"] != brig.NotEnforced {
		t.Errorf("got %+v and %v", res, err)
	}
}

func TestCeilingsRefuseAndLowerTheDefaults(t *testing.T) {
	p := &scripted{}
	e := scriptedEngine(t, engine.Config{Ceilings: brig.Limits{CPU: time.Second, Processes: 1000}}, p)
	req := brig.Request{Argv: []string{"program"}, Limits: brig.Limits{Processes: 1000}}
	if _, err := e.Run(t.Context(), req); err != nil {
		t.Fatal(err)
	}
	want := brig.Limits{
		CPU: time.Second, Wall: 30 * time.Second, MemoryBytes: 512 << 20, Processes: 1000,
		DiskBytes: 256 << 20, OutputBytes: 256 << 20, KeepBytes: 1 << 20, StackBytes: 8 << 20, OpenFiles: 1024,
	}
	if p.spec.Limits != want {
		t.Errorf("the box got %+v", p.spec.Limits)
	}
	req.Limits.Processes++
	if _, err := e.Run(t.Context(), req); !errors.Is(err, brig.ErrInvalidRequest) || !strings.Contains(err.Error(), "processes is 1001") {
		t.Errorf("got %v", err)
	}
}

func TestEvidenceIsKeptOnlyWhileTheRuntimeIsTheSame(t *testing.T) {
	if runtime.GOOS != "linux" {
		testenv.Missing(t, "evidence is cached only on Linux")
	}
	dir := t.TempDir()
	wantProbes := func(identity string, want int32) {
		t.Helper()
		p := &scripted{identity: identity}
		e := scriptedEngine(t, engine.Config{EvidenceDir: dir}, p)
		for range 2 {
			if res, err := e.Run(t.Context(), brig.Request{Argv: []string{"program"}}); err != nil || res.Tier != brig.TierContainer {
				t.Fatalf("got %+v and %v", res, err)
			}
		}
		if got := p.probes.Load(); got != want {
			t.Errorf("with identity %q there were %d probes, want %d", identity, got, want)
		}
	}
	wantProbes("one", 1)
	wantProbes("one", 0)
	wantProbes("two", 1)
	wantProbes("", 1)
	wantProbes("", 1)
	if err := os.WriteFile(filepath.Join(dir, "scripted.json"), []byte("{cut"), 0o600); err != nil {
		t.Fatal(err)
	}
	wantProbes("two", 1)
}
