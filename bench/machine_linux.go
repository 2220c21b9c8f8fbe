package main

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
)

func capped(b *bench) error {
	host := cgroup.Find("")
	b.cleanup(host.Close)
	if !host.Memory() {
		return errors.New("this needs a memory cgroup: " + host.Obstacle)
	}
	group, err := host.New(cgroup.Limits{MemoryBytes: 1 << 30})
	b.check(err)
	b.cleanup(func() { _ = group.Remove() })
	d, err := daemontest.Launch(b.binary("brig"), daemontest.Options{Config: `providers = ["native"]`, Start: group.Start})
	b.check(err)
	b.cleanup(func() { _ = d.Stop() })

	var callers sync.WaitGroup
	took, errs := make([]float64, b.n), make([]error, b.n)
	for i := range b.n {
		token, err := d.AddToken(fmt.Sprint("caller", i))
		b.check(err)
		c, err := d.Client(client.WithToken(token))
		b.check(err)
		callers.Go(func() {
			started := time.Now()
			res, err := b.expect(c, brig.Request{Language: "python", Code: "import time; a = b'x' * (200 << 20); time.sleep(0.3); print(len(a))"}, brig.OK)
			if err == nil && res.Stdout != "209715200\n" {
				err = fmt.Errorf("it printed %q", res.Stdout)
			}
			took[i], errs[i] = time.Since(started).Seconds(), err
		})
	}
	callers.Wait()
	b.table(fmt.Sprintf("%d callers at once, who all got the right result", b.n), "s").add("from the request to the result", took...)
	b.note("the daemon's peak memory was %.0f MB", b.peakMegabytes(d))
	return errors.Join(errs...)
}
