//go:build linux && (amd64 || arm64)

package jail

import (
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/brake"
	"github.com/brig-sandbox/brig/internal/jail/census"
	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/jail/meter"
	"github.com/brig-sandbox/brig/internal/jail/script"
	"github.com/brig-sandbox/brig/internal/jail/tracer"
)

// tamper lets a test break a step.
var tamper func(*script.Script)

// A Sandbox is built or being built. Ready, Dir, Exec and Wait belong to one goroutine at a time; the
// other methods may be called from any.
type Sandbox struct {
	// Pid is process 1's id on the host.
	Pid int

	launch    *launch
	first     *script.Script
	execution *execution
	pidfd     int
	release   func() // gives the uid back

	// What the notes have said so far.
	mounted, parked bool
	ended           *note
	failure         error
	// A Held program has sent process 1's timer, and StartClocks was called at released.
	timer    []int
	released unix.Timespec

	// inUse keeps Close from taking the descriptors from under a call that is waiting for a note.
	inUse sync.Mutex

	mu         sync.Mutex
	socket     int     // -1 once closed
	polled     *polled // the socket, in a supervisor that has many
	group      *cgroup.Group
	dir, proc  int
	tmpfs, ipc []int // for the census
	program    int   // process 2's id on the host, once it is parked
	setupCPU   time.Duration
	killed     bool
	tracer     *tracer.Tracer
	census     *census.Census
	evictions  evictions
	last       meter.Reading
	// evictedLast says that of the kills for memory, the latest was not for the sandbox's own limit.
	evictedLast bool
	// firstOnly is the Program's FirstProcessCPU.
	firstOnly bool
	// flooded is one once addConnections has ended the sandbox, and room is the last Stretch.
	flooded, room int64
	stretched     bool

	brake brake.Brake
}

// Start begins to build a sandbox, and returns without waiting. Its error is a *SetupError.
func Start(spec Spec) (*Sandbox, error) {
	if spec.Filter != nil || spec.adjustsNetwork() {
		spec.Spares = nil // network.untouched rests on the default filter and settings
	}
	s := newSandbox(spec)
	if s.launch.canInherit() {
		if s.launch.parent = spec.Spares.parent(&spec); s.launch.parent != nil {
			if s.startCopy() {
				return s, nil
			}
			s.Close()
			s = newSandbox(spec)
		}
	}
	if err := s.start(); err != nil {
		s.Close()
		if _, ok := errors.AsType[*SetupError](err); !ok {
			err = &SetupError{Step: "start a sandbox", Err: err}
		}
		return nil, err
	}
	return s, nil
}

func newSandbox(spec Spec) *Sandbox {
	s := &Sandbox{socket: -1, pidfd: -1, dir: -1, proc: -1, group: &cgroup.Group{}}
	s.launch = &launch{spec: &spec, privileged: Privileged()}
	s.prepareBrake()
	return s
}

// startCopy reports whether the sandbox could begin as a copy of its parent. Where it cannot, building it
// whole either works or says why.
func (s *Sandbox) startCopy() bool {
	p := s.launch.parent
	err := s.start()
	if p.proven.Load() {
		return err == nil
	}
	if err != nil || s.Ready() != nil {
		p.retire()
		return false
	}
	p.proven.Store(true)
	return true
}

func (s *Sandbox) start() (err error) {
	l := s.launch
	if l.privileged && !l.spec.ShareNetwork && !l.networkFirst() {
		l.network = l.spec.Spares.network()
	}
	if err := s.chooseUser(); err != nil {
		return err
	}
	if l.spec.GrowingStack {
		stackCeiling()
	}
	if l.parent != nil {
		return s.inherit()
	}
	if err := s.spawn(unix.CLONE_NEWPID); err != nil {
		return err
	}
	code, err := l.link()
	if err != nil {
		return err
	}
	return s.supply(code)
}

// supply sends process 1 its script, and all that the script takes.
func (s *Sandbox) supply(code []byte) (err error) {
	l := s.launch
	if err := s.send(code, nil); err != nil {
		return err
	}
	if err := s.sendFDs(l.trees()); err != nil {
		return err
	}
	// Waiting first leaves this CPU to process 1. The cgroup is made while that builds the root.
	if l.network != nil {
		if err = l.network.made(); err == nil {
			err = s.sendFDs([]int{l.network.fd})
		}
		if err != nil {
			return err
		}
	}
	group, err := l.spec.Spares.group(l.spec.Cgroups, l.spec.Limits)
	if err != nil {
		return err
	}
	s.group = group
	doors, err := group.Doors()
	if err != nil {
		return err
	}
	if err := s.sendFDs(doors); err != nil || l.spec.Root == nil || !l.privileged {
		return err
	}
	return s.sendFDs([]int{l.spec.Root.Users})
}

