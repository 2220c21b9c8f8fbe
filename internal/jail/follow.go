//go:build linux && (amd64 || arm64)

package jail

import (
	"errors"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/census"
	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/jail/seccomp"
	"github.com/brig-sandbox/brig/internal/jail/tracer"
)

// FollowStep is the Step of the SetupError where a sandbox needs ptrace and the host refuses it.
const FollowStep = "trace the program, for want of a cgroup"

var traced = seccomp.Exception{
	Call: unix.SYS_CLONE, When: seccomp.Bits(0, unix.CLONE_UNTRACED, unix.CLONE_UNTRACED), Action: seccomp.Refuse(unix.EPERM),
	Why: "the tracer must meet every process",
}

var censusFilter = sync.OnceValue(func() seccomp.Filter { return seccomp.Except(append(census.Exceptions(), traced)...) })

// needsCensus reports whether the memory limit has no cgroup to hold it.
func (spec *Spec) needsCensus() bool { return spec.Limits.MemoryBytes > 0 && !spec.Cgroups.Memory() }

// needsTracer reports whether the cgroups leave something undone that takes knowing every process.
func (s *Sandbox) needsTracer(program Program) bool {
	spec := s.launch.spec
	timed := (program.CPU > 0 || spec.Agent) && !program.FirstProcessCPU && spec.Limits.Processes != 1
	return spec.needsCensus() || timed && !spec.Cgroups.CPU() || spec.Agent && !s.group.Yield(false)
}

// follow has the parked process traced, and returns the filter that it must then load.
func (s *Sandbox) follow(program Program) (seccomp.Filter, error) {
	if err := s.Ready(); err != nil {
		return nil, err
	}
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil, &SetupError{Step: "find the program", Err: errors.New("/proc is that of another pid namespace")}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	spec := s.launch.spec
	count := &census.Census{
		Limit: spec.Limits.MemoryBytes, Program: s.program, Agent: program.Agent,
		Tmpfs: s.tmpfs, IPC: s.ipc, OwnNetwork: !spec.ShareNetwork,
	}
	if s.scratchInMemory() {
		count.Tmpfs = append([]int{s.dir}, s.tmpfs...)
	}
	t, err := tracer.Follow(s.program, func(t *tracer.Tracer) tracer.Hook {
		if count.Tracer = t; spec.needsCensus() {
			return count.See
		}
		return func(tracer.Call) func(uint64) { return nil } // the program's own filter may ask for a tracer
	})
	if err != nil {
		return nil, &SetupError{Step: FollowStep, Err: err}
	}
	if s.tracer = t; !spec.needsCensus() {
		return seccomp.Except(traced), nil
	}
	s.census = count
	count.Begin()
	return censusFilter(), nil
}

// Yield gives the sandbox, while yield is true, little of the CPU time that others want. Without the cpu
// controller, and unless the Spec says Agent, that covers only the program's first process.
func (s *Sandbox) Yield(yield bool) {
	s.mu.Lock()
	done := s.socket < 0 || s.group.Yield(yield)
	s.mu.Unlock()
	if !done || !yield {
		s.brake.Yield(yield)
	}
}

// ownCPU is the time of all processes under a tracer, and else that of the first. It needs mu.
func (s *Sandbox) ownCPU() time.Duration {
	if s.tracer != nil {
		return s.tracer.CPU()
	}
	if !s.programAlive() {
		return 0
	}
	cpu, _ := tracer.ProcessCPU(s.program)
	return cpu
}

// programAlive reports whether process 2's id on the host is still its own. It needs mu.
func (s *Sandbox) programAlive() bool {
	return s.program != 0 && s.proc >= 0 && unix.Fstatat(s.proc, strconv.Itoa(programPID), new(unix.Stat_t), 0) == nil
}

func (s *Sandbox) prepareBrake() {
	s.brake.CPU = func() time.Duration {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.ownCPU()
	}
	s.brake.Hold = func(hold bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		switch {
		case s.tracer != nil:
			s.tracer.Hold(hold)
		case s.programAlive() && hold:
			_ = unix.Kill(s.program, unix.SIGSTOP)
		case s.programAlive():
			_ = unix.Kill(s.program, unix.SIGCONT)
		}
	}
}

// killDirectly does not wait for process 1, which without a cgroup queues for the CPU behind the program.
func (s *Sandbox) killDirectly() {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.tracer != nil:
		s.tracer.Kill(s.program) // first, or it could see its children die and exit by itself
		for _, pid := range s.tracer.Processes() {
			s.tracer.Kill(pid)
		}
	case !s.launch.spec.Cgroups.CPU():
		if fd, err := unix.Openat(s.proc, strconv.Itoa(programPID), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
			_ = unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0)
			unix.Close(fd)
		}
	}
}

// settle brings the CPU time of running threads up to date.
func (s *Sandbox) settle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.launch.spec.Cgroups.CPU():
		s.group.Settle()
	case s.tracer != nil:
		var threads []int
		for _, pid := range s.tracer.Processes() {
			if threads = append(threads, tracer.Threads(pid)...); len(threads) >= cgroup.MostSettled {
				break
			}
		}
		cgroup.Settle(threads)
	case s.programAlive():
		cgroup.Settle(tracer.Threads(s.program))
	}
}
