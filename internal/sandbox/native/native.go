//go:build linux && (amd64 || arm64)

package native

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/jail"
	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/jail/scope"
	"github.com/brig-sandbox/brig/internal/sandbox/guest"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
	"github.com/brig-sandbox/brig/internal/store/image"
)

const (
	// leastMemory lets the kernel finish execve.
	leastMemory = 1 << 20
	// maxDying bounds the sandboxes being torn down in the background; past it Close waits.
	maxDying = 64
	// sparesAfter is how many sandboxes one command needs: a probe, a compiler and a run. Spares would only slow it.
	sparesAfter = 3
)

// A Provider starts jails.
type Provider struct {
	config  Config
	static  runtimes.Once[os.File]
	roots   runtimes.Roots
	layouts layouts

	find    sync.Once
	cgroups *cgroup.Host
	spares  jail.Spares
	started atomic.Int64

	background sync.WaitGroup
	dying      chan struct{}
	closing    chan struct{}
	hurry      func()
	mu         sync.Mutex
	leftover   error // the first sandbox that could not be removed
}

// New returns the provider.
func New(config Config) *Provider {
	p := &Provider{config: config, dying: make(chan struct{}, maxDying)}
	p.closing = make(chan struct{})
	p.hurry = sync.OnceFunc(func() { close(p.closing) })
	return p
}

// groups finds the cgroups on first use, and clears away what dead brigs left there.
func (p *Provider) groups() *cgroup.Host {
	p.find.Do(func() {
		p.cgroups = scope.Cgroups(p.config.CgroupParent)
		p.background.Go(p.cgroups.Sweep)
	})
	return p.cgroups
}

// Root is the operator's.
func (p *Provider) Root() *image.Image { return p.config.Root }

// Toolchain finds a language on the host.
func (p *Provider) Toolchain(ctx context.Context, lang *language.Language) (*language.Toolchain, error) {
	return lang.OnHost(ctx)
}

// Start starts a jail. A box that is kept, or has grants or a network, gets the guest agent; any other needs none.
func (p *Provider) Start(ctx context.Context, spec provider.Spec) (provider.Box, error) {
	if spec.Limits.MemoryBytes < leastMemory {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "memory_bytes is %d, and no program starts in less than %d", spec.Limits.MemoryBytes, leastMemory)
	}
	if spec.Writable {
		box, _, err := p.startWritable(ctx, spec)
		return box, err
	}
	js, err := p.describe(spec)
	if err != nil {
		return nil, refusal(err)
	}
	if spec.Kept || spec.Agent || spec.Grants != nil || spec.Network != nil {
		return p.startAgent(ctx, js, guest.Options{Spec: spec}, nil, func() {})
	}
	sandbox, err := jail.Start(js)
	if err != nil {
		return nil, refusal(err)
	}
	return &box{provider: p, sandbox: sandbox, limits: spec.Limits, root: spec.Root}, nil
}

func (p *Provider) describe(spec provider.Spec) (jail.Spec, error) {
	mounts, err := p.layouts.of(&p.roots, spec)
	var spares *jail.Spares
	if p.started.Add(1) > sparesAfter && !p.config.NoReuse {
		spares = &p.spares
	}
	return jail.Spec{
		Mounts: mounts, ScratchBytes: spec.Limits.DiskBytes, WorkDir: provider.WorkDir,
		UIDBase: p.config.UIDBase, InnerID: provider.UID, Spares: spares, GrowingStack: true,
		LowPorts: spec.Network != nil, Addresses: spec.Network.Foreign(),
		Cgroups: p.groups(), Limits: cgroup.Limits{MemoryBytes: spec.Limits.MemoryBytes, Processes: spec.Limits.Processes},
	}, err
}

// discard kills a sandbox now, and removes it off the request's path.
func (p *Provider) discard(sandbox *jail.Sandbox, also func()) {
	sandbox.Kill()
	p.dying <- struct{}{}
	p.background.Go(func() {
		defer func() { <-p.dying }()
		select {
		case <-time.After(jail.Linger): // the reply goes first
		case <-p.closing:
		}
		also()
		if err := sandbox.Close(); err != nil {
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.leftover == nil {
				p.leftover = errors.Join(errors.New("a sandbox was not fully removed"), err)
			}
		}
	})
}

// Close waits for the sandboxes that are being removed.
func (p *Provider) Close() error {
	p.hurry()
	p.background.Wait()
	err := p.spares.Clear()
	p.cgroups.Close()
	if agent := p.static.Made(); agent != nil {
		agent.Close()
	}
	return errors.Join(p.leftover, err)
}
