package warm

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// An aheadBox holds an interpreter that was started as an ordinary command, with streams that lead nowhere
// until the box is claimed.
type aheadBox struct {
	provider.Box
	process provider.Process

	ready, claimed, ended chan struct{}
	readyOnce             sync.Once
	cmd                   atomic.Pointer[provider.Command]
	// The message goes to the channel, or else before stdin.
	hasChannel     bool
	message, stdin io.Reader

	exit provider.Exit
	err  error
}

func (s *Source) startAhead(ctx context.Context) (provider.Box, error) {
	spec := s.Spec
	spec.Agent = true
	box, err := s.Provider.Start(ctx, spec)
	if err != nil {
		return nil, err
	}
	return s.startIn(ctx, box, s.Recipe.files())
}

// startIn starts the interpreter in a box with the agent, which it closes if that fails.
func (s *Source) startIn(ctx context.Context, box provider.Box, files []brig.File) (_ provider.Box, err error) {
	defer func() {
		if err != nil {
			box.Close()
		}
	}()
	b := &aheadBox{Box: box, ready: make(chan struct{}), claimed: make(chan struct{}), ended: make(chan struct{})}
	for _, f := range files {
		if err := box.WriteFile(ctx, f.Path, strings.NewReader(f.Text), 0o644); err != nil {
			return nil, err
		}
	}
	cmd := s.Recipe.command()
	cmd.Stdin = lateInput{b}
	cmd.Stdout = lateOutput{b, channel{b}, func(c *provider.Command) io.Writer { return c.Stdout }}
	cmd.Stderr = lateOutput{b, &s.spoke, func(c *provider.Command) io.Writer { return c.Stderr }}
	if b.hasChannel = s.Recipe.python; b.hasChannel {
		cmd.Channel, cmd.Stdout = channel{b}, lateOutput{b, &s.spoke, func(c *provider.Command) io.Writer { return c.Stdout }}
	}
	b.process, err = box.Start(ctx, cmd)
	if err != nil {
		return nil, err
	}
	go func() {
		defer close(b.ended)
		b.exit, b.err = b.process.Wait()
	}()
	select {
	case <-b.ready:
		return b, nil
	case <-b.ended:
		return nil, errors.New("the interpreter ended before it was ready")
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Gone is closed if the interpreter has died.
func (b *aheadBox) Gone() <-chan struct{} { return b.ended }

// await reports whether the box was claimed before its interpreter ended.
func (b *aheadBox) await() bool {
	select {
	case <-b.claimed:
		return true
	case <-b.ended:
		return false
	}
}

type lateInput struct{ *aheadBox }

func (in lateInput) Read(p []byte) (int, error) {
	if !in.await() {
		return 0, io.EOF
	}
	return in.stdin.Read(p)
}

type lateOutput struct {
	box   *aheadBox
	early io.Writer
	pick  func(*provider.Command) io.Writer
}

func (out lateOutput) Write(p []byte) (int, error) {
	if cmd := out.box.cmd.Load(); cmd != nil {
		return out.pick(cmd).Write(p)
	}
	return out.early.Write(p)
}

type channel struct{ box *aheadBox }

func (c channel) Write(p []byte) (int, error) {
	c.box.readyOnce.Do(func() { close(c.box.ready) })
	return len(p), nil
}

func (c channel) Read(p []byte) (int, error) {
	if !c.box.await() {
		return 0, io.EOF
	}
	return c.box.message.Read(p)
}

func (channel) Close() error { return nil }

// Start joins the streams, starts the clocks, and sends Resume to the interpreter.
func (b *aheadBox) Start(_ context.Context, cmd provider.Command) (provider.Process, error) {
	watch, err := provider.StartWatch(b.Box, cmd.CPU, cmd.Wall, b.process.Kill)
	if err != nil {
		return nil, fault.Before(err)
	}
	b.message, b.stdin = strings.NewReader(cmd.Resume), cmp.Or[io.Reader](cmd.Stdin, strings.NewReader(""))
	if !b.hasChannel {
		b.stdin = io.MultiReader(b.message, b.stdin)
	}
	b.cmd.Store(&cmd)
	close(b.claimed)
	return aheadProcess{b.process, b, watch}, nil
}

type aheadProcess struct {
	provider.Process
	box   *aheadBox
	watch *provider.Watch
}

func (p aheadProcess) Wait() (provider.Exit, error) {
	<-p.box.ended
	exit := p.box.exit
	usage, hit := p.watch.Stop()
	exit.Usage = brig.Usage{CPU: usage.CPU, Wall: usage.Wall, MemoryBytes: max(usage.MemoryBytes, exit.Usage.MemoryBytes), Source: exit.Usage.Source}
	exit.Hit = slices.Concat(exit.Hit, hit)
	return exit, p.box.err
}
