package main

import (
	"fmt"
	"runtime"
	"strconv"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
)

func manyOwners(b *bench) error {
	const pause, config = 20 * time.Millisecond, "providers = ['native']\n" + systemPython
	program := b.emptyC()
	var daemons []*daemontest.Daemon
	for _, c := range []struct {
		title, config string
		request       brig.Request
		// templates says that each owner gets its own.
		templates bool
	}{
		{"an empty program", installed(program), brig.Request{Language: "installed"}, false},
		{"print(1)", config, printOne, true},
		{"print(1), with a pool of 9 GiB", config + "\n[pool]\nmemory = '9GiB'", printOne, true},
		{"print(1), with owners_share", config + "\n[pool]\nowners_share = true", printOne, false},
	} {
		var all []contender
		for _, owners := range []int{1000, 70, 1} { // the slowest to settle comes first, or the others' pools would expire
			owners = min(owners, 5*b.n) // a short try has fewer
			requests := make([]brig.Request, owners)
			for i := range requests {
				requests[i] = c.request
				requests[i].Owner = strconv.Itoa(i)
			}
			d := b.launch(daemontest.Options{Config: c.config})
			one := b.postInTurn(fmt.Sprint("owners: ", owners), d, pause, requests...)
			if c.templates {
				b.settle(d, one, owners)
			}
			b.prime(d, one)
			all, daemons = append([]contender{one}, all...), append(daemons, d)
		}
		t := b.compare(c.title+", 20 ms apart", all...)
		b.atMost(c.title+", the most owners over one", t.Rows[2].Ratio, 1.25)
		t = b.sustain(c.title+", sustained on every core", runtime.NumCPU(), all...)
		b.atLeast(c.title+", sustained, the most owners over one", t.Rows[2].Ratio, 0.8)
	}

	ticks := func() (sum float64) {
		for _, d := range daemons {
			sum += b.cpuTicks(d.Process.Pid)
		}
		return sum
	}
	time.Sleep(3 * time.Second) // until the spare namespaces and cgroups are gone
	before := ticks()
	time.Sleep(*durationFlag)
	b.atMost("clock ticks of CPU that an idle daemon uses, on average", (ticks()-before)/float64(len(daemons)), 1)
	return nil
}

// settle lets the owners come in turn until the pool makes no more templates.
func (b *bench) settle(d *daemontest.Daemon, one contender, owners int) {
	const templateBytes = 3 << 20 // less than any
	rounds := 0
	for before, grows := 0.0, true; grows || rounds < 4; rounds++ {
		for range owners {
			b.check(one.run())
		}
		now := b.metric(d, "brig_pool_memory_bytes")
		before, grows = now, now > before+templateBytes
	}
	b.note("owners: %d: the pool settled at %.0f MB after %d rounds", owners, b.metric(d, "brig_pool_memory_bytes")/1e6, rounds)
}
