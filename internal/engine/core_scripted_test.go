package engine_test

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"sync/atomic"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// scripted is a provider that does as a test says, including what a real one cannot be made to do.
type scripted struct {
	provider.Plain
	name, identity string
	tier           brig.Tier
	enforced       map[brig.Limit]brig.Enforcement
	noCommands     bool
	// The steps, in order, can each fail.
	probeErr, boxErr, writeErr, startErr, waitErr error
	// program stands for the code. Its context ends when it is killed.
	program func(context.Context, provider.Command) provider.Exit

	probes, boxes, open atomic.Int32
	spec                provider.Spec
}

func (p *scripted) Name() string     { return cmp.Or(p.name, "scripted") }
func (p *scripted) Identity() string { return p.identity }
func (p *scripted) Close() error     { return nil }

func (p *scripted) Capabilities() provider.Capabilities {
	return provider.Capabilities{Commands: !p.noCommands}
}

func (p *scripted) Probe(context.Context) (provider.Evidence, error) {
	p.probes.Add(1)
	return provider.Evidence{Tier: cmp.Or(p.tier, brig.TierContainer), Enforced: p.enforced}, p.probeErr
}

func (p *scripted) Toolchain(_ context.Context, l *language.Language) (*language.Toolchain, error) {
	return l.BuiltIn()
}

func (p *scripted) Start(_ context.Context, spec provider.Spec) (provider.Box, error) {
	if p.boxes.Add(1); p.boxErr != nil {
		return nil, p.boxErr
	}
	p.open.Add(1)
	p.spec = spec
	return scriptedBox{p: p}, nil
}

type scriptedBox struct {
	provider.Box
	p *scripted
}

func (b scriptedBox) WriteFile(context.Context, string, io.Reader, fs.FileMode) error {
	return b.p.writeErr
}

func (scriptedBox) Source() brig.UsageSource { return brig.FromGuest }

func (b scriptedBox) Close() error {
	b.p.open.Add(-1)
	return nil
}

func (b scriptedBox) Start(_ context.Context, cmd provider.Command) (provider.Process, error) {
	alive, kill := context.WithCancel(context.Background())
	return scriptedProcess{b.p, cmd, alive, kill}, b.p.startErr
}

type scriptedProcess struct {
	p     *scripted
	cmd   provider.Command
	alive context.Context
	kill  func()
}

func (scriptedProcess) Signal(int) error { return nil }
func (s scriptedProcess) Kill()          { s.kill() }

func (s scriptedProcess) Wait() (exit provider.Exit, err error) {
	if s.p.program != nil {
		exit = s.p.program(s.alive, s.cmd)
	}
	return exit, s.p.waitErr
}

func scriptedEngine(t *testing.T, config engine.Config, providers ...*scripted) *engine.Engine {
	t.Helper()
	var err error
	if config.Languages, err = language.NewSet(nil, ""); err != nil {
		t.Fatal(err)
	}
	for _, p := range providers {
		config.Providers = append(config.Providers, p)
	}
	e := engine.New(config)
	t.Cleanup(func() { e.Close() })
	return e
}

// runScripted runs a command on one provider.
func runScripted(t *testing.T, p *scripted, req brig.Request) (*brig.Result, error) {
	req.Argv = []string{"program"}
	return scriptedEngine(t, engine.Config{}, p).Run(t.Context(), req)
}

func (scriptedProcess) ID() uint32 { return 0 }

func (scriptedBox) CheckDisk() error { return nil }

func (scriptedProcess) Resize(brig.Terminal) error { return nil }
