// Package guest turns one byte stream to the agent in a sandbox into a box.
//
// Nothing that arrives on the stream is trusted. Frames, streams and buffers are bounded, time limits are
// kept out here, and an agent that stalls or talks nonsense loses its sandbox.
package guest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xtaci/smux"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/jail/meter"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/agent"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// Role is the argv[0] that makes this program the agent. A provider adds Tasks and MemoryBytes to the
// limits that it puts on the whole sandbox.
const (
	Role        = agent.Role
	Tasks       = agent.Tasks
	MemoryBytes = agent.MemoryBytes
)

// ErrGone is in every error that a box returns once its sandbox has ended.
var ErrGone = errors.New("the sandbox has ended")

// ErrSlain is for Options.Died to return where a signal ended an agent that the code can signal. That is the
// code's doing, and so a result: its commands end as if killed.
var ErrSlain = errors.New("the code killed it")

// Options describe the sandbox around an agent.
type Options struct {
	Spec provider.Spec
	// Meter watches the sandbox from outside, and is not read after Destroy. Without one, usage is the
	// agent's word.
	Meter meter.Meter
	// Yield, if set, carries out Box.Yield. It is called only for a change, by one caller at a time, and
	// never after Destroy.
	Yield func(yield bool)
	// Room, if set, puts the sandbox's memory limit so far above its usual one, for files of input beyond
	// Spec.StdinBytes. It is called by one caller at a time, and may be called after Destroy.
	Room func(extraBytes int64) error
	// Destroy ends the sandbox, whatever the agent does. It is called once.
	Destroy func() error
	// Died, if set, is called once, before Destroy, when the stream ends by itself. It names the limit
	// that killed the sandbox, or else returns what the provider knows, such as the runtime's stderr.
	Died func() (brig.Limit, error)
	// Save, if set, carries out Box.Checkpoint on a sandbox whose code is frozen and whose link is silent. It
	// leaves the sandbox running, whatever it returns.
	Save func(ctx context.Context, dir string) (runtime string, err error)
	// Machine says that the sandbox's kernel has a clock and random numbers of its own, which are saved with it.
	Machine bool

	// UID, for an agent that starts as root, is the user that commands run as and that files belong to.
	UID int
	// SharesTasks is set where the process limit covers the agent's threads, although there is a UID.
	SharesTasks bool
	// Layer is the private layer of a writable box.
	Layer Layer
	// LimitProcesses sets RLIMIT_NPROC for commands. Without UID, it allows for the agent's threads.
	LimitProcesses bool
	// ForksCountOnly allows for a kernel that, like gVisor, does not count a process that became the user.
	ForksCountOnly bool
	// SampleMemory, where nothing else holds the memory limit, kills the largest process past it.
	SampleMemory bool
	// Container lets an agent that is process 1 of a container add that container's counters to its word.
	Container bool
	// Ceiling, where no cgroup stands behind the sampler, is the reading of memory at which the sandbox ends.
	Ceiling int64
	// SampleDisk, where /box, /tmp and /dev/shm are separate file systems, kills the commands when the three
	// together pass the disk limit.
	SampleDisk bool
	// Cgroup is a cgroup v2 directory inside the sandbox that commands join, for a root agent. Its events
	// count as limits met.
	Cgroup string

	// Patience is how long the agent may take over an answer or a kill. The default is 5 s.
	Patience time.Duration
	// Pace, for an agent far away, is the least time between two samples.
	Pace time.Duration
	// WorkDir replaces /box.
	WorkDir string
	// PassOn are descriptors that the agent was started with, and that its commands keep.
	PassOn []int
}

// A Box is a provider.Box. It can do what a kept one can, whatever its Spec asked for.
type Box struct {
	options Options
	mux     *mux
	lastID  atomic.Uint32
	// starts is held for writing during a checkpoint.
	starts sync.RWMutex
	// pausedUntil is the end of the link's latest pause.
	pausedUntil atomic.Pointer[time.Time]

	ending sync.Once
	gone   chan struct{}
	// These are set before gone is closed.
	cause      error
	killedFor  brig.Limit
	destroyErr error

	gauge gauge
	room  extraRoom
	// lent has a value for each of the sharedPieces that a throttle has borrowed.
	lent chan struct{}
}

var _ provider.Box = (*Box)(nil)

