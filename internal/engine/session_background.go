package engine

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/receipt"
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
	// input is nil unless the command is interactive.
	input *input
	// settle ends its input and its use of grants, and puts both in the chain.
	settle    func()
	keep      int
	started   time.Time
	cpu, wall time.Duration
	// patient makes the command wait while its output is unread. stirred tells of any change in that output.
	patient atomic.Bool
	stirred bell
	// waiting counts the streams that wait so.
	waiting atomic.Int32
	forget  func()
	// terminal is the size that it started with, and viewer is whoever waits for its output.
	terminal *brig.Terminal
	viewer   viewer
	// announced is closed once its start is in the chain.
	announced chan struct{}
	// exit is set before done is closed.
	exit provider.Exit
	done chan struct{}
}

// newBackground returns a command whose unread output counts against its caller, until forget is called or
// the session ends.
func (s *session) newBackground(argv []string, size int) *background {
	b := &background{argv: slices.Clone(argv), keep: size, settle: func() {}, announced: make(chan struct{}), done: make(chan struct{})}
	for _, u := range []*unread{&b.stdout, &b.stderr} {
		u.size, u.shared, u.caller = size, backlogs(), s.caller
	}
	var listed context.Context
	listed, b.forget = context.WithCancel(s.life)
	context.AfterFunc(listed, func() {
		b.stdout.discard()
		b.stderr.discard()
		b.patient.Store(false)
		b.stirred.ring()
	})
	return b
}

func (b *background) describe() *brig.Process {
	p := &brig.Process{ID: b.id, Argv: slices.Clone(b.argv), Running: !closed(b.done), Terminal: b.terminal != nil}
	if !p.Running {
		if p.ExitCode, p.Signal = b.exit.Code, b.exit.Signal; p.Signal != 0 {
			p.ExitCode = 128 + p.Signal
		}
	}
	return p
}

