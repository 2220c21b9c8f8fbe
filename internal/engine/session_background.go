package engine

import (
	"bytes"
	"context"
	"io"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/provider"
)

const (
	// maxBackground bounds a session's list of processes. One that has ended makes way for a new one.
	maxBackground = 64
	// maxUnread bounds each of a process's streams, whatever keep_bytes says.
	maxUnread = 1 << 20
	sigKill   = 9
)

// A background is a command that runs beside a session's calls.
type background struct {
	id             int
	argv           []string
	process        provider.Process
	stdout, stderr unread
	// exit is set before done is closed.
	exit provider.Exit
	done chan struct{}
}

// unread holds the newest output that nobody has taken.
type unread struct {
	size int

	mu      sync.Mutex
	data    []byte
	dropped int64
}

func (u *unread) Write(p []byte) (int, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.data = append(u.data, p...); len(u.data) > 2*u.size {
		u.trim()
	}
	return len(p), nil
}

func (u *unread) trim() {
	extra := len(u.data) - u.size
	if extra <= 0 {
		return
	}
	for i := 1; i < utf8.UTFMax && extra < len(u.data) && !utf8.RuneStart(u.data[extra]); i++ {
		extra++
	}
	u.data, u.dropped = u.data[:copy(u.data, u.data[extra:])], u.dropped+int64(extra)
}

// take empties the buffer. While more may come, it leaves half a character for the next time.
func (u *unread) take(more bool) (data []byte, dropped int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.trim()
	end := len(u.data)
	for i := end - 1; more && i >= max(0, end-utf8.UTFMax+1); i-- {
		if utf8.RuneStart(u.data[i]) && !utf8.FullRune(u.data[i:]) {
			end = i
			break
		}
	}
	data, dropped = u.data[:end], u.dropped
	u.data, u.dropped = slices.Clone(u.data[end:]), 0
	return data, dropped
}

func (b *background) describe() *brig.Process {
	p := &brig.Process{ID: b.id, Argv: slices.Clone(b.argv), Running: !closed(b.done)}
	if !p.Running {
		if p.ExitCode, p.Signal = b.exit.Code, b.exit.Signal; p.Signal != 0 {
			p.ExitCode = 128 + p.Signal
		}
	}
	return p
}

func (s *session) Start(ctx context.Context, req brig.Request) (*brig.Process, error) {
	if live := req.Live; live.Stdin != nil || live.Stdout != nil || live.Stderr != nil {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "a background command has no live streams: use stdin and ReadProcess")
	}
	return s.StartIn(ctx, "", req)
}

func (s *session) StartIn(ctx context.Context, dir string, req brig.Request) (*brig.Process, error) {
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	j, err := s.admit(ctx, req)
	if err == nil && len(req.Collect) > 0 {
		err = fault.New(brig.ErrInvalidRequest, "a background command collects nothing: read its files from the session")
	}
	if err == nil && dir != "" && req.Language != "" {
		err = fault.New(brig.ErrInvalidRequest, "code runs in /box: use argv for another directory")
	}
	if err == nil {
		err = s.chain.room()
	}
	if err != nil {
		return nil, fault.Before(err)
	}
	// It has only the time limits that it asks for, and its receipt says so.
	j.limits.CPU, j.limits.ExtraCPU, j.limits.Wall, j.limits.OutputBytes = req.Limits.CPU, 0, req.Limits.Wall, 0
	prog, err := s.program(ctx, j)
	if err == nil && prog.failed != nil {
		err = fault.New(brig.ErrInvalidRequest, "the code does not compile:\n%s", prog.compileOutput)
	}
	if err != nil {
		return nil, fault.Before(err)
	}
	b, err := s.launch(ctx, j, prog, dir)
	if err != nil {
		if err = s.blame(err); brig.NothingRan(err) && len(req.Files) == 0 {
			return nil, err
		}
		return nil, s.e.sealStart(ctx, s.chain, j, 0, err)
	}
	if err := s.e.sealStart(ctx, s.chain, j, b.id, nil); err != nil {
		b.process.Kill()
		return nil, fault.After(err)
	}
	return b.describe(), nil
}

