package guest

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/jail/meter"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

const (
	sigKill = 9
	// maxAfterKill is more output than the pipes and the link can hold for a command that has been killed.
	maxAfterKill = 16 << 20
)

type process struct {
	box   *Box
	id    uint32
	watch *provider.Watch
	input spool

	// started is closed when the agent has answered the start, or never will.
	started chan struct{}
	killing sync.Once
	killed  atomic.Bool
	// delivering is set while the caller's writer has the output, which is no fault of the agent's.
	delivering atomic.Bool

	done chan struct{}
	exit provider.Exit
	err  error
}

// Start starts a command. What it printed before writing to its Channel is delivered before those bytes,
// and the Channel is closed when the command has ended.
func (b *Box) Start(ctx context.Context, cmd provider.Command) (provider.Process, error) {
	select {
	case <-b.gone:
		return nil, fault.Before(b.cause)
	default:
	}
	if ctx.Err() != nil {
		return nil, fault.Before(context.Cause(ctx))
	}
	p := &process{box: b, id: b.lastID.Add(1), started: make(chan struct{}), done: make(chan struct{})}
	b.starts.RLock()
	c, err := p.launch(ctx, cmd)
	b.starts.RUnlock()
	if p.watch == nil {
		p.input.release()
		return nil, fault.Before(err)
	}
	close(p.started)
	if err != nil {
		// The command may have run, and have taken the sandbox with it.
		if p.finish(nil, err); p.err != nil {
			return nil, p.err
		}
		if cmd.Channel != nil {
			cmd.Channel.Close()
		}
		return p, nil
	}
	p.attach(c, cmd)
	return p, nil
}

// attach joins a running command to its streams, until it ends.
func (p *process) attach(c *call, cmd provider.Command) {
	c.patience = 0
	c.stream.note(func(b *backlog) { b.output = true })
	if cmd.Side != nil {
		cmd.Side.Started(meter.CPUOf(p.box))
	}
	if cmd.Terminal != nil {
		go p.feed(&typed{from: cmd.Stdin})
	} else if cmd.Stdin != nil && !cmd.StdinFile {
		go p.feed(cmd.Stdin)
	}
	if cmd.Channel != nil {
		go func() { _, _ = wire.SendData(c, cmd.Channel) }()
	}
	go func() {
		exit, err := p.relay(c, cmd)
		c.close()
		if cmd.Channel != nil {
			cmd.Channel.Close()
		}
		p.finish(exit, err)
	}()
}

// launch asks the agent for the command. The watch starts when a file of input has been sent, and before
// the command can: where there is no watch, nothing ran.
func (p *process) launch(ctx context.Context, cmd provider.Command) (c *call, err error) {
	b, file := p.box, cmd.Stdin != nil && cmd.StdinFile && cmd.Terminal == nil
	request := wire.Request{Op: wire.Start, ID: p.id, Command: &wire.Command{
		Argv: cmd.Argv, Env: cmd.Env, Dir: cmd.Dir, User: cmd.User, Builtin: cmd.Builtin, Stdin: cmd.Stdin != nil && !file, StdinFile: file,
		Channel: cmd.Channel != nil, HangUp: cmd.Side != nil, UntilOutputEnds: cmd.UntilOutputEnds, Terminal: cmd.Terminal,
	}}
	defer func() {
		if err != nil && c != nil {
			c.close()
		}
	}()
	if file {
		if c, err = b.call(context.Background(), request, b.options.Patience); err != nil {
			return nil, err
		}
		p.input = spool{box: b, from: cmd.Stdin}
		stop := context.AfterFunc(ctx, c.close)
		if err = p.input.send(c); !stop() {
			err = context.Cause(ctx)
		}
		if err != nil {
			return c, err
		}
	}
	if p.watch, err = provider.StartWatch(b, cmd.CPU, cmd.Wall, p.Kill); err != nil {
		return c, err
	}
	if !file {
		c, err = b.call(context.Background(), request, b.options.Patience)
	} else if _, err = c.Write(wire.Append(nil, wire.End, nil)); err != nil {
		err = c.explain(err)
	}
	if err == nil {
		_, err = c.receive()
	}
	return c, err
}

