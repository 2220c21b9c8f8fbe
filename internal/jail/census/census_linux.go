//go:build amd64 || arm64

// Package census holds a traced sandbox to a memory limit, where no cgroup does.
//
// A sample reads what is cheap: each process's status, and the size of the sandbox's files. A survey adds
// what is dear: mappings, descriptors, sockets and System V objects. Taking memory costs CPU time, so a
// survey is due when the sandbox has used enough of that to have come near its limit, and otherwise seldom.
package census

import (
	"cmp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig/internal/jail/tracer"
)

const (
	// farOver is the excess for which a process takes its ancestors with it. A cgroup would have stopped it
	// at the limit; here it has had the memory, so what started it must not succeed.
	farOver = 40 << 20
	// forgiven is left out of the kernel's objects, whose sizes are taken at their worst.
	forgiven = 8 << 20
	// fastest is a thread's growth for each millisecond of CPU time, at the most. Filling TCP's buffers reaches 7 MiB.
	fastest = 10 << 20
	// Files outlast a kill. While they pass the limit by under fileExcess, a session has fileRoom to delete them.
	fileExcess, fileRoom = 24 << 20, 16 << 20
	// filterBytes is the most that a seccomp filter takes.
	filterBytes = 128 << 10

	shortestPause, longestPause = time.Millisecond, 10 * time.Millisecond
	// longSurvey is more than a reader of the count should wait.
	longSurvey = 10 * time.Millisecond
	// surveyLife is how long a survey stands for a sandbox that is far from its limit, if it was not long.
	surveyLife = 500 * time.Millisecond
)

// A Census counts one sandbox's memory. Set its fields before the program starts.
type Census struct {
	Tracer *tracer.Tracer
	Limit  int64
	// Program is the first process. If it is an Agent it is killed last.
	Program int
	Agent   bool
	// Tmpfs are directories of the file systems in memory that the sandbox can write, one for each.
	Tmpfs []int
	// IPC are the IPCFiles, opened in the sandbox.
	IPC []int
	// OwnNetwork says that every socket in the sandbox's network namespace is the sandbox's.
	OwnNetwork bool

	// latest is the last sample's Count, and slow says that the last survey was long.
	latest atomic.Pointer[Count]
	slow   atomic.Bool
	room   atomic.Int64

	mu      sync.Mutex
	closed  bool
	timer   *time.Timer
	pause   time.Duration // that the sandbox's threads need to go far over the limit
	count   Count
	given   int64 // the files that were there at the start
	shared  sharedMappings
	filters int64
	passage passage
	pins    pins
	effort  effort
	// mostMapped is the most that one process has had resident of files and shared memory.
	mostMapped int64

	sampledAt  time.Duration // by the sandbox's CPU time
	surveyedAt time.Duration
	surveyed   survey
	stale      time.Time // when the last survey is too old to report
	headroom   int64     // at the last survey
}

// A Count is what a sample found.
type Count struct {
	// Resident and Held are meter.Reading's MemoryBytes and HeldBytes.
	Resident, Held int64
	Threads        int64
	Kills          int64
	// Effort is the CPU time that the sandbox has made the Census spend, beyond what is free.
	Effort time.Duration
}

// Begin samples from now until Close. The files that the sandbox has been given stay out of its count, as
// they would out of a cgroup's.
func (c *Census) Begin() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.given, c.headroom, c.pause = tmpfsBytes(c.Tmpfs), c.Limit, longestPause
	c.stale = time.Now().Add(surveyLife)
	c.latest.Store(&Count{Held: c.given})
	c.timer = time.AfterFunc(c.pause, func() {
		c.work(func() {
			if c.refresh(); !c.closed {
				c.timer.Reset(c.pause)
			}
		})
	})
}

// Give leaves out of the count the files that there are now, for a program that has been waiting for them.
func (c *Census) Give() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.given = tmpfsBytes(c.Tmpfs)
}

// work does some counting, under mu.
func (c *Census) work(count func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.effort.spend(count); c.effort.charged > c.count.Effort {
		c.count.Effort = c.effort.charged
		c.publish()
	}
}

// Close ends the use of the descriptors.
func (c *Census) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.timer.Stop()
}

// Stretch puts the limit extra bytes above Limit.
func (c *Census) Stretch(extra int64) { c.room.Store(extra) }

func (c *Census) limit() int64 { return c.Limit + c.room.Load() }

// Read returns a fresh count, or the latest where the sandbox has made counting slow: that must not put off
// its other limits.
func (c *Census) Read() Count {
	if !c.slow.Load() {
		c.work(c.refresh)
	}
	return *c.latest.Load()
}

// refresh costs next to nothing for a sandbox that has not run since the last sample.
func (c *Census) refresh() {
	if cpu := c.Tracer.CPU(); cpu != c.sampledAt || c.due(cpu) {
		c.sample()
	} else {
		c.pause = longestPause
	}
}

func (c *Census) due(cpu time.Duration) bool {
	return (cpu-c.surveyedAt).Milliseconds()*fastest >= c.headroom+farOver/2 || cpu != c.surveyedAt && time.Now().After(c.stale)
}

// peakedFarOver catches what came and went between two samples. The kernel's peak includes mapped files.
func (c *Census) peakedFarOver(p process) bool { return p.peak-c.mostMapped > c.limit()+farOver }