func (s *session) launch(ctx context.Context, j *job, prog *program, dir string) (*background, error) {
	box, err := s.currentBox(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.reserve(); err != nil {
		return nil, err
	}
	defer s.release()
	box.used.Store(true)
	if err := writeFiles(ctx, box, j.limits, prog.files, j.req.Files); err != nil {
		return nil, fault.Before(err)
	}
	size := int(min(j.limits.KeepBytes, maxUnread))
	b := &background{argv: slices.Clone(prog.argv), stdout: unread{size: size}, stderr: unread{size: size}, done: make(chan struct{})}
	live := j.req.Live
	if input := (brig.File{Text: j.req.Stdin, Bytes: j.req.StdinBytes}).Content(); len(input) > 0 {
		live.Stdin = bytes.NewReader(bytes.Clone(input))
	}
	if b.process, err = box.Start(ctx, provider.Command{
		Argv: prog.argv, Builtin: prog.builtin, Env: environ(j, prog), Dir: dir, CPU: j.limits.CPU, Wall: j.limits.Wall,
		Stdin: live.Stdin, Stdout: orElse(live.Stdout, &b.stdout), Stderr: orElse(live.Stderr, &b.stderr),
	}); err != nil {
		return nil, fault.From(err)
	}
	go func() {
		var err error
		if b.exit, err = b.process.Wait(); err != nil {
			b.exit = provider.Exit{Signal: sigKill} // it went with its sandbox
		}
		s.tidy(box, prog)
		close(b.done)
	}()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	b.id, s.processes = s.lastID, append(s.processes, b)
	return b, nil
}

func orElse(w, otherwise io.Writer) io.Writer {
	if w == nil {
		return otherwise
	}
	return w
}

// reserve holds a place in the list of processes until release.
func (s *session) reserve() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.processes)+s.starting >= maxBackground {
		i := slices.IndexFunc(s.processes, func(b *background) bool { return closed(b.done) })
		if i < 0 {
			return fault.Refuse(brig.ErrAtCapacity, "the session has %d background commands running: end one", maxBackground)
		}
		s.processes = slices.Delete(s.processes, i, i+1)
	}
	s.starting++
	return nil
}

func (s *session) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.starting--
}

func (s *session) Processes(ctx context.Context) ([]brig.Process, error) {
	_, leave, err := s.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	s.mu.Lock()
	defer s.mu.Unlock()
	list := make([]brig.Process, len(s.processes))
	for i, b := range s.processes {
		list[i] = *b.describe()
	}
	return list, nil
}

// withProcess makes a call about a background command.
func (s *session) withProcess(ctx context.Context, id int, call func(context.Context, *background) error) error {
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	s.mu.Lock()
	var found *background
	if i := slices.IndexFunc(s.processes, func(b *background) bool { return b.id == id }); i >= 0 {
		found = s.processes[i]
	}
	s.mu.Unlock()
	if found == nil {
		return fault.Refuse(brig.ErrNotFound, "the session has no process %d", id)
	}
	return call(ctx, found)
}

func (s *session) ReadProcess(ctx context.Context, id int) (p *brig.Process, err error) {
	err = s.withProcess(ctx, id, func(_ context.Context, b *background) error {
		p = b.describe() // first, so that a process which is said to have ended has no output still to come
		stdout, lostOut := b.stdout.take(p.Running)
		stderr, lostErr := b.stderr.take(p.Running)
		p.Stdout, _ = asText(stdout)
		p.Stderr, _ = asText(stderr)
		p.DroppedBytes = lostOut + lostErr
		return nil
	})
	return p, err
}

func (s *session) WaitProcess(ctx context.Context, id int) (p *brig.Process, err error) {
	err = s.withProcess(ctx, id, func(ctx context.Context, b *background) error {
		select {
		case <-b.done:
			p = b.describe()
			return nil
		case <-ctx.Done():
			return fault.After(context.Cause(ctx))
		}
	})
	return p, err
}

// Signal 9 also ends the descendants that have left the process group.
func (s *session) Signal(ctx context.Context, id, signal int) error {
	if signal < 1 || signal > 64 {
		return fault.Refuse(brig.ErrInvalidRequest, "%d is not a signal: use a Linux number, such as 15 or 9", signal)
	}
	return s.withProcess(ctx, id, func(ctx context.Context, b *background) (err error) {
		if err := s.chain.room(); err != nil {
			return err
		}
		if signal == sigKill {
			b.process.Kill()
		} else if !closed(b.done) {
			if err = b.process.Signal(signal); err != nil {
				err = fault.After(s.blame(err))
			}
		}
		return s.e.sealSignal(ctx, s.chain, id, signal, err)
	})
}
