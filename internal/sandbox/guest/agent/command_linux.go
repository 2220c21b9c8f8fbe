package agent

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/base/quick"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// A command is a program that the host started. The agent's mu guards pid, exit, signalled and orphan.
type command struct {
	id   uint32
	pid  int
	exit *wire.Exit
	// stdin is the agent's end of a pipe, and spooled the file that stands in its place. The agent holds that
	// until the command ends, or the code could free it and take its room.
	stdin, spooled *os.File
	relay          *relay
	// channel is the agent's end of descriptor 3.
	channel *os.File
	// terminal is the program's end of one.
	terminal *os.File
	host     *tether
	// feeding and telling make a host's input to stdin and to the channel wait for the last host's.
	feeding, telling sync.Mutex

	// orphan is set in a restored sandbox, until the command is adopted or abandoned.
	signalled, orphan bool
}

// tag marks a command's descendants, even those that leave its session and lose their parent. It is their
// RLIMIT_RSS, which is inherited, shows in /proc and limits nothing.
func (c *command) tag() int64 { return firstTag + int64(c.id) }

const firstTag = 1 << 60

func (a *agent) runCommand(s io.ReadWriteCloser, in *wire.Reader, req wire.Request) {
	c := &command{id: req.ID, host: newTether(s)}
	defer a.forget(c)
	err := a.start(c, req.Command, wire.NewReader(s))
	if failed, ok := errors.AsType[*cannotRun](err); ok {
		_ = wire.Send(s, wire.Reply{})
		_, _ = s.Write(wire.Append(nil, wire.Stderr, fmt.Appendf(nil, "brig: %v\n", failed)))
		_ = wire.Send(s, wire.Reply{Exit: &wire.Exit{Code: failed.code()}})
		return
	}
	if sendErr := wire.Send(s, reply(err)); err != nil || sendErr != nil {
		a.kill(c.id)
		return
	}
	go c.listen(s, in)
	if err := c.relay.untilExit(c.host); err != nil {
		a.kill(c.id)
		return
	}
	if req.Command.UntilOutputEnds && a.linger(c, c.host) != nil {
		a.kill(c.id)
		return
	}
	if !a.setup.Kept {
		a.countTasks()
		killDescendants(everyone)
	}
	a.mu.Lock()
	exit := *c.exit
	a.mu.Unlock()
	c.spooled.Close()
	exit.DiskFull = a.diskFull() || a.pastDiskLimit()
	a.mu.Lock()
	a.remember(c.id, exit)
	a.mu.Unlock()
	if c.relay.flush(c.host) == nil {
		_ = wire.Send(c.host, wire.Reply{Exit: &exit})
	}
}

// listen takes what a host sends on the command's stream.
func (c *command) listen(s io.ReadCloser, in io.Reader) {
	c.passChannel(in)
	if _, err := io.Copy(io.Discard, in); !errors.Is(err, errRestored) {
		closeWhenAbandoned(s)
	}
}

// passChannel writes in, of which nil is empty, to descriptor 3. That stays open for a restored sandbox's next host.
func (c *command) passChannel(in io.Reader) {
	if c.channel == nil {
		return
	}
	c.telling.Lock()
	defer c.telling.Unlock()
	if in != nil {
		if _, err := io.Copy(quick.On(c.channel), in); errors.Is(err, errRestored) {
			return
		}
	}
	shutDownWrites(c.channel)
}

