package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/cell"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// restore starts the first box from the ground's snapshot: with its memory, or where that cannot be, its files.
func (s *session) restore(ctx context.Context) error {
	held := s.ground.held
	var programs savedPrograms
	if err := attached(held, programsFile, &programs); err != nil {
		return err
	}
	why := provider.ErrCannotRestore
	if held.Kept == brig.KeptMemory && held.Provider == s.provider.Name() && held.Writable == s.writable && s.provider.Capabilities().Memory {
		spec := s.boxSpec
		spec.Restore = provider.Restore{Dir: held.MemoryDir(), Runtime: held.Runtime}
		why = s.startBox(ctx, spec)
	}
	resumed := held.Session != ""
	switch s.restored = brig.KeptMemory; {
	case errors.Is(why, provider.ErrCannotRestore):
		if err := s.startBox(ctx, s.boxSpec); err != nil {
			return err
		}
		if s.restored = brig.KeptFiles; held.Kept == brig.KeptMemory {
			s.news = "The files were restored, and the variables and background processes were not: " + fault.From(why).Detail + "."
		} else if resumed && programs.running() {
			s.news = "The session was paused. Its files were kept, and its variables and background processes were not."
		}
		if !resumed {
			programs.Commands, programs.LastCommand = nil, 0
		}
	case why != nil:
		return why
	}
	s.box.used.Store(true)
	if err := cmp.Or(s.takeOverInterpreters(ctx, programs.Interpreters), s.takeOverCommands(ctx, programs)); err != nil || s.restored == brig.KeptFiles {
		return err
	}
	if err := s.box.Thaw(ctx); err != nil {
		return err
	}
	if resumed { // a pause stops the code first, and is resumed only once
		return s.box.SignalAll(ctx, sigContinue)
	}
	for _, c := range s.interpreters {
		if c.running != nil && !c.running.reseed(ctx, c.kind) {
			c.stop() // its next cell then says that it is fresh
		}
	}
	return context.Cause(ctx)
}

func (p savedPrograms) running() bool {
	return slices.ContainsFunc(p.Interpreters, func(i savedInterpreter) bool { return i.Process != 0 }) ||
		slices.ContainsFunc(p.Commands, func(c savedCommand) bool { return c.Process != 0 })
}

func (s *session) takeOverInterpreters(ctx context.Context, saved []savedInterpreter) (err error) {
	for _, one := range saved {
		c := &interpreterSlot{name: one.Name, kind: one.Kind, user: one.User, dir: one.Dir, preset: one.Env, secrets: one.Secrets}
		if s.interpreters = append(s.interpreters, c); one.Process == 0 || s.restored != brig.KeptMemory {
			continue
		}
		c.running, err = newInterpreter(s.box, c.preset, func(cmd provider.Command) (provider.Process, error) { return s.box.Adopt(ctx, one.Process, cmd) })
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		c.running.lastID = one.LastCell
		c.running.hear([]byte(`{"ready": true}`))
	}
	return nil
}

func (s *session) takeOverCommands(ctx context.Context, saved savedPrograms) error {
	s.lastID = saved.LastCommand
	for _, one := range saved.Commands {
		b := s.newBackground(one.Argv, one.KeepBytes)
		b.id, b.cpu, b.wall, b.exit = one.ID, one.CPU, one.Wall, provider.Exit{Code: one.ExitCode, Signal: one.Signal}
		for u, data := range map[*unread][]byte{&b.stdout: one.Stdout, &b.stderr: one.Stderr} {
			u.stretch(len(data))
			_, _ = u.Write(data)
			u.stretch(0)
		}
		close(b.announced)
		b.terminal = one.Terminal
		s.processes = append(s.processes, b)
		if one.Process != 0 && s.restored == brig.KeptMemory {
			err := s.connect(b, rand.Text(), one.Interactive, nil, func(cmd provider.Command) (provider.Process, error) { return s.box.Adopt(ctx, one.Process, cmd) })
			if err == nil {
				s.keeper.allow(b.cpu)
				s.follow(b, func() {})
				continue
			} else if !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		if one.Process != 0 {
			b.exit.Signal = sigKill // it went with its sandbox
		}
		close(b.done)
	}
	return nil
}

// reseed has a fork's interpreter draw other numbers than its twins, and reports whether it did.
func (in *interpreter) reseed(ctx context.Context, kind string) bool {
	c := &runningCell{id: in.lastID, streams: newStreams(&job{}), stop: make(chan struct{}, 1), finished: make(chan struct{})}
	request, _ := encodeCell(kind, cell.Request{ID: c.id, Reseed: true}, brig.File{})
	in.attach(c)
	defer in.detach()
	in.channel.requests <- request
	select {
	case <-c.finished:
		return c.done.Error == nil
	case <-in.exited:
	case <-ctx.Done():
	case <-time.After(minStartTime):
	}
	return false
}
