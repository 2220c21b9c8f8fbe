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
		// rounds are how often each owner must come before nothing more is made for it.
		rounds int
	}{
		{"an empty program", installed(program), brig.Request{Language: "installed"}, 0},
		{"print(1)", config, printOne, 4},
		{"print(1), with owners_share", config + "\n[pool]\nowners_share = true", printOne, 0},
	} {
		var all []contender
		for _, owners := range []int{1, 70, 1000} {
			owners = min(owners, 5*b.n) // a short try has fewer
			requests := make([]brig.Request, owners)
			for i := range requests {
				requests[i] = c.request
				requests[i].Owner = strconv.Itoa(i)
			}
			d := b.launch(daemontest.Options{Config: c.config})
			one := b.postInTurn(fmt.Sprint("owners: ", owners), d, pause, requests...)
			for range c.rounds * owners {
				b.check(one.run())
			}
			b.prime(d, one)
			all, daemons = append(all, one), append(daemons, d)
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