func (s *Sandbox) chooseUser() (err error) {
	l := s.launch
	switch {
	case !l.privileged:
		l.uid, l.gid = os.Geteuid(), os.Getegid()
	case l.spec.HostUID == 0 && l.spec.HostGID == 0:
		l.uid, s.release, err = LeaseUID(l.spec.UIDBase)
		l.gid = l.uid
	case l.spec.HostUID <= 0 || l.spec.HostGID <= 0:
		return errors.New("a sandbox cannot run as root's user or group")
	default:
		l.uid, l.gid = l.spec.HostUID, l.spec.HostGID
	}
	return err
}

func (s *Sandbox) spawn(flags uint64) error {
	stub, err := script.Stub()
	if err != nil {
		return err
	}
	theirs, err := s.connect()
	if err != nil {
		return err
	}
	defer unix.Close(theirs)
	what := "make a pid namespace"
	if !s.launch.privileged {
		flags, what = flags|unix.CLONE_NEWUSER, "make a user namespace"
	}
	pid, pidfd, first, err := script.Spawn(flags, func(first *script.Script) { s.launch.enterStub(first, theirs, stub) })
	if err != nil {
		return &SetupError{Step: what, Err: err}
	}
	s.Pid, s.pidfd, s.first = pid, pidfd, first
	return nil
}

// Ready waits until the sandbox is built, and parked.
func (s *Sandbox) Ready() error {
	s.inUse.Lock()
	defer s.inUse.Unlock()
	return s.until(func() bool { return s.parked })
}

// Owner returns the ids that the program has on the host.
func (s *Sandbox) Owner() (uid, gid int) { return s.launch.uid, s.launch.gid }

// Stretch puts the memory limit that much above the Spec's.
func (s *Sandbox) Stretch(extraBytes int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.room, s.stretched = extraBytes, true; s.census != nil {
		s.census.Stretch(extraBytes)
	}
	return s.group.Stretch(extraBytes)
}

// Signal sends a signal to the program's process group. Use Kill for SIGKILL.
func (s *Sandbox) Signal(sig unix.Signal) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.socket < 0 || sig == unix.SIGKILL || sig == unix.SIGSTOP { // these two would reach process 1
		return unix.EINVAL
	}
	return unix.Kill(-s.Pid, sig)
}

// Kill asks process 1 to kill everything and to report. It does not block.
func (s *Sandbox) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.killed = true; s.socket >= 0 {
		_ = unix.Shutdown(s.socket, unix.SHUT_WR)
	}
}

// Close kills the sandbox, and returns when nothing is left of it.
func (s *Sandbox) Close() error {
	s.Kill()
	s.brake.Yield(false)
	s.inUse.Lock()
	defer s.inUse.Unlock()
	s.bury()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.census != nil {
		s.census.Close()
	}
	if s.polled != nil {
		s.polled.file.Close()
		s.socket, s.polled = -1, nil
	}
	closeAll(slices.Concat([]int{s.socket, s.dir, s.proc}, s.tmpfs, s.ipc, s.timer)...)
	s.socket, s.pidfd, s.dir, s.proc, s.tmpfs, s.ipc, s.timer = -1, -1, -1, -1, nil, nil, nil
	if s.failure == nil {
		s.failure = os.ErrClosed
	}
	if s.stretched {
		s.launch.spec.Spares = nil // the group's limit may not be the one that it goes by
	}
	err := s.launch.spec.Spares.giveBack(s.launch.network, s.group)
	s.launch.network, s.group = nil, &cgroup.Group{}
	if s.release != nil {
		s.release()
		s.release = nil
	}
	return err
}

// bury kills process 1, and waits while the kernel takes its namespaces apart.
func (s *Sandbox) bury() {
	if s.pidfd < 0 {
		return
	}
	_ = unix.PidfdSendSignal(s.pidfd, unix.SIGKILL, nil, 0)
	if s.polled == nil {
		defer unix.Close(s.pidfd)
	} else {
		p := poll(s.pidfd)
		defer p.file.Close()
		p.await(time.Time{})
	}
	for unix.Waitid(unix.P_PIDFD, s.pidfd, new(unix.Siginfo), unix.WEXITED, nil) == unix.EINTR {
	}
}

func closeAll(fds ...int) {
	for _, fd := range fds {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
}