// Connect greets the agent at the other end of stream, for as long as ctx allows. The box owns the stream
// and the sandbox: if Connect fails, both are gone. Closing the stream must end its reads and writes.
func Connect(ctx context.Context, stream io.ReadWriteCloser, options Options) (*Box, error) {
	options.Patience = cmp.Or(options.Patience, 5*time.Second)
	b := &Box{options: options, gone: make(chan struct{}), lent: make(chan struct{}, sharedPieces)}
	var err error
	// The agent frees a connection's slot a moment before this side does.
	if b.mux, err = newMux(stream, 3*mostDials(options.Spec)); err != nil {
		return nil, errors.Join(err, stream.Close(), options.Destroy())
	}
	go b.accept()
	stop := context.AfterFunc(ctx, func() { _ = b.end(context.Cause(ctx)) })
	hello := wire.Request{Op: wire.Hello, Setup: b.setup()}
	if options.Spec.Restore.Dir != "" {
		hello.Machine = b.machine()
		_, _ = stream.Write(wire.Restart.Bytes()) // if this fails, so does the greeting
	}
	reply, err := b.ask(context.WithoutCancel(ctx), hello, 0)
	b.lastID.Store(reply.LastID)
	if !stop() && err == nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		_ = b.end(err)
		return nil, fmt.Errorf("greeting the sandbox's agent: %w", err)
	}
	if options.SampleMemory {
		go b.holdMemory()
	}
	return b, nil
}

// Join makes one stream of the pipes from and to an agent.
func Join(from io.ReadCloser, to io.WriteCloser) io.ReadWriteCloser { return pipes{from, to} }

type pipes struct {
	io.ReadCloser
	io.WriteCloser
}

func (p pipes) Close() error { return errors.Join(p.WriteCloser.Close(), p.ReadCloser.Close()) }

func (b *Box) setup() *wire.Setup {
	o, limits := b.options, b.options.Spec.Limits
	setup := &wire.Setup{
		Version: wire.Version, WorkDir: cmp.Or(o.WorkDir, provider.WorkDir), Kept: o.Spec.Kept, UID: o.UID,
		Writable: o.Spec.Writable, SharesTasks: o.SharesTasks, PassOn: o.PassOn,
		Cgroup: o.Cgroup, Container: o.Container, ForksCountOnly: o.ForksCountOnly, StackBytes: limits.StackBytes, OpenFiles: limits.OpenFiles, FileBytes: limits.FileBytes,
	}
	if o.SampleDisk {
		setup.DiskBytes = limits.DiskBytes
	}
	if o.LimitProcesses {
		if setup.Processes = limits.Processes; o.UID == 0 || o.SharesTasks {
			setup.Processes += Tasks
		}
	}
	for i := range o.Spec.Grants.List() {
		setup.Listen = append(setup.Listen, provider.GrantAddress(i))
	}
	if o.Spec.Network != nil {
		setup.Doors = o.Spec.Network.Doors
	}
	return setup
}

// Close destroys the sandbox.
func (b *Box) Close() error {
	_ = b.end(errors.New("it was closed"))
	return b.destroyErr
}

// Ready has nothing to wait for, since the agent has answered.
func (*Box) Ready() error { return nil }

// Gone is closed once the sandbox has been destroyed, for whatever reason.
func (b *Box) Gone() <-chan struct{} { return b.gone }

// end destroys the sandbox, and returns the error that its calls now fail with. A nil cause means that the
// stream ended by itself.
func (b *Box) end(cause error) error {
	b.ending.Do(func() {
		b.retireMeter()
		if cause == nil {
			cause = b.askWhy()
		} else if errors.Is(cause, errOverCeiling) {
			b.killedFor = brig.LimitMemory
			b.gauge.killedFor(b.killedFor)
		}
		b.cause = fmt.Errorf("%w: %w", ErrGone, cause)
		b.mux.session.Close()
		b.destroyErr = b.options.Destroy()
		close(b.gone)
	})
	return b.cause
}

// errDied is the cause where the code may well have ended the sandbox, by killing the agent.
var errDied = errors.New("its agent died")

func (b *Box) askWhy() (err error) {
	if b.options.Died != nil {
		b.killedFor, err = b.options.Died()
	}
	switch {
	case b.killedFor != "":
		b.gauge.killedFor(b.killedFor)
		return fmt.Errorf("it passed its %s limit", b.killedFor)
	case err != nil:
		return fmt.Errorf("%w: %w", errDied, err)
	}
	return errDied
}

// accept serves the agent's streams, and is the first to see the end of the link.
func (b *Box) accept() {
	for {
		s, err := b.mux.accept()
		switch {
		case err == nil:
			go b.serveDial(s)
			continue
		case errors.Is(err, smux.ErrInvalidProtocol):
			err = wire.ErrMalformed
		case !errors.Is(err, wire.ErrMalformed):
			err = nil
		}
		_ = b.end(err)
		return
	}
}
