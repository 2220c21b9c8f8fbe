package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/cell"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/drivers"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// The kinds of interpreter.
const (
	python     = "python"
	javascript = "javascript"
	bash       = "bash"
)

const (
	// roleCells is the built-in JavaScript engine as a kept interpreter.
	roleCells = "brig-cells"
	// maxBetweenCells is how much of each stream waits for the next cell.
	// It also bounds an event's line then, since only a cell has a use for a long one.
	maxBetweenCells = 64 << 10
)

// interpreterOf returns the empty string for a job that runs as a program.
func interpreterOf(j *job) string {
	switch t := j.toolchain; {
	case t == nil, j.req.Cold, j.req.Terminal != nil: // a cell has its interpreter's streams
		return ""
	case t.Language.Name == bash && j.req.Shell:
		return bash
	case t.Language.Name == python:
		return python
	case t.Language.Name == javascript, t.Language.Name == "typescript":
		return javascript
	}
	return ""
}

// An interpreter is a process that speaks package cell's protocol.
type interpreter struct {
	box     *sessionBox
	process provider.Process
	channel channel
	ready   chan struct{}
	lastID  int
	// preset holds the variables that it started with, which a cell does not set again.
	preset map[string]string
	// exit and err are set before exited is closed.
	exit   provider.Exit
	err    error
	exited chan struct{}

	stdout, stderr unread
	mu             sync.Mutex // held while output is delivered, so that it cannot straddle two cells
	current        *runningCell
}

// driver is the program that keeps a kind of interpreter.
func (s *session) driver(j *job) *program {
	t := j.toolchain
	prog := &program{builtin: t.Builtin, path: union(t.Path, s.path), env: map[string]string{}}
	maps.Copy(prog.env, t.Plan("", j.limits).Env)
	switch {
	case t.Builtin:
		prog.argv = []string{roleCells}
	case interpreterOf(j) == bash:
		prog.argv = drivers.Bash(t.Command)
	case interpreterOf(j) == python:
		prog.argv = drivers.Python(t.Command)
	default:
		prog.argv = drivers.Node(t.Command)
	}
	s.networks.equip(j, prog)
	s.grants.equip(prog)
	return prog
}

// interpreterIn returns the context's interpreter, and whether it had to start one.
func (s *session) interpreterIn(ctx context.Context, box *sessionBox, j *job, c *interpreterSlot) (in *interpreter, fresh bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.removed {
		return nil, false, fault.New(brig.ErrNotFound, "the interpreter %q was reset while the cell waited", c.name)
	}
	if in = c.running; in != nil && in.box == box && !closed(in.exited) {
		return in, false, nil
	}
	prog := s.driver(j)
	if err := writeFiles(ctx, box, j.limits, prog.files, nil); err != nil {
		return nil, false, err
	}
	if interpreterOf(j) == python {
		s.e.sessions.runPython.Store(true)
	}
	c.regainSecrets(j.req.Env)
	cmd := s.interpreterStart(prog, c)
	if c.running = box.takeSpare(cmd); c.running != nil {
		c.running.preset = c.preset
		return c.running, true, nil
	}
	c.running, err = newInterpreter(box, c.preset, func(streams provider.Command) (provider.Process, error) {
		return box.Start(ctx, withStreams(cmd, streams))
	})
	return c.running, true, err
}

// interpreterStart is the command, without its streams, that starts a driver for a slot.
func (s *session) interpreterStart(prog *program, c *interpreterSlot) provider.Command {
	return provider.Command{
		Argv: prog.argv, Builtin: prog.builtin, Dir: cmp.Or(c.dir, s.ground.cwd(s.writable)), User: c.user,
		Env: environ(&job{req: brig.Request{Env: c.preset, User: c.user}, ground: s.ground}, prog),
	}
}

func withStreams(cmd, streams provider.Command) provider.Command {
	cmd.Channel, cmd.Stdout, cmd.Stderr = streams.Channel, streams.Stdout, streams.Stderr
	return cmd
}

