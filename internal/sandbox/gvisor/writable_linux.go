//go:build amd64 || arm64

package gvisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/brig-sandbox/brig/internal/jail/overlay"
	"github.com/brig-sandbox/brig/internal/jail/rootfs"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/boot"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
)

// writeWritableBundle builds the root on the host, and leaves runsc one directory to serve. gVisor's kernel keeps
// the users apart, so files have the owners that they show inside.
func (s *sandbox) writeWritableBundle(spec provider.Spec) (err error) {
	agent := rootfs.Entry{Path: boot.Program, Source: s.agent}
	if s.writable, err = s.roots.Writable(s.home, spec, overlay.Spec{Served: true, Entries: []rootfs.Entry{agent}}); err != nil {
		return err
	}
	if err := errors.Join(os.Mkdir(s.dir, 0o700), os.Mkdir(filepath.Join(s.dir, "root"), 0o755)); err != nil {
		return err
	}
	s.bound = s.writable.Bound
	shared := fmt.Sprint("size=", min(spec.Limits.DiskBytes, spec.Limits.MemoryBytes))
	mounts := []object{{"destination": "/proc", "type": "proc"}, {"destination": "/dev/shm", "type": "tmpfs", "options": []string{"mode=1777", shared}}}
	return s.writeConfig(spec, mounts, boot.Params{ID: s.id(), GVisor: true, OneUser: s.writable.User() == 0})
}

func (p *gvisor) ProbeWritable(ctx context.Context, plain provider.Evidence) (provider.Evidence, error) {
	spec := runtimes.ProbeSpec
	spec.Writable = true
	s, err := p.start(ctx, spec)
	if err != nil {
		return provider.Evidence{}, runtimes.Unready(err)
	}
	defer s.box.Close()
	evidence, report, err := s.writable.Evidence(ctx, s.box, plain)
	if err == nil {
		err = s.wantGVisor(report)
	}
	if err != nil {
		return provider.Evidence{}, runtimes.Unready(err)
	}
	return evidence, nil
}
