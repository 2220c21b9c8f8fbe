package guest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// deliveryTime is how long a checkpoint waits for callers to take what their commands have printed.
const deliveryTime = 200 * time.Millisecond

// Checkpoint freezes the code, pauses the link, and has the provider save the sandbox. Meanwhile a Start waits.
func (b *Box) Checkpoint(ctx context.Context, dir string, whileFrozen func() error) (runtime string, err error) {
	if b.options.Save == nil || !b.options.Spec.Kept {
		return "", errors.ErrUnsupported
	}
	b.starts.Lock()
	defer b.starts.Unlock()
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	b.adjust(func(g *gauge) { g.overdue++ })
	defer b.adjust(func(g *gauge) { g.overdue-- })
	defer func() { err = cmp.Or(b.thaw(), err) }()
	// Were this abandoned, the thaw could overtake it.
	if _, err := b.ask(context.WithoutCancel(ctx), wire.Request{Op: wire.Freeze}, b.options.Patience); err != nil {
		return "", err
	}
	for began := time.Now(); !b.mux.delivered() && time.Since(began) < deliveryTime; {
		time.Sleep(time.Millisecond)
	}
	if whileFrozen != nil {
		if err := whileFrozen(); err != nil {
			return "", err
		}
	}
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	if err := b.pause(); err != nil {
		return "", err
	}
	defer b.resume()
	return b.options.Save(ctx, dir)
}

func (b *Box) pause() error {
	defer b.stallAfter(b.options.Patience)()
	paused, err := b.mux.out.shut()
	if err != nil {
		return b.end(nil)
	}
	select {
	case <-paused:
		b.pausedUntil.Store(new(time.Now().AddDate(1, 0, 0)))
		return nil
	case <-b.gone:
		return b.cause
	}
}

func (b *Box) resume() {
	b.pausedUntil.Store(new(time.Now()))
	defer b.stallAfter(b.options.Patience)()
	if b.mux.out.open() != nil {
		_ = b.end(nil)
	}
}

// pausedWithin reports whether the agent has been kept from answering at some moment of the last d.
func (b *Box) pausedWithin(d time.Duration) bool {
	until := b.pausedUntil.Load()
	return until != nil && time.Since(*until) < d
}

// stallAfter destroys the box unless stop is called before the agent has had so long without a pause.
func (b *Box) stallAfter(patience time.Duration) (stop func()) {
	var stopped atomic.Bool
	timer := time.AfterFunc(patience, func() {
		for !stopped.Load() && b.pausedWithin(patience) {
			time.Sleep(patience)
		}
		if !stopped.Load() {
			_ = b.end(errStalled)
		}
	})
	return func() {
		stopped.Store(true)
		timer.Stop()
	}
}

// Thaw lets a restored box's processes go on.
func (b *Box) Thaw(ctx context.Context) error {
	b.starts.RLock()
	defer b.starts.RUnlock()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return b.thaw()
}

func (b *Box) thaw() error {
	_, err := b.ask(context.Background(), wire.Request{Op: wire.Thaw, Machine: b.machine()}, b.options.Patience)
	return err
}

func (b *Box) machine() *wire.Machine {
	if !b.options.Machine {
		return nil
	}
	m := &wire.Machine{Entropy: make([]byte, 64), UnixNano: time.Now().UnixNano()}
	_, _ = rand.Read(m.Entropy) // it cannot fail
	return m
}

// Adopt joins a command of a restored box to new streams. Its usage counts from now.
func (b *Box) Adopt(ctx context.Context, id uint32, cmd provider.Command) (provider.Process, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	c, err := b.call(context.Background(), wire.Request{Op: wire.Adopt, ID: id}, b.options.Patience)
	if err != nil {
		return nil, err
	}
	p := &process{box: b, id: id, started: make(chan struct{}), done: make(chan struct{})}
	close(p.started)
	if _, err = c.receive(); err == nil {
		p.watch, err = provider.StartWatch(b, cmd.CPU, cmd.Wall, p.Kill)
	}
	if err != nil {
		c.close()
		return nil, err
	}
	streams := provider.Command{Stdin: cmd.Stdin, Stdout: cmd.Stdout, Stderr: cmd.Stderr, Channel: cmd.Channel}
	if streams.Stdin == nil {
		streams.Stdin = strings.NewReader("")
	}
	if streams.Channel == nil {
		streams.Channel = noChannel{}
	}
	p.attach(c, streams)
	return p, nil
}

type noChannel struct{}

func (noChannel) Read([]byte) (int, error)    { return 0, io.EOF }
func (noChannel) Write(p []byte) (int, error) { return len(p), nil }
func (noChannel) Close() error                { return nil }

// Shape is equal for two sandboxes whose agents are set up alike, so that one can resume the other's checkpoint.
func (o Options) Shape() string {
	limits := o.Spec.Limits
	text, _ := json.Marshal([]any{ // nothing in it can fail
		(&Box{options: o}).setup(), o.Spec.Writable, o.Spec.Grants.List(), o.Spec.Mounts.List(), limits.MemoryBytes, limits.Processes, limits.DiskBytes,
	})
	return string(text)
}
