package e2bapi

import (
	"context"
	"io"
	"slices"
	"strconv"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/envd"
	"github.com/brig-sandbox/brig/internal/fault"
)

// A process is a running command. As at E2B, output that nobody is connected to is lost.
type process struct {
	envd.StartRequest
	id int

	input     chan []byte
	unread    []byte
	inputEnd  chan struct{}
	closeOnce sync.Once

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

func newProcess(req envd.StartRequest) *process {
	p := &process{StartRequest: req, input: make(chan []byte), inputEnd: make(chan struct{}), done: make(chan struct{})}
	if req.Stdin != nil && !*req.Stdin {
		p.closeInput()
	}
	return p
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

func (p *process) live() brig.Live {
	return brig.Live{
		Stdin:  p,
		Stdout: writerFunc(func(data []byte) { p.publish(envd.Output{Stdout: data}) }),
		Stderr: writerFunc(func(data []byte) { p.publish(envd.Output{Stderr: data}) }),
	}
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

// Read is the command's stdin.
func (p *process) Read(buf []byte) (int, error) {
	for len(p.unread) == 0 {
		select {
		case p.unread = <-p.input:
		case <-p.inputEnd:
			return 0, io.EOF
		}
	}
	n := copy(buf, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}

func (p *process) send(ctx context.Context, in envd.Input) error {
	if len(in.PTY) > 0 {
		return lacks(terminals)
	}
	select {
	case p.input <- in.Stdin:
		return nil
	case <-p.inputEnd:
		return fault.New(brig.ErrInvalidRequest, "the stdin of process %d is closed: start a command with stdin enabled", p.id)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (p *process) closeInput() { p.closeOnce.Do(func() { close(p.inputEnd) }) }

// supervise returns when the process has ended, and has left the sandbox's list.
func (s *sandbox) supervise(ctx context.Context, p *process) {
	ended, err := s.WaitProcess(ctx, p.id)
	switch {
	case err != nil || ended.Signal != 0 && !s.alive():
		p.err = errGone()
	case ended.Signal != 0:
		p.exit = &envd.Exit{ExitCode: -1, Status: "signal " + strconv.Itoa(ended.Signal)}
	default:
		p.exit = &envd.Exit{ExitCode: ended.ExitCode, Exited: true, Status: "exit status " + strconv.Itoa(ended.ExitCode)}
	}
	if p.exit != nil && p.exit.ExitCode != 0 {
		p.exit.Error = p.exit.Status
	}
	p.closeInput()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.processes = slices.DeleteFunc(s.processes, func(other *process) bool { return other == p })
	close(p.done)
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
