package inmemory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/hostcall"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/subprocess"
)

// A Launcher starts a program on an engine. After an error, nothing of the program has run.
type Launcher func(context.Context, *hostcall.Program, subprocess.Limits) (Run, error)

// A Run is a program on its engine.
type Run interface {
	Sample() subprocess.Sample
	Kill()
	// Pause stops the program, or lets it go on. Its error is errors.ErrUnsupported where it cannot.
	Pause(paused bool) error
	// Confinement says what holds the program's worker in, and is empty where it has no worker.
	Confinement() string
	// Wait lets the program run to its end. Where it was killed or crashed, the first result is zero.
	Wait() (hostcall.Exit, subprocess.Exit)
}

type process struct {
	provider.NoTerminal
	box        *Box
	run        Run // set under the box's lock, once launched
	streams    *hostcall.Streams
	interrupts chan struct{}
	signal     atomic.Int32
	diskFull   atomic.Bool
	done       chan struct{}
	exit       provider.Exit
}

// Start starts a command.
func (b *Box) Start(ctx context.Context, cmd provider.Command) (provider.Process, error) {
	p := &process{box: b, done: make(chan struct{})}
	if cmd.Builtin {
		p.interrupts = make(chan struct{}, 1)
	}
	p.streams = hostcall.NewStreams(cmd.Stdin, &lossy{w: cmd.Stdout}, &lossy{w: cmd.Stderr}, cmd.Channel, b.dial)
	if err := b.admit(p); err != nil {
		return nil, err
	}
	memory := b.spec.Limits.MemoryBytes
	run, err := b.launch(ctx, &hostcall.Program{
		Argv: cmd.Argv, Env: cmd.Env, Dir: absolute(cmp.Or(cmd.Dir, provider.WorkDir)), Builtin: cmd.Builtin,
		MemoryBytes: memory, Host: p.call, Interrupts: p.interrupts,
	}, subprocess.Limits{CPU: cmd.CPU, Wall: cmd.Wall, MemoryBytes: memory, Shared: func() int64 { return b.readWithout(p).MemoryBytes }})
	b.mu.Lock()
	defer b.mu.Unlock()
	if err != nil {
		delete(b.running, p)
		return nil, fault.Before(err)
	}
	if p.run = run; b.closed {
		run.Kill()
	}
	go p.supervise(cmd.Stderr)
	return p, nil
}

func (b *Box) admit(p *process) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return fault.Before(errors.New("the sandbox is closed"))
	}
	if int64(len(b.running)) >= b.spec.Limits.Processes {
		b.ended.OutOfProcesses++
		return fault.Refuse(brig.ErrAtCapacity, "the sandbox already runs the %d processes that it may", len(b.running))
	}
	b.running[p] = true
	return nil
}

func (b *Box) dial(grant string) (io.ReadWriteCloser, error) {
	if !slices.Contains(b.spec.Grants.List(), grant) {
		return nil, errNoEntry
	}
	ours, theirs := net.Pipe()
	go b.spec.Grants.Serve(grant, theirs)
	return ours, nil
}

func (p *process) call(c hostcall.Call) (hostcall.Reply, error) {
	if c.Op.OnStream() {
		return p.streams.Do(c)
	}
	reply, err := p.box.disk.do(c)
	if errors.Is(err, errNoSpace) {
		p.diskFull.Store(true)
	}
	return reply, err
}

func (p *process) supervise(stderr io.Writer) {
	own, outside := p.run.Wait()
	exit := provider.Exit{Code: own.Code, Signal: own.Signal, Usage: outside.Usage}
	switch {
	case outside.Killed:
		exit.Signal = cmp.Or(int(p.signal.Load()), hostcall.SigKill)
	case outside.Crash != "":
		exit.Signal = hostcall.SigAbrt
		fmt.Fprintf(stderr, "brig: the engine crashed: %s\n", outside.Crash)
	}
	if own.OutOfMemory {
		exit.Hit = append(exit.Hit, brig.LimitMemory)
	} else if outside.Hit != "" {
		exit.Hit = append(exit.Hit, outside.Hit)
	}
	if p.diskFull.Load() {
		exit.Hit = append(exit.Hit, brig.LimitDisk)
	}
	b := p.box
	b.mu.Lock()
	delete(b.running, p)
	if b.ended.CPU += exit.Usage.CPU; slices.Contains(exit.Hit, brig.LimitMemory) {
		b.ended.OutOfMemory++
	}
	b.mu.Unlock()
	p.streams.CloseAll() // after the meter, which a session reads when its channel closes
	p.exit = exit
	close(p.done)
}

// Signal passes an interrupt on to JavaScript. Nothing else has a handler, so a signal that can end a process does.
func (p *process) Signal(signal int) error {
	const child, resume, stopInput, urgent, resize = 17, 18, 22, 23, 28
	switch {
	case signal == 0, signal == child, signal == resume, signal == urgent, signal == resize:
	case signal > resume && signal <= stopInput:
		return fault.New(brig.ErrUnsupported, "a program on an embedded engine cannot be suspended")
	case signal == hostcall.SigInt && p.interrupts != nil:
		select {
		case p.interrupts <- struct{}{}:
		default:
		}
	default:
		p.signal.CompareAndSwap(0, int32(signal))
		p.run.Kill()
	}
	return nil
}

func (p *process) Kill() { p.run.Kill() }

func (p *process) Wait() (provider.Exit, error) {
	<-p.done
	return p.exit, nil
}

// lossy discards the rest of a stream after a write has failed.
type lossy struct {
	w      io.Writer
	failed bool
}

func (l *lossy) Write(p []byte) (int, error) {
	if !l.failed {
		_, err := l.w.Write(p)
		l.failed = err != nil
	}
	return len(p), nil
}

func (*process) ID() uint32 { return 0 }
