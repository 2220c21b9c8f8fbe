package main

import (
	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/internal/testing/fleettest"
)

func throughFleet(b *bench) error {
	const config = `providers = ["native"]`
	_, direct := b.daemon(config)
	f, err := fleettest.Launch(b.binary("brig"), "")
	b.check(err)
	b.cleanup(f.Stop)
	_, err = f.Worker(daemontest.Options{Config: config})
	b.check(err)
	gateway, err := f.Gateway(daemontest.Options{})
	b.check(err)
	far, err := gateway.Client()
	b.check(err)

	req := brig.Request{Argv: []string{"true"}}
	bare, daemon, fleet := b.process("bare fork and exec", b.emptyC()), b.request("on a daemon", direct, req), b.request("on a fleet", far, req)
	t := b.compare("a run that does nothing, verified by the Go client", bare, daemon, fleet)
	b.atMost("what the fleet adds, in bare runs", t.row(fleet.name).Ratio-t.row(daemon.name).Ratio, 1)
	return nil
}