// relay delivers the command's output until the agent reports its end.
func (p *process) relay(c *call, cmd provider.Command) (*wire.Exit, error) {
	writers := map[wire.Kind]io.Writer{wire.Stdout: cmd.Stdout, wire.Stderr: cmd.Stderr}
	if cmd.Channel != nil {
		writers[wire.Data] = cmd.Channel
	}
	for late := 0; ; {
		kind, payload, err := c.in.Next()
		if err != nil {
			return nil, c.explain(err)
		}
		if kind == wire.Message {
			var reply wire.Reply
			if json.Unmarshal(payload, &reply) != nil || !possible(reply.Exit) {
				return nil, p.box.end(wire.ErrMalformed)
			}
			return reply.Exit, nil
		}
		if p.killed.Load() {
			late += len(payload)
		}
		if kind == wire.Stdout && len(payload) == 0 && cmd.Side != nil {
			cmd.Side.HangUp()
			cmd.Side = nil // a second one is malformed
			continue
		}
		w := writers[kind]
		if w == nil || len(payload) == 0 || late > maxAfterKill {
			return nil, p.box.end(wire.ErrMalformed)
		}
		p.delivering.Store(true)
		if _, err := w.Write(payload); err != nil {
			writers[kind] = io.Discard
		}
		p.delivering.Store(false)
	}
}

func possible(e *wire.Exit) bool {
	return e != nil && e.Code >= 0 && e.Code <= 255 && e.Signal >= 0 && e.Signal <= 64
}

// finish settles the outcome. Where the sandbox ended for a reason that is known, that is the outcome.
func (p *process) finish(exit *wire.Exit, err error) {
	defer close(p.done)
	usage, hit := p.watch.Stop()
	p.input.release()
	usage.Source = p.box.Source()
	failed := exit == nil || exit.Code != 0 || exit.Signal != 0
	if failed && p.watch.Evicted() && !p.killed.Load() && !slices.Contains(hit, brig.LimitMemory) {
		p.err = meter.ErrEvicted
		return
	}
	if exit == nil {
		if !errors.Is(err, ErrGone) || p.box.killedFor == "" && !errors.Is(err, ErrSlain) && !p.killed.Load() && !slices.Contains(hit, brig.LimitMemory) {
			p.err = err
			return
		}
		if exit = (&wire.Exit{Signal: sigKill}); p.box.killedFor != "" && !slices.Contains(hit, p.box.killedFor) {
			hit = append(hit, p.box.killedFor)
		}
	}
	// Samples miss a short peak. The agent's figure can only add to them, up to what the code could have used.
	usage.MemoryBytes = max(usage.MemoryBytes, min(exit.PeakBytes, p.box.options.Spec.Limits.MemoryBytes))
	if limit, sampled := p.box.sampledLimit(); sampled && !p.box.options.Spec.Kept && usage.MemoryBytes > limit && !slices.Contains(hit, brig.LimitMemory) {
		hit = append(hit, brig.LimitMemory) // it was over between two looks of the sampler
	}
	if exit.DiskFull {
		hit = append(hit, brig.LimitDisk)
	}
	p.exit = provider.Exit{Code: exit.Code, Signal: exit.Signal, Usage: usage, Hit: hit}
}

func (p *process) ID() uint32 { return p.id }

func (p *process) Signal(signal int) error {
	_, err := p.box.ask(context.Background(), wire.Request{Op: wire.Signal, ID: p.id, Signal: signal}, p.box.options.Patience)
	return err
}

// SignalAll signals every process that the agent has started, and theirs.
func (b *Box) SignalAll(ctx context.Context, signal int) error {
	_, err := b.ask(ctx, wire.Request{Op: wire.Spread, Signal: signal}, b.options.Patience)
	return err
}

func (p *process) Kill() {
	p.killing.Do(func() {
		p.killed.Store(true)
		go func() {
			<-p.started
			_, _ = p.box.ask(context.Background(), wire.Request{Op: wire.Kill, ID: p.id}, p.box.options.Patience)
			p.insist()
		}()
	})
}

// insist destroys the sandbox if the agent does not report the end of a command that it says it has killed.
func (p *process) insist() {
	const checks = 50
	defer p.box.expect()()
	ticker := time.NewTicker(p.box.options.Patience / checks)
	defer ticker.Stop()
	for waited := 0; waited < checks; {
		select {
		case <-p.done:
			return
		case <-ticker.C:
			if !p.delivering.Load() && !p.box.pausedWithin(0) {
				waited++
			}
		}
	}
	_ = p.box.end(errStalled)
}

func (p *process) Wait() (provider.Exit, error) {
	<-p.done
	return p.exit, p.err
}
