package e2bapi

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/e2b/envd"
)

// maxEnded is how many of a sandbox's commands still tell their exit codes to whoever connects late.
const maxEnded = 64

// noteAfter is how long a command runs before its tag and its timeout go into the session's labels.
const noteAfter = time.Second

// A process is a command, which lasts until its stdout and stderr are closed. As at E2B, output that nobody
// is connected to is lost.
type process struct {
	envd.StartRequest
	id int
	// deadline, if set, is when it is killed.
	deadline time.Time
	timedOut atomic.Bool

	handle brig.Handle

	mu        sync.Mutex
	listeners []*listener

	// One of exit and err is set before done is closed.
	exit *envd.Exit
	err  error
	done chan struct{}
}

// A listener is a stream that follows a process. A slow one holds the process up.
type listener struct {
	messages chan []byte
	left     chan struct{}
}

func (p *process) listen() (l *listener, leave func()) {
	l = &listener{make(chan []byte), make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listeners = append(p.listeners, l)
	return l, func() {
		close(l.left)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.listeners = slices.DeleteFunc(p.listeners, func(other *listener) bool { return other == l })
	}
}

type writerFunc func([]byte)

func (w writerFunc) Write(data []byte) (int, error) { w(data); return len(data), nil }

// wait publishes the output until the command ends.
func (p *process) wait() (*brig.Process, error) {
	if p.PTY != nil {
		return p.handle.Wait(writerFunc(func(data []byte) { p.publish(envd.Output{PTY: data}) }), nil)
	}
	return p.handle.Wait(
		writerFunc(func(data []byte) { p.publish(envd.Output{Stdout: data}) }),
		writerFunc(func(data []byte) { p.publish(envd.Output{Stderr: data}) }),
	)
}

func (p *process) publish(out envd.Output) {
	p.mu.Lock()
	listeners := slices.Clone(p.listeners)
	p.mu.Unlock()
	message := event(envd.Event{Data: &out})
	for _, l := range listeners {
		select {
		case l.messages <- message:
		case <-l.left:
		}
	}
}

func event(e envd.Event) []byte { return envd.Envelope(envd.Reply{Event: e}) }

func (s *sandbox) send(ctx context.Context, p *process, in envd.Input) error {
	if len(in.PTY) > 0 && p.PTY == nil {
		return fault.Refuse(brig.ErrInvalidRequest, "process %d has no terminal: send to its stdin", p.id)
	}
	_, err := s.Attach(ctx, p.id).Write(append(in.Stdin, in.PTY...))
	if errors.Is(err, brig.ErrInvalidRequest) {
		return fault.New(brig.ErrInvalidRequest, "the stdin of process %d is closed: start a command with stdin enabled", p.id)
	}
	return err
}

// watch follows a command to its end, or until its session is paused.
func (s *sandbox) watch(p *process) {
	if !p.deadline.IsZero() {
		defer time.AfterFunc(time.Until(p.deadline), func() {
			p.timedOut.Store(true)
			_ = p.handle.Signal(sigKill) // it may have just ended
		}).Stop()
	}
	if p.Tag != "" || !p.deadline.IsZero() {
		defer time.AfterFunc(noteAfter, func() {
			if s.alive() && s.described().State == brig.Running {
				_ = s.save(s.own, nil) // a later save has it too
			}
		}).Stop()
	}
	ended, err := p.wait()
	s.retire(p, ended, err)
}

// adopt takes over the commands that the session had before a pause or a restart, or from a snapshot.
func (s *sandbox) adopt(ctx context.Context) error {
	all, err := s.Processes(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = true
	for _, found := range all {
		same := func(p *process) bool { return p.id == found.ID }
		if len(found.Argv) == 0 || slices.ContainsFunc(s.processes, same) {
			continue
		}
		p := &process{id: found.ID, done: make(chan struct{})}
		if s.ended = slices.DeleteFunc(s.ended, same); !found.Running {
			p.exit = exitOf(&found)
			s.ended = append(s.ended[max(0, len(s.ended)-maxEnded+1):], p)
			close(p.done)
			continue
		}
		p.Process, p.handle = envd.Command{Cmd: found.Argv[0], Args: found.Argv[1:]}, s.Attach(s.own, found.ID)
		if found.Terminal {
			p.PTY = &envd.PTY{}
		}
		if i := slices.IndexFunc(s.Commands, func(c notedCommand) bool { return c.ID == p.id }); i >= 0 {
			p.Tag, p.deadline = s.Commands[i].Tag, s.Commands[i].Deadline
		}
		s.processes = append(s.processes, p)
		go s.watch(p)
	}
	return nil
}

func exitOf(ended *brig.Process) *envd.Exit {
	exit := &envd.Exit{ExitCode: ended.ExitCode, Exited: true, Status: "exit status " + strconv.Itoa(ended.ExitCode)}
	if ended.Signal != 0 {
		exit = &envd.Exit{ExitCode: -1, Status: "signal " + strconv.Itoa(ended.Signal)}
	}
	if exit.ExitCode != 0 {
		exit.Error = exit.Status
	}
	return exit
}

// retire takes a process that has ended off the sandbox's list.
func (s *sandbox) retire(p *process, ended *brig.Process, err error) {
	switch {
	case err != nil:
		p.err = s.blame(err)
	case ended.Signal != 0 && !s.alive():
		p.err = errGone()
	default:
		p.exit = exitOf(ended)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = s.current && err == nil
	s.processes = slices.DeleteFunc(s.processes, func(other *process) bool { return other == p })
	// The command line and the variables may be large, and are left behind.
	outcome := &process{id: p.id, exit: p.exit, err: p.err, done: p.done}
	s.ended = append(s.ended[max(0, len(s.ended)-maxEnded+1):], outcome)
	close(p.done)
}

func (s *sandbox) endedProcess(which envd.Selector) *process {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.ended, func(p *process) bool { return p.id == which.PID }); i >= 0 {
		return s.ended[i]
	}
	return nil
}

func (s *sandbox) process(which envd.Selector) (*process, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.processes {
		if p.id == which.PID || which.Tag != "" && p.Tag == which.Tag {
			return p, nil
		}
	}
	return nil, fault.New(brig.ErrNotFound, "the sandbox has no such running process")
}