func (s *session) Start(ctx context.Context, req brig.Request) (*brig.Process, error) {
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	j, err := s.admit(ctx, req)
	switch live := req.Live; {
	case err != nil:
	case live.Stdin != nil || live.Stdout != nil || live.Stderr != nil:
		err = fault.New(brig.ErrInvalidRequest, "a background command has no live streams: set Interactive, and use Attach")
	case len(req.Collect) > 0 || req.Interpreter != "" || req.Shell || req.Changes:
		err = fault.New(brig.ErrInvalidRequest, "a background command has no interpreter or kept shell, and collects nothing: read its files from the session")
	default:
		err = cmp.Or(s.tab.account.CheckCPU(), s.chain.room())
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
	record := describe(receipt.Start, j)
	b, err := s.launch(ctx, j, prog)
	if err != nil {
		if err = s.blame(err); !brig.NothingRan(err) || len(req.Files) > 0 {
			_, err = s.e.note(s.chain, record, err)
		}
		return nil, err
	}
	record.Process = b.id
	p := b.describe()
	p.Receipt, err = s.e.note(s.chain, record, nil)
	if close(b.announced); err != nil {
		b.kill()
		return nil, fault.After(err)
	}
	return p, nil
}

func (s *session) launch(ctx context.Context, j *job, prog *program) (*background, error) {
	ctx, box, hold, err := s.boxToRunIn(ctx)
	if err != nil {
		return nil, err
	}
	defer hold.Release()
	if err := s.takePlace(); err != nil {
		return nil, err
	}
	defer s.leavePlace()
	s.keeper.allow(j.limits.CPU)
	box.used.Store(true)
	if err := writeFiles(ctx, box, j.limits, prog.files, j.req.Files); err != nil {
		return nil, fault.Before(err)
	}
	if err := checkWorkDir(ctx, box, j.req.Cwd); err != nil {
		return nil, err
	}
	size := int(min(j.limits.KeepBytes, maxUnread))
	interactive := j.req.Interactive || j.req.Terminal != nil
	if interactive { // none of its output is dropped, whatever keep_bytes says
		size = maxUnread
	}
	b := s.newBackground(prog.argv, size)
	b.cpu, b.wall, b.terminal = j.limits.CPU, j.limits.Wall, j.req.Terminal
	stdin, doneWithInput := lastingStdin(j.req)
	if err := s.connect(b, j.id, interactive, stdin, func(cmd provider.Command) (provider.Process, error) {
		cmd.Argv, cmd.Builtin, cmd.Env = argvFrom(j.cwd(), prog, len(j.req.Args)), prog.builtin, environ(j, prog)
		cmd.Dir, cmd.User = workDir(j.cwd()), j.req.User
		return box.Start(ctx, cmd)
	}); err != nil {
		doneWithInput()
		return nil, err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	b.id, s.processes = s.lastID, append(s.processes, b)
	s.follow(b, func() {
		doneWithInput()
		s.tidy(box, prog)
	})
	return b, nil
}

// connect has start make a command's process, given its streams and limits.
func (s *session) connect(b *background, run string, interactive bool, stdin io.Reader, start func(provider.Command) (provider.Process, error)) (err error) {
	if b.started = time.Now(); interactive {
		endGrants, err := s.grants.begin(s.life, &job{id: run, started: b.started, limits: brig.Limits{Wall: cmp.Or(b.wall, s.config.MaxLifetime)}})
		if err != nil {
			b.forget()
			return fault.Before(err)
		}
		b.input = newInput(stdin)
		b.patient.Store(b.terminal == nil)
		stdin, b.settle = b.input, sync.OnceFunc(func() { s.account(b, endGrants()) })
	}
	if b.process, err = start(provider.Command{
		CPU: b.cpu, Wall: b.wall, UntilOutputEnds: interactive && b.terminal == nil, Terminal: b.terminal,
		Stdin: stdin, Stdout: backgroundOutput{b, &b.stdout}, Stderr: backgroundOutput{b, &b.stderr},
	}); err != nil {
		b.forget()
		b.settle() // the grants were open for whatever else runs in the sandbox
		return fault.From(err)
	}
	return nil
}

// follow keeps the chain open until the command has ended.
func (s *session) follow(b *background, tidy func()) {
	s.calls.Go(func() {
		var err error
		if b.exit, err = b.process.Wait(); err != nil {
			b.exit = provider.Exit{Signal: sigKill} // it went with its sandbox
		}
		<-b.announced
		b.settle()
		tidy()
		close(b.done)
	})
}

// account records what an interactive command was sent, and what it asked of grants. An error breaks the chain,
// which the next call reports.
func (s *session) account(b *background, calls []brig.Call) {
	if sent := b.input.end(); sent.size > 0 {
		_, _ = s.e.note(s.chain, &receipt.Record{Kind: receipt.Input, Process: b.id, File: describeFile("", sent)}, nil)
	}
	if len(calls) > 0 {
		_, _ = s.e.note(s.chain, &receipt.Record{Kind: receipt.Calls, Process: b.id, Calls: describeCalls(calls)}, nil)
	}
}

// kill no longer waits for anyone to read the output.
func (b *background) kill() {
	b.patient.Store(false)
	b.stirred.ring()
	b.process.Kill()
}

// takePlace holds a place in the list of processes until leavePlace.
func (s *session) takePlace() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.processes)+s.starting >= maxBackground {
		i := slices.IndexFunc(s.processes, func(b *background) bool { return closed(b.done) })
		if i < 0 {
			return fault.Refuse(brig.ErrAtCapacity, "the session has %d background commands running: end one", maxBackground)
		}
		s.processes[i].forget()
		s.processes = slices.Delete(s.processes, i, i+1)
	}
	s.starting++
	return nil
}

func (s *session) leavePlace() {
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
		b.stirred.ring()
		p.Stdout, _ = asText(stdout)
		p.Stderr, _ = asText(stderr)
		p.DroppedBytes = lostOut + lostErr
		return nil
	})
	return p, err
}

// signal 9 also ends the descendants that have left the process group.
func (s *session) signal(ctx context.Context, id, signal int) (signed *brig.Receipt, err error) {
	if signal < 1 || signal > 64 {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "%d is not a signal: use a Linux number, such as 15 or 9", signal)
	}
	err = s.withProcess(ctx, id, func(_ context.Context, b *background) (err error) {
		if err := s.chain.room(); err != nil {
			return err
		}
		if signal == sigKill {
			b.kill()
		} else if !closed(b.done) {
			if err = b.process.Signal(signal); err != nil {
				err = fault.After(s.blame(err))
			}
		}
		signed, err = s.e.note(s.chain, &receipt.Record{Kind: receipt.Signal, Process: id, Signal: signal}, err)
		return err
	})
	return signed, err
}
