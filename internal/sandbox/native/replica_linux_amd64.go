package native

import (
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/jail"
	"github.com/brig-sandbox/brig/internal/jail/replica"
	"github.com/brig-sandbox/brig/internal/sandbox/guest"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// What being copied takes beyond a run's limits.
const captureMemory, captureDisk, captureProcesses = 32 << 20, 2 << 20, 2

// A template is the memory of an interpreter that has ended.
type template struct {
	provider *Provider
	spec     provider.Spec
	argv     []string
	image    *replica.Image
	// open is held for reading while the image's descriptor is passed.
	open   sync.RWMutex
	closed bool
}

func (p *Provider) replicate(ctx context.Context, spec provider.Spec, cmd provider.Command, files []brig.File, source string) (provider.Template, error) {
	first := restarter{p, spec, cmd, append(slices.Clip(files), brig.File{Path: source, Text: replica.Source()})}
	limits := &first.spec.Limits
	limits.MemoryBytes, limits.DiskBytes, limits.Processes = limits.MemoryBytes+captureMemory, limits.DiskBytes+captureDisk, limits.Processes+captureProcesses
	b, err := first.start(ctx)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	defer b.within(ctx)()
	image, err := replica.Capture(b.channel, limits.MemoryBytes)
	if b.passPrinted(cmd.Stderr); err != nil {
		return nil, err
	}
	return &template{provider: p, spec: spec, argv: cmd.Argv[:1], image: image}, nil
}

// lend gives use a new executable, and the image's memory.
func (t *template) lend(use func(executable, memory int) error) error {
	t.open.RLock()
	defer t.open.RUnlock()
	if t.closed {
		return os.ErrClosed
	}
	executable, err := t.image.Executable()
	if err != nil {
		return err
	}
	defer unix.Close(executable)
	return use(executable, int(t.image.Memory.Fd()))
}

func (t *template) Fork(ctx context.Context) (provider.Box, error) {
	var b *heldBox
	if err := t.lend(func(executable, memory int) (err error) {
		b, err = t.provider.hold(t.spec, func(*box) (jail.Program, error) {
			return jail.Program{Argv: t.argv, Executable: executable, Files: map[int]int{replica.MemoryFD: memory}}, nil
		})
		return err
	}); err != nil {
		return nil, err
	}
	return b.await(ctx, nil, t.image.Explain)
}

// executableFD is where an agent's command finds the replica.
const executableFD = replica.MemoryFD + 1

func (t *template) Host(ctx context.Context, spec provider.Spec) (provider.Box, error) {
	if spec.Kept || spec.Writable {
		return nil, errors.ErrUnsupported
	}
	js, err := t.provider.describe(spec)
	if err != nil {
		return nil, err
	}
	var b hostBox
	if err := t.lend(func(executable, memory int) (err error) {
		b.Box, err = t.provider.startAgent(ctx, js, guest.Options{Spec: spec}, map[int]int{replica.MemoryFD: memory, executableFD: executable}, func() {})
		return err
	}); err != nil {
		return nil, err
	}
	return b, nil
}

// A hostBox has an agent, whose command is a replica.
type hostBox struct{ provider.Box }

func (b hostBox) Start(ctx context.Context, cmd provider.Command) (provider.Process, error) {
	cmd.Argv, cmd.Env = []string{"/proc/self/fd/" + strconv.Itoa(executableFD)}, nil
	return b.Box.Start(ctx, cmd)
}

func (t *template) MemoryBytes() int64 { return t.image.Bytes }

func (t *template) Close() {
	t.open.Lock()
	defer t.open.Unlock()
	t.closed = true
	t.image.Memory.Close()
}
