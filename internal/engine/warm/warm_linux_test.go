package warm_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/setup"
	"github.com/brig-sandbox/brig/internal/testing/conformance"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	signal.Ignore(syscall.SIGHUP) // as under nohup, which the code must not be able to tell
	testenv.Main(m)
}

// withoutForks hides a provider's templates, which most lack.
type withoutForks struct{ provider.Provider }

func (w withoutForks) Capabilities() provider.Capabilities {
	can := w.Provider.Capabilities()
	can.Forks = false
	return can
}

func newEngine(t *testing.T, forks bool, text string) *engine.Engine {
	t.Helper()
	file, err := config.Parse("test.toml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	e, err := setup.Engine(setup.Settings{File: file, Providers: []string{"native"}, Daemon: true, Adjust: []func(*engine.Config) error{
		func(c *engine.Config) error {
			if !forks {
				c.Providers[0] = withoutForks{c.Providers[0]}
			}
			return nil
		},
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := e.Close(); err != nil {
			t.Error(err)
		}
	})
	return e
}

func bothWays(t *testing.T, config string, test func(t *testing.T, e *engine.Engine, forks bool)) {
	for name, forks := range map[string]bool{"forked": true, "ahead": false} {
		t.Run(name, func(t *testing.T) { test(t, newEngine(t, forks, config), forks) })
	}
}

func run(ctx context.Context, t *testing.T, r brig.Runner, req brig.Request) *brig.Result {
	t.Helper()
	res, err := r.Run(ctx, req)
	if err != nil {
		t.Fatal(err)
	}
	return res
}

// runWarm repeats the request until it gets a warm start.
func runWarm(ctx context.Context, t *testing.T, r brig.Runner, req brig.Request) *brig.Result {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(30 * time.Millisecond) {
		if res := run(ctx, t, r, req); res.Warm {
			return res
		}
	}
	t.Fatal("no warm start")
	return nil
}

func python(code string) brig.Request { return brig.Request{Language: "python", Code: code} }

// scripts reads testdata/NAME: scripts, each after a line "--- name".
func scripts(t *testing.T, name string) map[string]string {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	found := map[string]string{}
	for _, part := range strings.Split("\n"+string(data), "\n--- ")[1:] {
		title, code, _ := strings.Cut(part, "\n")
		found[title] = code + "\n"
	}
	return found
}

func TestForkedChildIsConfinedLikeAColdOne(t *testing.T) {
	e := newEngine(t, true, "")
	req := python(scripts(t, "confinement.txt")["describe"])
	warm := runWarm(t.Context(), t, e, req)
	req.Cold = true
	cold := run(t.Context(), t, e, req)
	if cold.Status != brig.OK || !strings.Contains(cold.Stdout, "Seccomp:\t2") || warm.Stdout != cold.Stdout {
		t.Errorf("cold:\n%s%s\nwarm:\n%s%s", cold.Stdout, cold.Stderr, warm.Stdout, warm.Stderr)
	}
}

func TestNothingOfOneRunReachesTheNext(t *testing.T) {
	const debian = "/usr/bin/python3"
	if exec.Command(debian, "-c", "import numpy").Run() != nil {
		testenv.Missing(t, "numpy is missing: apt install python3-numpy")
	}
	config := fmt.Sprintf("[languages.python]\ncommand = %q\npreload = [\"numpy\", \"json\", \"random\", \"uuid\", \"tempfile\"]", debian)
	bothWays(t, config, func(t *testing.T, e *engine.Engine, _ bool) {
		seen := map[string]bool{}
		for range 3 {
			res := runWarm(t.Context(), t, e, python(scripts(t, "confinement.txt")["look, then leave marks"]))
			before, after, _ := strings.Cut(res.Stdout, "\nafter ")
			after, numbers, _ := strings.Cut(after, "\n")
			if before != "before []" || after != "['file', 'tmp', 'shm', 'port', 'module', 'memory', 'env', 'ipc']" {
				t.Fatalf("%s%s", res.Stdout, res.Stderr)
			}
			for number := range strings.FieldsSeq(numbers) {
				if seen[number] {
					t.Errorf("%s came twice", number)
				}
				seen[number] = true
			}
		}
	})
}

