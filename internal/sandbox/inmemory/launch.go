package inmemory

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync/atomic"

	"github.com/brig-sandbox/brig/internal/sandbox/hostcall"
	"github.com/brig-sandbox/brig/internal/sandbox/subprocess"
)

// Serve takes over the process if InWorker started it in this role. Call it from an init function.
func Serve(role string, prepare func(args []string) (hostcall.Engine, error)) {
	subprocess.Serve(role, func(args []string) (subprocess.Main, error) {
		engine, err := prepare(args)
		return func(in io.Reader, out io.Writer) { hostcall.Work(in, out, engine) }, err
	})
}

// InWorker runs each program in a worker of its own.
func InWorker(role string, args ...string) Launcher {
	return func(ctx context.Context, p *hostcall.Program, limits subprocess.Limits) (Run, error) {
		w, err := subprocess.Start(ctx, role, args, limits)
		return workerRun{w, p}, err
	}
}

type workerRun struct {
	*subprocess.Worker
	program *hostcall.Program
}

func (r workerRun) Wait() (hostcall.Exit, subprocess.Exit) {
	own, err := hostcall.Supervise(r.Worker, r.Worker, r.program)
	if err != nil {
		return own, r.Stop()
	}
	r.Kill()
	return own, subprocess.Exit{Usage: r.Stop().Usage}
}

// InProcess runs each program on a thread of this process. The engine must return soon after its context ends.
func InProcess(engine hostcall.Engine) Launcher {
	return func(_ context.Context, p *hostcall.Program, limits subprocess.Limits) (Run, error) {
		r := &threadRun{begin: make(chan struct{}), done: make(chan struct{})}
		watching := make(chan struct{})
		go r.run(engine, *p, limits, watching)
		<-watching
		return r, nil
	}
}

type threadRun struct {
	*subprocess.Watch
	begin, done chan struct{}
	own         hostcall.Exit
	outside     subprocess.Exit
}

func (r *threadRun) run(engine hostcall.Engine, p hostcall.Program, limits subprocess.Limits, watching chan<- struct{}) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(r.done)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var held atomic.Int64
	cpu := threadClock()
	r.Watch = subprocess.NewWatch(limits, func() subprocess.Sample { return subprocess.Sample{CPU: cpu(), MemoryBytes: held.Load()} }, cancel)
	close(watching)
	<-r.begin
	defer func() {
		crash := recover()
		if r.outside = r.Stop(); r.outside.Killed {
			r.own = hostcall.Exit{}
		} else if crash != nil {
			r.outside.Crash = fmt.Sprint(crash)
		}
	}()
	p.Host, p.Holds = abandoning(ctx, p.Host), held.Store
	r.own = engine(ctx, &p)
}

func (*threadRun) Pause(bool) error    { return errors.ErrUnsupported }
func (*threadRun) Confinement() string { return "" }

func (r *threadRun) Wait() (hostcall.Exit, subprocess.Exit) {
	close(r.begin)
	<-r.done
	return r.own, r.outside
}

// abandoning keeps a call that waits on a stream from holding up the end of a program.
func abandoning(ctx context.Context, host hostcall.Host) hostcall.Host {
	return func(c hostcall.Call) (hostcall.Reply, error) {
		if ctx.Err() != nil {
			return hostcall.Reply{}, hostcall.Errno("EINTR")
		}
		if c.IsOutput() || !c.Op.OnStream() {
			return host(c)
		}
		var reply hostcall.Reply
		done := make(chan error, 1)
		c.Data = bytes.Clone(c.Data)
		go func() {
			var err error
			reply, err = host(c)
			done <- err
		}()
		select {
		case err := <-done:
			return reply, err
		case <-ctx.Done():
			return hostcall.Reply{}, hostcall.Errno("EINTR")
		}
	}
}
