//go:build linux && (amd64 || arm64)

package jail

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/meter"
)

// StartClocks gives a Held program its limits on time, and counts its usage from now. Call it before Wait,
// once the program has shown that it runs.
func (s *Sandbox) StartClocks(cpu, wall time.Duration) error {
	s.inUse.Lock()
	defer s.inUse.Unlock()
	if err := s.until(func() bool { return s.timer != nil || s.ended != nil }); err != nil {
		return err
	}
	if s.census != nil {
		s.census.Give()
	}
	read := s.Read
	if s.launch.spec.Cgroups.CPU() && s.census == nil {
		read = s.readCPU
	}
	before, err := read()
	if err != nil || s.ended != nil {
		return &SetupError{Step: "start the clocks", Err: errors.Join(err, unix.ESRCH)}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setupCPU, s.last.CPU = s.setupCPU+before.CPU, 0
	s.execution.program.CPU, s.execution.program.Wall = cpu, wall
	if cpu > 0 && s.programAlive() {
		seconds := uint64(cpu/time.Second) + 2
		_ = unix.Prlimit(s.program, unix.RLIMIT_CPU, &unix.Rlimit{Cur: seconds, Max: seconds}, nil) // it only backs up Wait
	}
	err = unix.ClockGettime(unix.CLOCK_MONOTONIC, &s.released)
	if err = errors.Join(err, unix.TimerfdSettime(s.timer[0], 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(wall))}, nil)); err != nil {
		return &SetupError{Step: "start the clocks", Err: err}
	}
	return nil
}

// readCPU is Read without the memory, which is the dearest part.
func (s *Sandbox) readCPU() (meter.Reading, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, err := s.group.Totals()
	r.CPU = max(0, r.CPU-s.setupCPU)
	return r, err
}
