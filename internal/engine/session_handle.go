package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/sealed"
)

// A handle is both ends of a background command.
type handle struct {
	sealed.Type
	ctx     context.Context
	session *reference
	id      int
}

func (r *reference) Attach(ctx context.Context, id int) brig.Handle {
	return &handle{ctx: ctx, session: r, id: id}
}

func (h *handle) withProcess(call func(context.Context, *session, *background) error) error {
	return h.session.do(h.ctx, func(ctx context.Context, s *session) error {
		return s.withProcess(ctx, h.id, func(ctx context.Context, b *background) error { return call(ctx, s, b) })
	})
}

func (h *handle) withInput(call func(context.Context, *input) error) error {
	return h.withProcess(func(ctx context.Context, _ *session, b *background) error {
		if b.input == nil {
			return fault.Refuse(brig.ErrInvalidRequest, "process %d takes no input: start it as interactive", h.id)
		}
		return call(ctx, b.input)
	})
}

func (h *handle) Write(p []byte) (n int, err error) {
	err = h.withInput(func(ctx context.Context, in *input) (err error) {
		n, err = in.write(ctx, p)
		return err
	})
	return n, err
}

func (h *handle) Close() error {
	return h.withInput(func(_ context.Context, in *input) error { in.end(); return nil })
}

func (h *handle) Signal(signal int) error { return h.session.Signal(h.ctx, h.id, signal) }

func (h *handle) Wait(stdout, stderr io.Writer) (p *brig.Process, err error) {
	err = h.withProcess(func(ctx context.Context, s *session, b *background) error {
		if b.terminal != nil {
			var leave func()
			ctx, leave = b.view(ctx)
			defer leave()
		}
		ctx, stop := s.tab.within(ctx) // the command is then held still, and nobody should wait for it
		defer stop()
		var dropped int64
		for ctx.Err() == nil {
			stirred := b.stirred.listen()
			p = b.describe() // first, so that a process which is said to have ended has no output still to come
			out, lostOut := b.stdout.take(false)
			errs, lostErr := b.stderr.take(false)
			if dropped += lostOut + lostErr; len(out)+len(errs) > 0 {
				b.stirred.ring()
			}
			if err := errors.Join(passOn(stdout, out), passOn(stderr, errs)); err != nil {
				b.stdout.lose(dropped + int64(len(out)+len(errs)))
				return fault.New(brig.ErrInternal, "passing on the program's output: %w", err)
			}
			if p.DroppedBytes = dropped; !p.Running {
				return s.blame(context.Cause(s.life))
			}
			select {
			case <-stirred:
			case <-b.done:
			case <-ctx.Done():
			}
		}
		return fault.After(context.Cause(ctx))
	})
	if err != nil {
		return nil, err
	}
	return p, nil
}

func passOn(to io.Writer, data []byte) (err error) {
	if to != nil && len(data) > 0 {
		_, err = to.Write(data)
	}
	return err
}

// A backgroundOutput is one of a background command's streams.
type backgroundOutput struct {
	command *background
	unread  *unread
}

func (o backgroundOutput) Write(p []byte) (int, error) {
	b, rest := o.command, p
	for b.patient.Load() && len(rest) > 0 {
		taken := b.stirred.listen()
		if n := o.unread.offer(rest); n > 0 {
			rest = rest[n:]
			b.stirred.ring()
		} else if b.patient.Load() {
			b.waiting.Add(1)
			<-taken
			b.waiting.Add(-1)
		}
	}
	_, err := o.unread.Write(rest)
	b.stirred.ring()
	return len(p), err
}

// A bell wakes all who listened before it rang. Its zero value is ready.
type bell struct {
	mu   sync.Mutex
	rung chan struct{}
}

func (b *bell) listen() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rung == nil {
		b.rung = make(chan struct{})
	}
	return b.rung
}

func (b *bell) ring() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rung != nil {
		close(b.rung)
		b.rung = nil
	}
}

// An input is an interactive command's stdin: the request's own, and then what handles write.
type input struct {
	first  io.Reader
	pieces chan []byte
	unread []byte
	// turn keeps each write together, and guards sent.
	turn  chan struct{}
	sent  hasher
	ended chan struct{}
	close func()
}

func newInput(first io.Reader) *input {
	in := &input{first: first, pieces: make(chan []byte), turn: make(chan struct{}, 1), sent: hasher{hash: sha256.New()}, ended: make(chan struct{})}
	in.close = sync.OnceFunc(func() { close(in.ended) })
	return in
}

func (in *input) Read(p []byte) (int, error) {
	if in.first != nil {
		n, err := in.first.Read(p)
		if err != io.EOF { // an error that only wraps io.EOF is a cut stream
			return n, err
		}
		if in.first = nil; n > 0 {
			return n, nil
		}
	}
	for len(in.unread) == 0 {
		select {
		case in.unread = <-in.pieces:
		case <-in.ended:
			return 0, io.EOF
		}
	}
	n := copy(p, in.unread)
	in.unread = in.unread[n:]
	return n, nil
}

// write leaves one piece with a command that does not read, and the rest with the caller.
func (in *input) write(ctx context.Context, p []byte) (n int, err error) {
	if err := take(ctx, in.turn); err != nil {
		return 0, err
	}
	defer func() { <-in.turn }()
	for piece := range slices.Chunk(p, 32<<10) {
		select {
		case in.pieces <- slices.Clone(piece):
			in.sent.add(piece)
			n += len(piece)
		case <-in.ended:
			return n, fault.New(brig.ErrInvalidRequest, "the process's stdin is closed")
		case <-ctx.Done():
			return n, fault.After(context.Cause(ctx))
		}
	}
	return n, nil
}

// end closes the input, and describes all that was written to it.
func (in *input) end() digest {
	in.close()
	in.turn <- struct{}{}
	defer func() { <-in.turn }()
	return in.sent.digest()
}
