//go:build linux && (amd64 || arm64)

package native

import (
	"bytes"
	"context"
	"errors"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/jail"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// Template starts the interpreter in a jail like any other, and keeps a copy of its memory.
func (p *Provider) Template(ctx context.Context, spec provider.Spec, cmd provider.Command, files []brig.File, source string) (provider.Template, error) {
	if spec.Limits.MemoryBytes < leastMemory {
		return nil, errors.ErrUnsupported
	}
	if source == "" {
		return &restarter{p, spec, cmd, files}, nil
	}
	return p.replicate(ctx, spec, cmd, files, source)
}

// A restarter is the template that copies nothing.
type restarter struct {
	provider *Provider
	spec     provider.Spec
	cmd      provider.Command
	files    []brig.File
}

func (r *restarter) Fork(ctx context.Context) (provider.Box, error) {
	b, err := r.start(ctx)
	if err != nil {
		return nil, err
	}
	return b.await(ctx, r.cmd.Stderr, func([]byte) error { return errors.New("the interpreter ended before it was ready") })
}

func (r *restarter) start(ctx context.Context) (*heldBox, error) {
	return r.provider.hold(r.spec, func(b *box) (jail.Program, error) {
		for _, f := range r.files {
			if err := b.WriteFile(ctx, f.Path, bytes.NewReader(f.Content()), 0o644); err != nil {
				return jail.Program{}, err
			}
		}
		return jail.Program{Argv: r.cmd.Argv, Env: r.cmd.Env, Path: searchPath(r.cmd.Env)}, nil
	})
}

func (*restarter) Host(context.Context, provider.Spec) (provider.Box, error) {
	return nil, errors.ErrUnsupported
}

func (*restarter) MemoryBytes() int64 { return 0 }
func (*restarter) Close()             {}
