package agent

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/xtaci/smux"
	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/base/quick"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/link"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

type agent struct {
	mux *uplink
	// link holds the descriptors that lead to the host.
	link  [2]int
	setup wire.Setup
	// chores run on the one thread that touches files.
	chores chan func()
	doors  doors
	dialed dialed
	// watches counts those in progress.
	watches atomic.Int32
	// addedUsed is when a connection to an address that was added to the loopback last closed.
	addedUsed atomic.Pointer[time.Time]

	// freezing is held, before mu, by whoever makes or ends the freezer.
	freezing sync.Mutex

	// mu is held across a fork, so that no child is reaped before it is known.
	mu       sync.Mutex
	commands map[uint32]*command
	// fullTables counts the times that the process limit was seen to be met, and diskUsed is the last sum seen.
	fullTables, diskUsed int64
	// freezer is nil unless the code is frozen.
	freezer *freezer
	lastID  uint32
	endings []ending
	// inherited is what the cgroup had counted when the sandbox was restored.
	inherited wire.Usage
}

func (a *agent) onGVisor() bool { return a.setup.ForksCountOnly }

func run() error {
	a := &agent{chores: make(chan func()), commands: map[uint32]*command{}}
	if err := protect(); err != nil {
		return err
	}
	stream, err := a.takeLink()
	if err != nil {
		return err
	}
	resumable := len(os.Args) > 1 && os.Args[1] == Resumable
	if resumable {
		stream = link.Over(stream)
	}
	a.mux = &uplink{in: bufio.NewReader(stream), out: stream}
	if err := a.greet(func(req wire.Request) wire.Reply { return reply(a.prepare(req.Setup)) }); err != nil {
		return err
	}
	defer killDescendants(everyone)
	if resumable || a.setup.Kept && (a.setup.DiskBytes > 0 || a.countsTasks()) {
		go a.inspectUnasked()
	}
	for {
		switch s, err := a.mux.AcceptStream(); {
		case err == nil:
			go a.serve(s)
		case !errors.Is(err, errRestored):
			return nil // the host has gone, which is how every agent ends
		default:
			if err := a.greet(a.rejoin); err != nil {
				return err
			}
		}
	}
}

// protect keeps the code from tracing the agent, opening its descriptors or ending it by accident, and
// makes the code's orphans the agent's children.
func protect() error {
	inherited, _ := os.ReadDir("/proc/self/fd") // before it belongs to root
	for _, entry := range inherited {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			unix.CloseOnExec(fd)
		}
	}
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("becoming non-dumpable: %w", err)
	}
	if os.Getpid() != 1 {
		if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
			return fmt.Errorf("becoming a subreaper: %w", err)
		}
	}
	signal.Ignore(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGABRT, unix.SIGPIPE,
		unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU)
	// These are caught and dropped when they are sent. A real fault still ends the agent.
	signal.Notify(make(chan os.Signal, 1), unix.SIGILL, unix.SIGTRAP, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGSYS, unix.SIGSTKFLT)
	runtime.GOMAXPROCS(1)
	debug.SetMemoryLimit(MemoryBytes * 3 / 4)
	return nil
}

// takeLink moves stdin and stdout to descriptors that the poller waits on and no command inherits.
func (a *agent) takeLink() (io.ReadWriteCloser, error) {
	for i := range a.link {
		fd, err := unix.FcntlInt(uintptr(i), unix.F_DUPFD_CLOEXEC, firstPrivateFD)
		if err == nil {
			err = unix.SetNonblock(fd, true)
		}
		if err != nil {
			return nil, fmt.Errorf("taking over descriptor %d: %w", i, err)
		}
		a.link[i] = fd
	}
	in, out := os.NewFile(uintptr(a.link[0]), "stdin"), os.NewFile(uintptr(a.link[1]), "stdout")
	return struct {
		io.Reader
		io.Writer
		io.Closer
	}{quick.On(in), quick.On(out), out}, nil
}

func (a *agent) greet(answer func(wire.Request) wire.Reply) error {
	if err := a.mux.connect(); err != nil {
		return err
	}
	s, err := a.mux.AcceptStream()
	if err != nil {
		return fmt.Errorf("waiting for brig on stdin: %w", err)
	}
	defer s.Close()
	var req wire.Request
	if err := wire.NewReader(s).Receive(&req); err != nil {
		return fmt.Errorf("reading brig's greeting: %w", err)
	}
	said := answer(req)
	if said.Error != "" {
		err = errors.New(said.Error)
	}
	return errors.Join(err, wire.Send(s, said))
}

func (a *agent) prepare(setup *wire.Setup) error {
	if setup == nil || setup.Version != wire.Version {
		return fmt.Errorf("this agent speaks version %d, and belongs to another release of brig: run \"brig setup\" again", wire.Version)
	}
	a.setup = *setup
	unix.Umask(0o022)
	if err := os.Chdir(setup.WorkDir); err != nil {
		return err
	}
	for i, address := range setup.Listen {
		if err := a.listen(i, address); err != nil {
			return err
		}
	}
	if setup.Doors != nil {
		if err := a.openNetwork(setup.Doors); err != nil {
			return err
		}
	}
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, unix.SIGCHLD)
	go a.reap(deaths)
	if err := a.startChores(); err != nil {
		return err
	}
	if a.sharesTasks() { // otherwise the code has a process limit of its own
		startThreads()
	}
	return nil
}

func (a *agent) serve(s *smux.Stream) {
	defer s.Close()
	in := wire.NewReader(lasting{s})
	var req wire.Request
	if in.Receive(&req) != nil {
		return
	}
	var answer wire.Reply
	switch req.Op {
	case wire.Start:
		a.runCommand(s, in, req)
		return
	case wire.Adopt:
		a.adopt(s, in, req.ID)
		return
	case wire.Stdin:
		a.feed(req.ID, s, in)
		return
	case wire.Read:
		a.readFile(s, req.Path)
		return
	case wire.Connect:
		a.connect(s, req.Port)
		return
	case wire.Drop:
		a.dialed.drop(req.ID)
	case wire.Watch:
		answer = reply(a.watch(s, req.Path, req.Recursive))
	case wire.Write:
		answer = reply(a.writeFile(req.Path, req.Mode, in))
	case wire.Export:
		answer = reply(a.export(s, req.Path))
	case wire.Import:
		answer = reply(a.importLayer(in))
	case wire.List:
		answer = reply(a.list(s, req.Path))
	case wire.Stat, wire.MakeDir, wire.Move, wire.Remove:
		a.chore(func() { answer = alter(req) })
	case wire.Resolve:
		a.chore(func() {
			name, err := resolve(req.Path)
			answer = reply(err)
			answer.Path = name
		})
	case wire.Signal:
		answer = reply(a.signal(req.ID, req.Signal))
	case wire.Resize:
		answer = reply(a.resize(req.ID, req.Terminal))
	case wire.Spread:
		a.spread(unix.Signal(req.Signal))
	case wire.Freeze:
		answer = reply(a.freeze())
	case wire.Thaw:
		answer = reply(a.thaw(req.Machine))
	case wire.Kill:
		a.kill(req.ID)
	case wire.Measure:
		answer.Usage = a.measure()
	case wire.Inspect:
		answer.Usage = a.inspect()
	case wire.Shed:
		answer = reply(a.shed())
	default:
		answer = reply(fmt.Errorf("unknown operation %q", req.Op))
	}
	_ = wire.Send(s, answer) // a host that has stopped listening needs no answer
}

func reply(err error) wire.Reply {
	if err == nil {
		return wire.Reply{}
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	return wire.Reply{Error: err.Error(), Errno: int(errno)}
}