func TestWhatATemplateCannotHonourRunsCold(t *testing.T) {
	e := newEngine(t, false, "")
	runWarm(t.Context(), t, e, python("pass"))
	for want, req := range map[string]brig.Request{
		"False\n": {Code: "print(__debug__)", Env: map[string]string{"PYTHONOPTIMIZE": "1"}},
		"mine\n":  {Code: "import ctypes", Files: []brig.File{{Path: "ctypes.py", Text: "print('mine')"}}},
		"cold\n":  {Code: "print('cold')", Cold: true},
	} {
		req.Language = "python"
		for range 4 {
			if res := run(t.Context(), t, e, req); res.Warm || res.Stdout != want {
				t.Errorf("warm: %t, printed %q, want %q", res.Warm, res.Stdout, want)
			}
		}
	}
}

func TestLimitsHoldAndCountFromTheClaim(t *testing.T) {
	bothWays(t, "", func(t *testing.T, e *engine.Engine, _ bool) {
		for _, c := range []struct {
			code   string
			limits brig.Limits
			status brig.Status
			hit    brig.Limit
		}{
			{"while True: pass", brig.Limits{CPU: 100 * time.Millisecond}, brig.CPULimit, brig.LimitCPU},
			{"import time; time.sleep(99)", brig.Limits{Wall: 200 * time.Millisecond}, brig.WallLimit, brig.LimitWall},
			{"x = []\nwhile True: x.append(b'x' * 10**6)", brig.Limits{MemoryBytes: 64 << 20}, brig.MemoryLimit, brig.LimitMemory},
			{"import os, time\nwhile os.fork(): pass\ntime.sleep(99)", brig.Limits{Processes: 8}, brig.Failed, brig.LimitProcesses},
			{"open('f', 'wb').write(bytes(10**7))", brig.Limits{DiskBytes: 1 << 20}, brig.DiskLimit, brig.LimitDisk},
		} {
			req := python(c.code)
			req.Limits = c.limits
			res := runWarm(t.Context(), t, e, req)
			if res.Status != c.status || res.Enforced[c.hit] != brig.ByRlimit && !slices.Contains(res.LimitsHit, c.hit) {
				t.Errorf("%s: %s, hit %v\n%s", c.code, res.Status, res.LimitsHit, res.Stderr)
			}
		}
		req := python("pass")
		runWarm(t.Context(), t, e, req)
		time.Sleep(2500 * time.Millisecond)
		req.Limits.Wall = 2 * time.Second
		if res := runWarm(t.Context(), t, e, req); res.Status != brig.OK {
			t.Errorf("the wait in the pool was charged: %s after %v", res.Status, res.Usage.Wall)
		}
	})
}

func TestTemplateDiesWithItsEngine(t *testing.T) {
	e := newEngine(t, true, "")
	children := func() (n int) {
		stats, _ := filepath.Glob("/proc/[0-9]*/stat")
		ours := regexp.MustCompile(fmt.Sprintf(`\) . %d `, os.Getpid()))
		for _, name := range stats {
			if stat, _ := os.ReadFile(name); ours.Match(stat) {
				n++
			}
		}
		return n
	}
	runWarm(t.Context(), t, e, python("pass"))
	testenv.Eventually(t, "an interpreter waits", func() bool { return e.PoolStats().Ready > 0 && children() > 0 })
	if err := e.Close(); err != nil || children() != 0 {
		t.Errorf("%d children are left: %v", children(), err)
	}
}

// primed makes sure that the pool has a box for each request before it is made, where it can have one.
type primed struct{ *engine.Engine }

func (p primed) Run(ctx context.Context, req brig.Request) (*brig.Result, error) {
	if len(req.Grants) == 0 && slices.Contains([]string{"python", "bash"}, req.Language) {
		rehearsal := brig.Request{Language: req.Language, Code: "#", Limits: req.Limits, Owner: req.Owner, Env: req.Env, Cold: req.Cold}
		rehearsal.Limits.CPU, rehearsal.Limits.Wall = 0, 0
		for before, i := p.PoolStats().Hits, 0; i < 20 && p.PoolStats().Hits < before+2; i++ {
			if _, err := p.Engine.Run(ctx, rehearsal); err != nil {
				break
			}
		}
	}
	return p.Engine.Run(ctx, req)
}

func TestConformanceWithPoolsAndTemplates(t *testing.T) {
	var first *engine.Engine
	conformance.Run(t, conformance.Target{Provider: "native", New: func(t *testing.T, config string) brig.Runner {
		e := newEngine(t, true, config)
		if first == nil {
			first = e
		}
		return primed{e}
	}})
	if stats := first.PoolStats(); stats.Hits < 20 {
		t.Errorf("the pool was hardly used: %+v", stats)
	}
}
