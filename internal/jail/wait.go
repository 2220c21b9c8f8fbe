//go:build linux && (amd64 || arm64)

package jail

import (
	"errors"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/meter"
)

// longestTick is how far a cgroup's CPU counter can lag for each running thread.
const longestTick = 10 * time.Millisecond

// Wait enforces the limits until the program ends. Call it promptly after Exec. If the error is a
// *SetupError the program did not start; after any other, that is not known.
func (s *Sandbox) Wait() (Exit, error) {
	s.inUse.Lock()
	defer s.inUse.Unlock()
	if s.execution == nil {
		return Exit{}, errors.New("the sandbox has no program")
	}
	var exit Exit
	program := &s.execution.program
	watch := !program.Agent || program.CPU > 0 || !s.launch.spec.Cgroups.Memory()
	next := time.Now().Add(pause(program.CPU, 0))
	for s.failure == nil && s.ended == nil {
		var timeout *unix.Timespec // ppoll, because Go's own timers are a millisecond coarse
		if watch {
			timeout = new(unix.NsecToTimespec(int64(max(0, time.Until(next)))))
		}
		switch n, err := unix.Ppoll([]unix.PollFd{{Fd: int32(s.socket), Events: unix.POLLIN}}, timeout, nil); {
		case n > 0:
			s.readNote()
		case err == nil:
			next = time.Now().Add(pause(program.CPU, s.inspect(&exit)))
		case err != unix.EINTR:
			s.failure = err
		}
	}
	if s.failure != nil {
		s.Kill()
		return Exit{}, s.failure
	}
	return exit, s.conclude(&exit)
}

func pause(limit, used time.Duration) time.Duration {
	if limit == 0 {
		return meter.Pause(time.Hour)
	}
	return meter.Pause(limit - used)
}

// inspect looks at the running program once, and returns the CPU time that it has used.
func (s *Sandbox) inspect(exit *Exit) time.Duration {
	if !s.parked {
		return 0
	}
	limit := s.execution.program.CPU
	r, err := s.Read()
	if err == nil && limit > r.CPU && limit-r.CPU < longestTick*time.Duration(min(4, runtime.NumCPU())) && s.launch.spec.Cgroups.CPU() {
		s.group.Settle()
		r, err = s.Read()
	}
	if err != nil { // a limit that cannot be watched does not hold
		s.failure = err
		return 0
	}
	exit.CPU, exit.MemoryBytes = r.CPU, max(exit.MemoryBytes, r.MemoryBytes)
	exit.OutOfDisk = exit.OutOfDisk || s.DiskFull()
	if limit > 0 && r.CPU > limit {
		exit.OutOfCPU = true
		s.Kill()
	}
	return r.CPU
}

// Read returns what the sandbox's processes have used, from the cgroup where it knows and else from /proc.
// Without a memory cgroup it also kills the largest process if the sandbox is over its limit.
func (s *Sandbox) Read() (meter.Reading, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.socket < 0 {
		return meter.Reading{}, os.ErrClosed
	}
	r, err := s.group.Read()
	if groups := s.launch.spec.Cgroups; s.proc >= 0 && (!groups.CPU() || !groups.Memory() || !groups.Processes()) {
		s.sampler.sample(s.proc, s.launch.spec, s.execution != nil && s.execution.program.Agent)
	}
	return s.complete(r), err
}

// complete fills in what the cgroup does not know.
func (s *Sandbox) complete(r meter.Reading) meter.Reading {
	groups, sampled := s.launch.spec.Cgroups, s.sampler.Reading
	if !groups.CPU() {
		r.CPU = sampled.CPU
	}
	if !groups.Memory() {
		r.MemoryBytes, r.OutOfMemory = sampled.MemoryBytes, sampled.OutOfMemory
	}
	if !groups.Processes() {
		r.OutOfProcesses = sampled.OutOfProcesses
	}
	r.CPU = max(0, r.CPU-s.setupCPU)
	return r
}

// conclude takes the final figures, which are the ones to judge by.
func (s *Sandbox) conclude(exit *Exit) error {
	exit.OutOfDisk = exit.OutOfDisk || s.DiskFull()
	s.mu.Lock()
	defer s.mu.Unlock()
	r, err := s.group.Totals()
	r = s.complete(r)
	n, program, spec := s.ended, &s.execution.program, s.launch.spec

	exit.Status, exit.Rusage = unix.WaitStatus(n.status), n.rusage
	if exit.CPU = r.CPU; !spec.Cgroups.CPU() {
		exit.CPU = max(r.CPU, time.Duration(n.rusage.Utime.Nano()+n.rusage.Stime.Nano())-s.setupCPU)
	}
	if n.start.Nano() != 0 {
		exit.Wall = time.Duration(n.end.Nano() - n.start.Nano())
	}
	// The largest process's peak is exact; the tree's is sampled.
	exit.MemoryBytes = max(exit.MemoryBytes, n.rusage.Maxrss<<10)

	exit.OutOfCPU = exit.OutOfCPU || program.CPU > 0 && exit.CPU > program.CPU
	exit.OutOfWall = program.Wall > 0 && exit.Wall >= program.Wall
	exit.OutOfMemory, exit.OutOfProcesses = r.OutOfMemory > 0, r.OutOfProcesses > 0
	exit.Killed = (s.killed || exit.OutOfWall) && exit.Status.Signaled() && exit.Status.Signal() == unix.SIGKILL
	return err
}

// DiskFull reports whether the Scratch mounts have run out of room or of inodes.
func (s *Sandbox) DiskFull() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	var fs unix.Statfs_t
	return s.dir >= 0 && unix.Fstatfs(s.dir, &fs) == nil && (fs.Bavail == 0 || fs.Ffree == 0)
}
