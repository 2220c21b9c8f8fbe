package inmemory

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/hostcall"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/subprocess"
)

// Try runs one command in a box of its own, for a provider's own purposes.
func Try(ctx context.Context, launch Launcher, cmd provider.Command, files ...brig.File) (stdout, stderr string, exit provider.Exit, err error) {
	box := New(provider.Spec{Limits: brig.Limits{MemoryBytes: 256 << 20, DiskBytes: 256 << 20, Processes: 1}}, launch)
	defer box.Close()
	defer context.AfterFunc(ctx, func() { box.Close() })()
	for _, f := range files {
		if err := box.WriteFile(ctx, f.Path, bytes.NewReader(f.Content()), 0o644); err != nil {
			return "", "", exit, err
		}
	}
	var out, errOut strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.Wall = &out, &errOut, time.Minute
	process, err := box.Start(ctx, cmd)
	if err != nil {
		return "", "", exit, err
	}
	exit, _ = process.Wait()
	return out.String(), errOut.String(), exit, context.Cause(ctx)
}

// Probe runs a program that prints 42, and describes the wall around it.
func Probe(ctx context.Context, launch Launcher, cmd provider.Command, program brig.File) (provider.Evidence, error) {
	var confinement string
	stdout, stderr, exit, err := Try(ctx, func(ctx context.Context, p *hostcall.Program, limits subprocess.Limits) (Run, error) {
		run, err := launch(ctx, p, limits)
		if err == nil {
			confinement = run.Confinement()
		}
		return run, err
	}, cmd, program)
	if err != nil {
		return provider.Evidence{}, err
	}
	if stdout != "42\n" {
		return provider.Evidence{}, fmt.Errorf("a trial run printed %.40q and ended with code %d, signal %d: %.200s", stdout, exit.Code, exit.Signal, stderr)
	}
	evidence := provider.Evidence{
		Tier:  brig.TierProcess,
		Facts: map[string]string{"process": "a worker", "confinement": confinement, "system": runtime.GOOS},
		Enforced: map[brig.Limit]brig.Enforcement{
			brig.LimitCPU: brig.ByEngine, brig.LimitMemory: brig.ByEngine, brig.LimitProcesses: brig.ByEngine, brig.LimitDisk: brig.ByEngine,
		},
	}
	if confinement == "" {
		evidence.Facts["process"], evidence.Facts["confinement"] = "the embedding program's", "none"
		if !threadsAreTimed {
			evidence.Enforced[brig.LimitCPU] = brig.NotEnforced
		}
	} else if exit.Usage.MemoryBytes == 0 && runtime.GOOS == "darwin" {
		evidence.Enforced[brig.LimitCPU] = brig.NotEnforced // the system would not describe the worker
	}
	return evidence, nil
}
