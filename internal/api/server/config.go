package server

import (
	"cmp"
	"runtime"
	"time"

	"github.com/brig-sandbox/brig/internal/base/budget"
	"github.com/brig-sandbox/brig/internal/config"
)

// DefaultAddress is where the daemon listens unless it is told otherwise.
const DefaultAddress = "127.0.0.1:7477"

// DefaultQueueWait is how long a request waits for a place, and again for room on the machine.
const DefaultQueueWait = 10 * time.Second

// Settings are the [server] table. A zero field takes its default.
type Settings config.Server

// SettingsIn reads the [server] table.
func SettingsIn(f *config.File) (Settings, error) {
	s := Settings(f.Server)
	s.TLSCert, s.TLSKey = f.Resolve(s.TLSCert), f.Resolve(s.TLSKey)
	if s.Body < 0 || s.Body > 1<<40 {
		return s, f.Mistake("server.max_body is out of range: write it like 128MiB")
	}
	return s, nil
}

func (s Settings) withDefaults() Settings {
	s.Listen = cmp.Or(s.Listen, DefaultAddress)
	s.Runs = cmp.Or(s.Runs, uint16(max(16, 4*runtime.GOMAXPROCS(0))))
	// One caller alone leaves room for the next.
	s.RunsPerCaller = cmp.Or(s.RunsPerCaller, s.Runs-s.Runs/4)
	s.Queue = cmp.Or(s.Queue, new(uint16(128)))
	s.IdleConnections = cmp.Or(s.IdleConnections, uint16(min(4096, budget.Machine().Connections())))
	s.Body = cmp.Or(s.Body, 128<<20)
	s.QueueWait.Duration = cmp.Or(s.QueueWait.Duration, DefaultQueueWait)
	s.ReadTimeout.Duration = cmp.Or(s.ReadTimeout.Duration, 10*time.Second)
	s.WriteTimeout.Duration = cmp.Or(s.WriteTimeout.Duration, time.Minute)
	s.Drain.Duration = cmp.Or(s.Drain.Duration, 30*time.Second)
	return s
}

func (s Settings) runsOf(caller string) int {
	return int(cmp.Or(s.Callers[caller].Runs, s.RunsPerCaller))
}
