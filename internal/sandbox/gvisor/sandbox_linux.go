//go:build amd64 || arm64

package gvisor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/jail/brake"
	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/sandbox/guest"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
)

// A sandbox is one `runsc run`. The agent exits when its pipes close, and runsc with it, so none outlives brig.
type sandbox struct {
	*machine
	dir    string
	group  *cgroup.Group
	cmd    *exec.Cmd
	stderr runtimes.Tail
	exited chan struct{}
	box    *guest.Box
	// bound lists where the host's files appear inside.
	bound []string
	// room is what the memory limit has been raised by.
	room struct {
		sync.Mutex
		input, saving int64
	}
	// writable is nil for a read-only root.
	writable *runtimes.Writable
}

// pidFile names the process that is gVisor's kernel.
const pidFile = "pid"

func (s *sandbox) id() string { return filepath.Base(s.dir) }

func (s *sandbox) arguments(command ...string) []string {
	return slices.Concat(s.flags, []string{"--root=" + filepath.Join(s.dir, "state")}, command, []string{s.id()})
}

// stretch changes one part of the room.
func (s *sandbox) stretch(part *int64, bytes int64) error {
	s.room.Lock()
	defer s.room.Unlock()
	*part = bytes
	return s.group.Stretch(s.room.input + s.room.saving)
}

func (p *gvisor) start(ctx context.Context, spec provider.Spec) (*sandbox, error) {
	m, err := p.machine.Get(p.find)
	if err != nil {
		return nil, err
	}
	s := &sandbox{machine: m, dir: filepath.Join(m.lease.Dir, "brig-"+strings.ToLower(rand.Text()[:12])), group: &cgroup.Group{}}
	memory, tasks, options := runtimes.GVisorLimits(spec)
	saver, restored := s.saver(options), spec.Restore.Dir != ""
	var note runtimes.Note
	if restored {
		if note, err = saver.runtime().Open(spec.Restore); err != nil {
			return nil, err
		}
	}
	from, to, err := s.launch(spec, cgroup.Limits{MemoryBytes: memory, Processes: tasks})
	if err != nil {
		return nil, errors.Join(err, s.remove())
	}
	above, processes := &runtimes.Above{Meter: s.group, GVisor: true}, newTree(s.cmd.Process.Pid)
	if !runtimes.HasCgroups(m.cgroups) {
		above.Meter, options.SampleMemory, options.Ceiling = processes, true, spec.Limits.MemoryBytes+guest.MemoryBytes+runtimes.SamplingBytes
	}
	options.Meter, saver.above = above, above
	options.Room = func(bytes int64) error { return s.stretch(&s.room.input, bytes) }
	if canRestore() {
		options.Save = saver.save
	}
	if s.writable != nil {
		options.Layer, options.UID = s.writable, s.writable.User()
	}
	if spec.Network != nil {
		runtimes.Widen(from, to)
	}
	options.Died = s.whyDied
	byStopping := &brake.Brake{CPU: processes.cpu, Hold: processes.hold}
	options.Yield = func(yield bool) {
		if !s.group.Yield(yield) {
			byStopping.Yield(yield)
		}
	}
	options.Destroy = func() error {
		s.kill()
		p.cleaner.Go(s.remove)
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, runtimes.StartTime, errors.New("it did not start in time"))
	defer cancel()
	if s.box, err = guest.Connect(ctx, guest.Join(from, to), options); err != nil && restored {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%s gave no gVisor sandbox (%w): install a working runsc, or set `platform` under [gvisor]", m.runsc, err)
	}
	if !runtimes.HasCgroups(m.cgroups) && !processes.complete() {
		return nil, errors.Join(fmt.Errorf("the memory of %s cannot be read through /proc: %s", m.runsc, runtimes.CgroupAdvice(m.cgroups, name)), s.box.Close())
	}
	if !restored {
		above.Zero()
		return s, nil
	}
	if err := saver.check(note); err != nil {
		return nil, errors.Join(err, s.box.Close())
	}
	above.Inherit(note.Levels)
	return s, nil
}

// launch returns the pipes from and to the agent.
func (s *sandbox) launch(spec provider.Spec, limits cgroup.Limits) (from, to *os.File, err error) {
	if err := s.writeBundle(spec); err != nil {
		return nil, nil, err
	}
	group, err := s.cgroups.New(limits)
	if err != nil {
		return nil, nil, err
	}
	s.group = group
	from, stdout, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer stdout.Close()
	stdin, to, err := os.Pipe()
	if err != nil {
		return nil, nil, errors.Join(err, from.Close())
	}
	defer stdin.Close()

	command := []string{"run"}
	if spec.Restore.Dir != "" {
		command = []string{"restore", "--image-path=" + spec.Restore.Dir}
	}
	cmd := exec.Command(s.runsc, s.arguments(append(command, "--bundle="+s.dir, "--pid-file="+filepath.Join(s.dir, pidFile))...)...)
	cmd.Env, cmd.Dir = []string{"PATH=" + provider.Path}, "/"
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = stdin, stdout, &s.stderr, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Unshareflags = syscall.CLONE_NEWNS // some releases leave a mount in their state directory
	}
	line, holder, err := os.Pipe()
	if err != nil {
		return nil, nil, errors.Join(err, from.Close(), to.Close())
	}
	defer line.Close()
	cmd.ExtraFiles = []*os.File{line}
	if s.writable != nil {
		s.writable.Enter(cmd, filepath.Join(s.dir, "root"))
	}
	if err := s.group.Start(cmd); err != nil {
		return nil, nil, errors.Join(err, from.Close(), to.Close(), holder.Close())
	}
	killOnHangUp(line, cmd.Process.Pid)
	s.cmd, s.exited = cmd, make(chan struct{})
	go func() {
		_ = cmd.Wait() // what it printed says more than its status
		holder.Close()
		close(s.exited)
	}()
	return from, to, nil
}

// killOnHangUp has the kernel kill a process that holds a pipe's reading end when the other end closes. A
// sandbox that is stopped to yield would not notice that brig has died.
func killOnHangUp(line *os.File, pid int) {
	for _, setting := range [][2]int{{unix.F_SETOWN, pid}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
		_, _ = unix.FcntlInt(line.Fd(), setting[0], setting[1]) // it fails only if the process has gone
	}
}

func (s *sandbox) whyDied() (brig.Limit, error) {
	if r, err := s.group.Totals(); err == nil && r.OutOfMemory > 0 {
		return brig.LimitMemory, nil
	}
	select {
	case <-s.exited:
	case <-time.After(time.Second):
	}
	return "", s.stderr.Err("runsc")
}

// kill needs no cgroup: gVisor's kernel is set to die with the runsc that waits for it.
func (s *sandbox) kill() {
	_ = s.cmd.Process.Kill()
	s.group.Kill()
}

func (s *sandbox) remove() error {
	if s.writable == nil {
		_ = os.RemoveAll(filepath.Join(s.dir, "root")) // while runsc dies; what fails here is tried again
	}
	if s.cmd != nil {
		<-s.exited
	}
	s.writable.Close()
	return errors.Join(s.group.Remove(), os.RemoveAll(s.dir))
}
