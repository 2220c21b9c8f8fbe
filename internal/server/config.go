package server

import (
	"cmp"
	"runtime"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/config"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/units"
)

// DefaultAddress is where the daemon listens unless it is told otherwise.
const DefaultAddress = "127.0.0.1:7477"

// Settings are the [server] table. A zero field takes its default.
type Settings struct {
	Listen  string `toml:"listen"`
	TLSCert string `toml:"tls_cert"`
	TLSKey  string `toml:"tls_key"`

	Runs          uint16                    `toml:"max_runs"`
	RunsPerCaller uint16                    `toml:"max_runs_per_caller"`
	Callers       map[string]CallerSettings `toml:"callers"`
	// Queue is a pointer because zero, for no queue, is a choice.
	Queue     *uint16    `toml:"max_queue"`
	QueueWait units.Time `toml:"queue_wait"`

	IdleConnections uint16 `toml:"max_idle_connections"`

	Body         units.Size `toml:"max_body"`
	ReadTimeout  units.Time `toml:"read_timeout"`
	WriteTimeout units.Time `toml:"write_timeout"`
	Drain        units.Time `toml:"drain"`
}

// CallerSettings replace the daemon's for one caller.
type CallerSettings struct {
	Runs uint16 `toml:"max_runs"`
}

var settingsKey = config.Declare[Settings]("server")

// SettingsIn reads the [server] table.
func SettingsIn(f *config.File) (Settings, error) {
	s := settingsKey.In(f)
	s.TLSCert, s.TLSKey = f.Resolve(s.TLSCert), f.Resolve(s.TLSKey)
	if s.Body < 0 || s.Body > 1<<40 {
		return s, fault.New(brig.ErrInvalidRequest, "%s: server.max_body is out of range: write it like 128MiB", f.Path)
	}
	return s, nil
}

func (s Settings) withDefaults() Settings {
	s.Listen = cmp.Or(s.Listen, DefaultAddress)
	s.Runs = cmp.Or(s.Runs, uint16(max(16, 4*runtime.GOMAXPROCS(0))))
	// One caller alone leaves room for the next.
	s.RunsPerCaller = cmp.Or(s.RunsPerCaller, s.Runs-s.Runs/4)
	s.Queue = cmp.Or(s.Queue, new(uint16(128)))
	s.IdleConnections = cmp.Or(s.IdleConnections, 4096)
	s.Body = cmp.Or(s.Body, 128<<20)
	s.QueueWait.Duration = cmp.Or(s.QueueWait.Duration, 10*time.Second)
	s.ReadTimeout.Duration = cmp.Or(s.ReadTimeout.Duration, 10*time.Second)
	s.WriteTimeout.Duration = cmp.Or(s.WriteTimeout.Duration, time.Minute)
	s.Drain.Duration = cmp.Or(s.Drain.Duration, 30*time.Second)
	return s
}

func (s Settings) runsOf(caller string) int {
	return int(cmp.Or(s.Callers[caller].Runs, s.RunsPerCaller))
}