// start connects c's descriptors and launches it.
func (a *agent) start(c *command, spec *wire.Command, input io.Reader) (err error) {
	if spec == nil || len(spec.Argv) == 0 {
		return errors.New("there is no program to start")
	}
	if spec.StdinFile {
		if c.spooled, err = spool(input); err != nil {
			return err
		}
	}
	if c.relay, err = newRelay(); err != nil {
		return err
	}
	c.relay.hangUp = spec.HangUp
	var who identity
	if who, err = a.identify(spec); err != nil {
		return err
	}
	var theirs []int
	defer func() {
		for _, fd := range theirs {
			unix.Close(fd)
		}
	}()
	if spec.Terminal != nil {
		if theirs, err = c.openTerminal(*spec.Terminal, who); err != nil {
			return err
		}
	} else if !spec.Stdin {
		fd, err := c.openInput()
		if err != nil {
			return fmt.Errorf("opening stdin: %w", err)
		}
		theirs = append(theirs, fd)
	}
	for fd := len(theirs); fd < 3; fd++ {
		var pipe [2]int
		if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
			return err
		}
		if a.setup.UID != 0 {
			_ = unix.Fchown(pipe[0], who.uid, who.gid) // only opening /dev/stdout needs it
		}
		if fd == 0 {
			theirs = append(theirs, pipe[0])
			c.stdin, err = pollable(pipe[1])
		} else {
			theirs = append(theirs, pipe[1])
			err = c.relay.watch(pipe[0], wire.Stdout+wire.Kind(fd-1))
		}
		if err != nil {
			return err
		}
	}
	if spec.Channel {
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		theirs = append(theirs, pair[1])
		if err := c.relay.watch(pair[0], wire.Data); err != nil {
			return err
		}
		writer, err := unix.FcntlInt(uintptr(pair[0]), unix.F_DUPFD_CLOEXEC, firstPrivateFD)
		if err != nil {
			return err
		}
		c.channel = os.NewFile(uintptr(writer), "channel")
	}
	return a.launch(c, spec, who, theirs)
}

func pollable(fd int) (*os.File, error) {
	err := unix.SetNonblock(fd, true)
	return os.NewFile(uintptr(fd), "pipe"), err
}

func shutDownWrites(socket *os.File) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_WR) })
	}
}

// forget releases a command that has ended. What its leftover descendants print is thrown away, because a
// closed pipe would kill them.
func (a *agent) forget(c *command) {
	a.mu.Lock()
	delete(a.commands, c.id)
	a.mu.Unlock()
	close(c.host.ended)
	c.stdin.Close()
	c.channel.Close()
	c.terminal.Close()
	c.spooled.Close()
	if c.relay != nil {
		go c.relay.discard()
	}
}

func (a *agent) signal(id uint32, signal int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	c := a.commands[id]
	a.stopLingering(id)
	if c == nil || c.exit != nil {
		return nil
	}
	return unix.Kill(-c.pid, unix.Signal(signal))
}

// kill ends a command and its descendants, also after the command itself has ended.
func (a *agent) kill(id uint32) {
	tag, leader := (&command{id: id}).tag(), -1
	a.mu.Lock()
	defer a.mu.Unlock() // until then no pid is reaped here, and so none is used again
	a.stopLingering(id)
	if c := a.commands[id]; c != nil && c.exit == nil {
		leader = c.pid
		_ = unix.Kill(-leader, unix.SIGSTOP)
		defer func() { _, _ = unix.Kill(-leader, unix.SIGKILL), unix.Kill(leader, unix.SIGKILL) }()
	}
	killDescendants(func(p process) bool { return p.tag == tag || p.session == leader })
}

func (a *agent) reap(deaths <-chan os.Signal) {
	for range deaths {
		a.mu.Lock()
		for a.reapOne() {
		}
		a.mu.Unlock()
	}
}

func (a *agent) reapOne() bool {
	var status unix.WaitStatus
	var usage unix.Rusage
	pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, &usage)
	if pid <= 0 {
		return errors.Is(err, unix.EINTR)
	}
	if a.freezer.notice(pid, status); status.Stopped() {
		return true
	}
	for _, c := range a.commands {
		if c.pid == pid && c.exit == nil {
			// The kernel adds up resident pages in batches, and says zero of a program that has not filled one.
			c.exit = &wire.Exit{PeakBytes: max(int64(usage.Maxrss)<<10, int64(os.Getpagesize()))} //nolint:unconvert // 32 bits on some systems
			if status.Signaled() {
				c.exit.Signal = int(status.Signal())
			} else {
				c.exit.Code = status.ExitStatus()
			}
			c.relay.exited()
		}
	}
	return true
}