// newInterpreter has start make the process, given its streams.
func newInterpreter(box *sessionBox, preset map[string]string, start func(provider.Command) (provider.Process, error)) (in *interpreter, err error) {
	in = &interpreter{
		box: box, preset: preset, ready: make(chan struct{}), exited: make(chan struct{}),
		stdout: unread{size: maxBetweenCells}, stderr: unread{size: maxBetweenCells},
	}
	in.channel = channel{requests: make(chan io.Reader, 1), closed: make(chan struct{}), onLine: in.hear}
	if in.process, err = start(provider.Command{Channel: &in.channel, Stdout: printed{in, false}, Stderr: printed{in, true}}); err != nil {
		return nil, err
	}
	go func() {
		in.exit, in.err = in.process.Wait()
		in.channel.Close()
		close(in.exited)
		in.process.Kill() // whatever it left running
	}()
	return in, nil
}

// printed sends one of the interpreter's streams to the running cell, or keeps it for the next.
type printed struct {
	in       *interpreter
	isStderr bool
}

func (p printed) Write(data []byte) (int, error) {
	in := p.in
	in.mu.Lock()
	defer in.mu.Unlock()
	var to io.Writer
	switch c := in.current; {
	case c == nil && p.isStderr:
		to = &in.stderr
	case c == nil:
		to = &in.stdout
	case p.isStderr:
		to = &c.streams.stderr
	default:
		to = &c.streams.stdout
	}
	_, _ = to.Write(data) // a cell's streams refuse what is past its limit, and the next cell's must not
	return len(data), nil
}

// attach makes c the running cell, and gives it what was printed since the last.
func (in *interpreter) attach(c *runningCell) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.current = c
	in.channel.inCell.Store(true)
	for kept, stream := range map[*unread]*output{&in.stdout: &c.streams.stdout, &in.stderr: &c.streams.stderr} {
		data, dropped := kept.take(false)
		if c.dropped += dropped; len(data) > 0 {
			_, _ = stream.Write(data)
		}
	}
}

func (in *interpreter) detach() {
	in.mu.Lock()
	in.current = nil
	in.mu.Unlock()
	in.channel.inCell.Store(false)
	in.channel.forgetLongLine()
}

// hear takes a line from the channel, or nil for one that was too long. Nonsense is the code's own affair.
func (in *interpreter) hear(line []byte) {
	var event cell.Event
	if line != nil && json.Unmarshal(line, &event) != nil {
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	switch c := in.current; {
	case event.Ready && !closed(in.ready):
		close(in.ready)
	case c == nil:
	case line == nil:
		c.overflow()
	case event.Display != nil:
		c.show(*event.Display)
	case event.Done != nil && event.Done.ID == c.id:
		c.done, in.current = event.Done, nil
		close(c.finished)
	}
}

// lastWords is the end of what an interpreter said before it became ready.
func (in *interpreter) lastWords() string {
	data, _ := in.stderr.take(false)
	return strings.TrimSpace(string(data[max(0, len(data)-300):]))
}

// A channel is the host's end of an interpreter's descriptor 3.
type channel struct {
	requests chan io.Reader
	unsent   io.Reader
	closed   chan struct{}
	closing  sync.Once

	onLine func([]byte)
	inCell atomic.Bool

	mu      sync.Mutex
	line    []byte
	tooLong bool
}

// forgetLongLine drops what a cell left of an event that it never finished.
func (c *channel) forgetLongLine() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.line) > maxBetweenCells {
		c.line, c.tooLong = nil, true
	}
}

func (c *channel) Read(p []byte) (int, error) {
	for {
		if c.unsent == nil {
			select {
			case c.unsent = <-c.requests:
			case <-c.closed:
				return 0, io.EOF
			}
		}
		n, err := c.unsent.Read(p)
		if errors.Is(err, io.EOF) {
			c.unsent, err = nil, nil
		}
		if n > 0 || err != nil {
			return n, err
		}
	}
}

func (c *channel) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	longest := maxBetweenCells
	if c.inCell.Load() {
		longest = cell.MaxEventBytes
	}
	for piece := range bytes.Lines(p) {
		if !c.tooLong && len(c.line)+len(piece) > longest {
			c.line, c.tooLong = nil, true
			c.onLine(nil)
		}
		if !c.tooLong {
			c.line = append(c.line, piece...)
		}
		if piece[len(piece)-1] == '\n' {
			if len(c.line) > 1 {
				c.onLine(c.line)
			}
			c.line, c.tooLong = nil, false
		}
	}
	return len(p), nil
}

func (c *channel) Close() error {
	c.closing.Do(func() { close(c.closed) })
	return nil
}
