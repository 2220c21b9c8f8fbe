//go:build linux && (amd64 || arm64)

package jail

import (
	"errors"
	"os"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/census"
	"github.com/brig-sandbox/brig/internal/jail/meter"
	"github.com/brig-sandbox/brig/internal/jail/tracer"
)

// longestTick is how far a cgroup's CPU counter can lag for each running thread.
const longestTick = 10 * time.Millisecond

// Wait enforces the limits until the program ends. Call it promptly after Exec. If the error is a
// *SetupError the program did not start; after meter.ErrEvicted it did; after any other, that is not known.
func (s *Sandbox) Wait() (Exit, error) {
	s.inUse.Lock()
	defer s.inUse.Unlock()
	if s.execution == nil {
		return Exit{}, errors.New("the sandbox has no program")
	}
	var exit Exit
	program := &s.execution.program
	watch := !program.Agent || program.CPU > 0
	if !s.launch.spec.Cgroups.Memory() {
		s.mu.Lock()
		s.evictions.note(0)
		s.mu.Unlock()
	}
	next := time.Now().Add(pause(program.CPU, 0))
	for s.failure == nil && s.ended == nil {
		if !watch {
			s.polled.await(time.Time{})
		} else if program.CPU == 0 || meter.Pause((program.CPU-exit.CPU)/4) == pause(0, 0) { // the limit is far off
			s.polled.await(next)
		}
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
	if err == nil && limit > r.CPU && limit-r.CPU < longestTick*time.Duration(min(4, runtime.NumCPU())) {
		s.settle()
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
		s.killDirectly()
	}
	return r.CPU
}

// Read returns what the sandbox's processes have used.
func (s *Sandbox) Read() (meter.Reading, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.socket < 0 {
		return meter.Reading{}, os.ErrClosed
	}
	r, shared, err := s.group.ReadShared()
	s.addConnections(&r)
	if r = s.complete(r); s.census == nil {
		// The files that the supervisor wrote are charged to the supervisor.
		r.HeldBytes += max(0, s.scratchBytes()-shared)
	}
	return r, err
}

// addConnections counts TCP's buffers, which cgroup v1 leaves out, and ends a sandbox that they take over its
// limit. Having the kernel count them would slow every launch.
func (s *Sandbox) addConnections(r *meter.Reading) {
	spec := s.launch.spec
	if !s.group.OmitsTCP() || spec.ShareNetwork || spec.Limits.MemoryBytes == 0 {
		return
	}
	queued := census.QueuedBytes(s.program)
	if queued == 0 || !s.programAlive() { // or its id may be another's
		return
	}
	if r.HeldBytes += queued; r.HeldBytes > spec.Limits.MemoryBytes+s.room {
		s.flooded = 1
		_ = unix.Shutdown(s.socket, unix.SHUT_WR)
	}
}

// complete fills in what the cgroup does not know, from the census, the tracer or /proc.
func (s *Sandbox) complete(r meter.Reading) meter.Reading {
	spec := s.launch.spec
	groups := spec.Cgroups
	var seen sample
	var counting time.Duration
	switch {
	case s.census != nil:
		count := s.census.Read()
		r.MemoryBytes, r.HeldBytes, r.OutOfMemory = count.Resident, count.Held, count.Kills
		seen.threads, counting = count.Threads, count.Effort
	case s.proc >= 0 && (!groups.CPU() || !groups.Memory() || !groups.Processes()):
		if seen = takeSample(s.proc, !groups.Memory()); !groups.Memory() {
			r.MemoryBytes, r.HeldBytes = seen.resident, seen.resident
		}
	}
	r.OutOfMemory += s.flooded
	switch {
	case s.firstOnly:
		_, children, _ := readStat(s.proc, strconv.Itoa(programPID))
		if r.CPU = 0; s.programAlive() {
			own, _ := tracer.ProcessCPU(s.program)
			r.CPU = own + children
		}
	case s.tracer != nil && !groups.CPU():
		r.CPU = s.tracer.CPU()
	case !groups.CPU():
		r.CPU = max(seen.cpu, s.ownCPU())
	}
	if !groups.Processes() {
		if r.OutOfProcesses = s.last.OutOfProcesses; spec.Limits.Processes > 1 && seen.threads >= spec.Limits.Processes {
			r.OutOfProcesses++
		}
	}
	if !groups.Memory() {
		s.evictions.note(s.strayKills())
		r.Evicted = s.evictions.count
	}
	if r.CPU = max(s.last.CPU, r.CPU+counting-s.setupCPU); s.program == 0 { // it is still being built
		r.CPU = 0
	}
	if r.OutOfMemory > s.last.OutOfMemory || r.Evicted > s.last.Evicted {
		s.evictedLast = r.OutOfMemory == s.last.OutOfMemory
	}
	s.last = r
	return r
}

// strayKills counts the processes that died of a SIGKILL that was not the census's.
func (s *Sandbox) strayKills() int64 {
	if s.tracer != nil {
		return s.tracer.Killed()
	}
	return s.evictions.deaths
}

// conclude takes the final figures, which are the ones to judge by.
func (s *Sandbox) conclude(exit *Exit) error {
	exit.OutOfDisk = exit.OutOfDisk || s.DiskFull()
	s.mu.Lock()
	defer s.mu.Unlock()
	n, program := s.ended, &s.execution.program
	exit.Status, exit.Rusage = unix.WaitStatus(n.status), n.rusage
	if n.start.Nano() != 0 {
		exit.Wall = time.Duration(max(0, n.end.Nano()-max(n.start.Nano(), s.released.Nano())))
	}
	exit.OutOfWall = program.Wall > 0 && exit.Wall >= program.Wall
	exit.Killed = (s.killed || exit.OutOfWall) && diedOfKill(exit.Status)
	if s.tracer == nil && !s.launch.spec.Cgroups.Memory() && diedOfKill(exit.Status) && !exit.Killed {
		s.evictions.note(1)
	}

	r, err := s.group.Totals()
	r = s.complete(r)
	spent := func(u unix.Rusage) time.Duration { return time.Duration(u.Utime.Nano()+u.Stime.Nano()) - s.setupCPU }
	switch exit.CPU = r.CPU; {
	case s.firstOnly:
		exit.CPU = max(r.CPU, spent(n.program))
	case !s.launch.spec.Cgroups.CPU():
		exit.CPU = max(r.CPU, spent(n.rusage))
	}
	exit.MemoryBytes = max(exit.MemoryBytes, PeakBytes(n.rusage))
	exit.OutOfCPU = exit.OutOfCPU || program.CPU > 0 && exit.CPU > program.CPU
	exit.OutOfMemory, exit.OutOfProcesses = r.OutOfMemory > 0, r.OutOfProcesses > 0
	if err == nil && s.evictedLast && exit.Status != 0 {
		return meter.ErrEvicted
	}
	return err
}

// PeakBytes is the peak of the largest process. The kernel adds up resident pages in batches, and says zero
// of a program that has not filled one; each of its page faults then stands for a page.
func PeakBytes(usage unix.Rusage) int64 {
	const batch = 32
	return max(usage.Maxrss<<10, min(max(1, usage.Minflt), batch)*int64(os.Getpagesize()))
}

// DiskFull reports whether the Scratch mounts have run out of room or of inodes.
func (s *Sandbox) DiskFull() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	var fs unix.Statfs_t
	return s.dir >= 0 && unix.Fstatfs(s.dir, &fs) == nil && (fs.Bavail == 0 || fs.Ffree == 0)
}

// scratchBytes is what the files in the Scratch mounts take, with those that no longer have a name.
func (s *Sandbox) scratchBytes() int64 {
	var fs unix.Statfs_t
	if !s.scratchInMemory() || unix.Fstatfs(s.dir, &fs) != nil {
		return 0
	}
	return int64(fs.Blocks-fs.Bfree) * fs.Bsize
}

func (s *Sandbox) scratchInMemory() bool {
	return s.dir >= 0 && (s.launch.spec.Root == nil || !s.launch.spec.Root.OnDisk)
}
