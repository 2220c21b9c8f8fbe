package usage

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/config"
)

var app = caller.Identity{Name: "app", ID: "1"}

func open(t *testing.T, dir string, q Quota) *Ledger {
	t.Helper()
	l, err := Open(home.Home(dir), Quotas{"*": q}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	return l
}

func stored(t *testing.T, dir string) brig.CallerUsage {
	t.Helper()
	all, err := Read(home.Home(dir), nil, []caller.Identity{app})
	if err != nil {
		t.Fatal(err)
	}
	return all[0]
}

func TestTotalsOfVersion1AreRead(t *testing.T) {
	l := open(t, "testdata/v1", Quota{})
	l.now = func() time.Time { return time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC) }
	if u := l.Of(app).Usage(); u.Runs != 7 || u.CPUMillis != 1500 || u.PeriodTrafficBytes != 1024 || u.DiskByteSeconds != 2000 || u.MemoryBytes != 0 {
		t.Errorf("got %+v", u)
	}
}

func TestLedgersThatShareAHomeAddUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		first, second := open(t, dir, Quota{}), open(t, dir, Quota{})
		for _, l := range []*Ledger{first, second, first} {
			l.Of(app).ChargeCPU(time.Second)
			time.Sleep(2 * saveDelay)
		}
		if u := stored(t, dir); u.CPUMillis != 3000 || first.Of(app).Usage().PeriodCPUMillis != 3000 || first.ID() != second.ID() {
			t.Errorf("got %+v", u)
		}
		_ = first.Of(app).Hold(t.Context(), Claim{Room: Room{Memory: 10}}, 0)
		time.Sleep(5 * time.Second)
		running := stored(t, dir)
		first.Close()
		second.Close()
		if running.MemoryBytes != 10 || stored(t, dir).MemoryBytes != 0 {
			t.Errorf("got %+v while it ran, and then %+v", running, stored(t, dir))
		}
		third := open(t, dir, Quota{})
		third.Forget(app)
		if third.Close(); stored(t, dir).CPUMillis != 0 {
			t.Error("a forgotten caller stayed")
		}
	})
}

func TestWhatCannotBeSavedStillCountsAndIsSavedLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		l := open(t, dir, Quota{CPU: time.Second})
		_ = os.WriteFile(string(l.folder), nil, 0o600) // in the folder's place
		l.Of(app).ChargeCPU(time.Second)
		time.Sleep(2 * saveDelay)
		_ = os.Remove(string(l.folder))
		if time.Sleep(retryDelay); l.Of(app).CheckCPU() == nil || stored(t, dir).CPUMillis != 1000 || l.due.Load() {
			t.Errorf("got %+v", stored(t, dir))
		}
	})
}

func TestAPeriodRenewsCPUAndTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := New(Quotas{"*": {CPU: time.Second, Traffic: 10}}).Of(app)
		for range 2 {
			if n, err := a.TakeTraffic(8); n != 8 || err != nil || a.CheckCPU() != nil {
				t.Fatal(n, err, a.CheckCPU())
			}
			a.ChargeCPU(time.Second)
			time.Sleep(time.Until(a.Usage().PeriodEnds) - time.Second)
			if n, err := a.TakeTraffic(8); n != 2 || !errors.Is(err, brig.ErrOverQuota) || !errors.Is(a.CheckCPU(), brig.ErrOverQuota) {
				t.Fatal(n, err, a.CheckCPU())
			}
			time.Sleep(time.Second)
		}
		if u := a.Usage(); u.CPUMillis != 2000 || u.TrafficBytes != 20 || u.PeriodEnds.Hour() != 0 {
			t.Errorf("got %+v", u)
		}
	})
}

func TestRunsWaitForRoomInTurnAndAPairAsOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, ctx := New(Quotas{"app": {Memory: 100}}).Of(app), t.Context()
		later := func(ctx context.Context, c Claim) chan error {
			done := make(chan error, 1)
			go func() { done <- a.Hold(ctx, c, time.Minute) }()
			synctest.Wait()
			return done
		}
		half, whole := Claim{Room: Room{Memory: 60}, Pair: new(int)}, Claim{Room: Room{Memory: 100}}
		first, large, second, small := later(ctx, half), later(ctx, whole), later(ctx, half), later(ctx, Claim{Room: Room{Memory: 1}})
		if <-first != nil || <-second != nil || len(large)+len(small) > 0 || a.Usage().MemoryBytes != 60 {
			t.Fatalf("got %+v", a.Usage())
		}
		time.Sleep(time.Second)
		a.Release(half)
		a.Release(half)
		if err := <-small; <-large != nil || !errors.Is(err, brig.ErrAtCapacity) || !strings.Contains(err.Error(), "memory quota") {
			t.Errorf("got %v", err)
		}
		if u := a.Usage(); u.MemoryByteSeconds != 60+100*60 {
			t.Errorf("got %+v", u)
		}
	})
}

func TestQuotasInAConfiguration(t *testing.T) {
	read := func(text string) (Quotas, error) {
		f, err := config.Parse("config.toml", []byte(text))
		if err != nil {
			return nil, err
		}
		return QuotasIn(f)
	}
	if q, err := read("[quotas.'*']\r\ncpu = '1H'\r\nmemory = '1gib'\r\n[quotas.app]\r\ncpu = '2h'"); err != nil || q.For("app") != (Quota{CPU: 2 * time.Hour, Memory: 1 << 30}) {
		t.Error(q, err)
	}
	for text, want := range map[string]string{"cpu = '0s'": "above zero", "disk = -1": "", "period = '1ms'": "between", "cpus = '1s'": "unknown key", "cpu = 5": ""} {
		if _, err := read("[quotas.app]\n" + text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	fixture, _ := os.ReadFile("testdata/v1/usage/totals.json")
	for _, seed := range []string{string(fixture), "\uFEFF" + string(fixture), string(fixture[:40]), `{"version":2}`, `{"version":1,"callers":[{"cpu_ns":-1}]}`, "null"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := decode("totals.json", data)
		if err == nil && (c.Version != version || len(c.Callers) > 0 && c.Callers[0].CPU < 0) || err != nil && !strings.Contains(err.Error(), "totals.json") {
			t.Errorf("got %+v and %v", c, err)
		}
	})
}
