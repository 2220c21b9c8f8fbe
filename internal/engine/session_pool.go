package engine

import (
	"context"
	"slices"
	"time"

	"github.com/brig-sandbox/brig/internal/engine/pool"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// A spare is a Python that was started before its box had a session. It becomes the first cell's interpreter,
// or is gone before anything else runs in the box.
type spare struct {
	*interpreter
	cmd provider.Command
}

// pooledBox takes a box from the pool, if one is waiting. One with files, grants or networks is made for its session.
func (s *session) pooledBox(ctx context.Context, spec provider.Spec) *sessionBox {
	g, can := s.ground, s.provider.Capabilities()
	if s.e.config.Pool == nil || can.Paid || !can.Linux || spec.Writable || spec.Grants != nil || spec.Network != nil || g.held != nil || g.workspace != "" {
		return nil
	}
	spec.Limits = heldByBox(spec.Limits)
	box, refill := s.e.config.Pool.Take(ctx, shelfKey{provider: s.provider.Name(), spec: spec}, func() pool.Source {
		return &sessionSource{plainSource{s.provider, spec}, s.e, s.pythonStart(ctx)}
	})
	time.AfterFunc(firstCellFirst, refill)
	claimed, _ := box.(*sessionBox)
	return claimed
}

// firstCellFirst puts off a refill, which would compete with the cell that usually follows at once.
const firstCellFirst = 5 * time.Millisecond

// pythonStart is how a first cell would start Python, or has no Argv.
func (s *session) pythonStart(ctx context.Context) provider.Command {
	lang, err := s.e.config.Languages.Lookup(python)
	if err != nil {
		return provider.Command{}
	}
	j := &job{choice: s.choice, limits: s.limits}
	if j.toolchain, err = s.toolchainOf(ctx, lang); err != nil || j.toolchain.Builtin {
		return provider.Command{}
	}
	return s.interpreterStart(s.driver(j), &interpreterSlot{})
}

// A sessionSource makes kept boxes, with a spare once sessions have shown that they run Python.
type sessionSource struct {
	plainSource
	e      *Engine
	python provider.Command
}

func (s *sessionSource) Make(ctx context.Context) (provider.Box, error) {
	plain, err := s.plainSource.Make(ctx)
	if err != nil {
		return nil, err
	}
	box := &sessionBox{Box: plain}
	if s.python.Argv == nil || !s.e.sessions.runPython.Load() {
		return box, nil
	}
	in, err := newInterpreter(box, nil, func(streams provider.Command) (provider.Process, error) {
		return box.Start(ctx, withStreams(s.python, streams))
	})
	if err == nil {
		select {
		case <-in.ready:
			box.spare.Store(&spare{in, s.python})
			return box, nil
		case <-in.exited:
		case <-ctx.Done():
		case <-time.After(minStartTime):
		}
	}
	box.Close() // it may have met a limit, which its session would be told of
	if plain, err = s.plainSource.Make(ctx); err != nil {
		return nil, err
	}
	return &sessionBox{Box: plain}, nil
}

// takeSpare returns the spare, if that was started as cmd would start it.
func (b *sessionBox) takeSpare(cmd provider.Command) *interpreter {
	s := b.spare.Load()
	if s == nil || closed(s.exited) || s.cmd.Dir != cmd.Dir || s.cmd.User != cmd.User ||
		!slices.Equal(s.cmd.Env, cmd.Env) || !slices.Equal(s.cmd.Argv, cmd.Argv) || !b.spare.CompareAndSwap(s, nil) {
		return nil
	}
	return s.interpreter
}

func (b *sessionBox) dismissSpare(ctx context.Context) {
	if s := b.spare.Swap(nil); s != nil {
		s.process.Kill()
		select {
		case <-s.exited:
		case <-ctx.Done():
		}
	}
}

func (b *sessionBox) Start(ctx context.Context, cmd provider.Command) (provider.Process, error) {
	b.dismissSpare(ctx)
	return b.Box.Start(ctx, cmd)
}

func (b *sessionBox) Checkpoint(ctx context.Context, dir string, whileFrozen func() error) (string, error) {
	b.dismissSpare(ctx)
	return b.Box.Checkpoint(ctx, dir, whileFrozen)
}
