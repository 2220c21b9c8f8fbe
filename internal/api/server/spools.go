package server

import (
	"github.com/brig-sandbox/brig/internal/base/budget"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/base/spool"
)

func newSpools(h home.Home, s Settings) *spool.Store {
	machine := budget.Machine()
	return spool.NewStore(spool.Config{
		Memory: machine.InFlight(), Most: max(machine.Memory/4, machine.InFlight()), Patience: s.QueueWait.Duration, Dirs: spool.Dirs(h),
	})
}