func (c *Census) sample() {
	if c.closed {
		return
	}
	c.sampledAt = c.Tracer.CPU()
	s := c.look(c.due(c.sampledAt))
	// Processes change while they are read, so it takes two surveys in a row to condemn one.
	if c.over(s) && !s.surveyed {
		s = c.look(true)
	}
	if c.over(s) {
		s = c.look(true)
	}
	defer c.publish()
	c.count.Resident, c.count.Held, c.count.Threads = s.resident, s.held+c.given, s.threads
	rate := fastest * max(1, min(s.threads, int64(runtime.NumCPU())))
	c.pause = min(max(time.Duration((c.limit()-s.held+farOver)/rate)*time.Millisecond, shortestPause), longestPause)
	for _, p := range s.processes {
		if c.peakedFarOver(p) {
			c.kill(s, p, true)
			return
		}
	}
	if !c.over(s) || len(s.processes) == 0 {
		return
	}
	c.count.Resident = max(s.resident, s.held)
	victim := slices.MaxFunc(s.processes, func(p, q process) int {
		return cmp.Or(cmp.Compare(c.rank(p), c.rank(q)), cmp.Compare(p.anonymous+p.shmem+p.tables, q.anonymous+q.shmem+q.tables))
	})
	far := s.held > c.limit()+farOver
	if c.rank(victim) > 0 || far || s.lasting > c.limit()+fileExcess {
		c.kill(s, victim, far)
		c.sampledAt = 0 // one may not be enough
	}
}

func (c *Census) publish() { c.latest.Store(new(c.count)) }

func (c *Census) over(s sample) bool {
	if c.Agent && s.lasting <= c.limit()+fileExcess {
		return s.held > max(c.limit(), s.lasting+fileRoom)
	}
	return s.held > c.limit()
}

// rank is zero for an agent, and one for any other process.
func (c *Census) rank(p process) int {
	if c.Agent && p.pid == c.Program {
		return 0
	}
	return 1
}

func (c *Census) kill(s sample, victim process, withAncestors bool) {
	doomed := []int{victim.pid}
	for p := victim; withAncestors && len(doomed) <= len(s.processes); {
		i := slices.IndexFunc(s.processes, func(q process) bool { return q.pid == p.parent })
		if i < 0 || c.rank(s.processes[i]) == 0 {
			break
		}
		p = s.processes[i]
		doomed = append(doomed, p.pid)
	}
	if withAncestors && !c.Agent {
		doomed = append(doomed, c.Program)
	}
	c.count.Kills++
	c.publish()                                   // first, or a death could be read before its cause
	for _, pid := range slices.Backward(doomed) { // parents first, or they could still finish
		c.Tracer.Kill(pid)
	}
}

// A sample is the sandbox at one moment, with the last survey's figures for what only a survey finds.
type sample struct {
	processes []process
	surveyed  bool
	threads   int64
	// held counts against the limit, and lasting is the part of it that no kill frees.
	resident, held, lasting int64
}

func (c *Census) look(thoroughly bool) (s sample) {
	var anonymous, largest, shmem, tables int64
	for _, pid := range c.Tracer.Processes() {
		p := readProcess(pid)
		s.processes, s.threads = append(s.processes, p), s.threads+p.threads
		anonymous, largest, shmem, tables = anonymous+p.anonymous, max(largest, p.anonymous), shmem+p.shmem, tables+p.tables
		c.mostMapped = max(c.mostMapped, p.mapped)
	}
	files := max(0, tmpfsBytes(c.Tmpfs)-c.given)
	besides := func() int64 {
		return tables + files + c.surveyed.ipc + c.shared.bytes() + max(0, c.surveyed.objects+c.filters-forgiven)
	}
	if s.surveyed = thoroughly; thoroughly {
		defer c.timeSurvey(time.Now())
		c.surveyedAt, c.surveyed = c.Tracer.CPU(), c.survey(s.processes)
		if len(s.processes) > 1 && anonymous+besides() > c.limit() {
			c.surveyed.countedTwice = max(0, anonymous-proportionalBytes(s.processes))
		}
	}
	anonymous = max(largest, anonymous-c.surveyed.countedTwice)
	s.held, s.lasting = anonymous+besides(), files+c.surveyed.ipc
	s.resident = min(anonymous+shmem, s.held+c.given)
	if thoroughly {
		c.headroom = max(0, c.limit()-s.held)
	}
	return s
}

func (c *Census) timeSurvey(start time.Time) {
	took := time.Since(start)
	c.slow.Store(took > longSurvey)
	c.stale = time.Now().Add(max(surveyLife, 50*took))
}

// A survey holds the bytes that only a thorough look finds.
type survey struct {
	// objects are the kernel's: mappings, open files, and the buffers of pipes and sockets.
	objects int64
	ipc     int64
	// countedTwice is in more than one process's resident size.
	countedTwice int64
}

func (c *Census) survey(processes []process) survey {
	s := survey{ipc: ipcBytes(c.IPC)}
	if len(processes) == 0 {
		return s
	}
	c.passage.begin()
	c.pins.begin()
	open := newDescriptors()
	var before sockets
	if c.OwnNetwork {
		before = readSockets(c.Program)
	}
	mapped := map[uint64]bool{}
	for _, p := range processes {
		// The kernel uses the links to dead ancestors again, unless other descendants need them.
		ancestors := min(c.Tracer.Ancestors(p.pid), 2*len(processes))
		s.objects += mappingBytes(p, int64(ancestors), mapped) + open.bytes(p)
		if s.objects > c.limit()+forgiven+farOver { // the sandbox can make a survey long, but no longer than this
			return s
		}
	}
	c.shared.keep(mapped)
	var closed int64
	if c.OwnNetwork {
		closed = closedSocketBytes(c.Program, before, open)
	}
	inPassage := open.inPassage || closed > 0 && hiddenUnixSocket(c.Program, open)
	s.objects += closed + c.passage.bytes(open, inPassage) + c.pins.within(open.buffers+closed)
	return s
}
