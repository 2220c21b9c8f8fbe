package warm_test

import (
	"fmt"
	"os"
	"strconv"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestAnOwnersFirstRunIsWarmAndHasItsOwnSeed(t *testing.T) {
	t.Parallel()
	e, seeds, owners, warm := newEngine(t, true, pythonTable()), map[string]bool{}, 0, 0
	testenv.Eventually(t, "several new owners have had a warm run", func() bool {
		owners++
		res := run(t.Context(), t, e, brig.Request{Language: "python", Code: `print(hash("x"))`, Owner: strconv.Itoa(owners)})
		if seeds[res.Stdout] = true; res.Warm {
			warm++
		}
		return warm == 3
	})
	if len(seeds) != owners {
		t.Errorf("%d owners had %d seeds", owners, len(seeds))
	}
}

func TestSessionFromThePoolIsAsANewOne(t *testing.T) {
	t.Parallel()
	pooled, cold := newEngine(t, false, pythonTable()), newEngine(t, false, noPool+pythonTable())
	first := func(r brig.Runner, req brig.Request) *brig.Result {
		s, err := r.OpenSession(t.Context(), brig.SessionRequest{})
		testenv.Check(t, err)
		defer s.Close(t.Context())
		res, err := s.Run(t.Context(), req)
		testenv.Check(t, err)
		return res
	}
	cell := python("import os, sys, helper; print(os.environ, sys.path, sorted(os.listdir('.')), 'mark' in globals()); mark = open('mark', 'w')")
	cell.Files = []brig.File{{Path: "helper.py", Text: "print('helper')"}}
	first(pooled, cell)
	first(pooled, cell)
	for _, req := range []brig.Request{cell, {Argv: []string{"sh", "-c", "cat /proc/[0-9]*/comm | grep -c python"}}, cell} {
		testenv.Eventually(t, "a session waits", func() bool { return pooled.PoolStats().Ready > 0 })
		hits := pooled.PoolStats().Hits
		got, want := first(pooled, req), first(cold, req)
		if pooled.PoolStats().Hits == hits || describe(got) != describe(want) || !got.Fresh {
			t.Errorf("new: %s\n\nfrom the pool (fresh: %t): %s", describe(want), got.Fresh, describe(got))
		}
	}

	// Uptime has hundredths of a second, as a process's start has.
	age := python(`int(open("/proc/self/stat").read().split()[21]) / 100`)
	testenv.Eventually(t, "a session waits", func() bool { return pooled.PoolStats().Ready > 0 })
	var now, started float64
	uptime, err := os.ReadFile("/proc/uptime")
	testenv.Check(t, err)
	if _, err := fmt.Sscan(first(pooled, age).Value+" "+string(uptime), &started, &now); err != nil || started > now {
		t.Errorf("the interpreter started at %v, and its session was opened at %v: %v", started, now, err)
	}
}
