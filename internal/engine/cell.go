package engine

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/jail/meter"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/cell"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

const (
	sigInterrupt = 2
	// interruptAgain covers a signal that arrived just before the cell began, or that the code caught.
	interruptAgain = 500 * time.Millisecond
	// minStartTime is allowed for starting an interpreter, even where the cell's own limit is shorter.
	minStartTime = time.Minute

	// roleRewrite strips the types from a TypeScript cell.
	roleRewrite = "brig-rewrite"

	// What one cell may display. More counts as passing the output limit.
	maxDisplays     = 1000
	maxDisplayBytes = 64 << 20
)

// A runningCell gathers what a cell produces. The interpreter's mu guards it while it is attached.
type runningCell struct {
	id      int
	streams *streams
	onShow  func(brig.Display)
	// stop is signalled when the cell should be interrupted.
	stop chan struct{}

	displays     []brig.Display
	displayBytes int64
	dropped      int64
	done         *cell.Done
	finished     chan struct{}
}

func (c *runningCell) interrupt() {
	select {
	case c.stop <- struct{}{}:
	default:
	}
}

func (c *runningCell) overflow() {
	s := c.streams
	s.mu.Lock()
	defer s.mu.Unlock()
	s.overflow, s.stopped = true, true
	c.interrupt()
}

// show counts a display as output.
func (c *runningCell) show(d brig.Display) {
	s, size := c.streams, int64(len(d.MIME)+len(d.Text)+len(d.Bytes))
	s.mu.Lock()
	defer s.mu.Unlock()
	switch c.displayBytes += size; {
	case s.stopped:
	case size > s.room || c.displayBytes > maxDisplayBytes || len(c.displays) == maxDisplays:
		s.overflow, s.stopped = true, true
		c.interrupt()
	case !s.hold(size):
		c.interrupt()
	default:
		s.room, c.displays = s.room-size, append(c.displays, d)
		if c.onShow != nil {
			c.onShow(d)
		}
	}
}

// runCell runs a job in its context's interpreter, from writing its files to collecting them.
func (s *session) runCell(ctx context.Context, box *sessionBox, j *job, cells *interpreterSlot) (*outcome, error) {
	if err := writeFiles(ctx, box, j.limits, nil, j.req.Files); err != nil {
		return nil, fault.Before(err)
	}
	if err := checkWorkDir(ctx, box, j.req.Cwd); err != nil {
		return nil, err
	}
	code := strings.TrimPrefix(j.req.Code, "\uFEFF")
	if kind := interpreterOf(j); kind == bash {
		code = j.toolchain.Plan(code, j.limits).Source.Text // with its line ends mended
	} else if j.toolchain.Language.Name != kind && !j.toolchain.Builtin {
		stripped, failed, err := stripTypes(ctx, box, j)
		if failed != nil || err != nil {
			return failed, err
		}
		code = stripped
	}
	in, fresh, err := s.interpreterIn(ctx, box, j, cells)
	if err == nil {
		err = in.awaitReady(ctx, j)
	}
	if err != nil {
		cells.stop()
		return nil, fault.Before(err)
	}
	out, err := in.run(ctx, j, code, s.config.InterruptGrace)
	if err == nil && !box.gone() {
		err = collectFiles(ctx, box, j, out.result)
	}
	if err != nil {
		return nil, fault.After(err)
	}
	out.result.Fresh, out.result.Warm = fresh, true
	return out, nil
}

// stripTypes compiles a TypeScript cell inside the session's box, and so within its limits.
func stripTypes(ctx context.Context, box *sessionBox, j *job) (code string, failed *outcome, err error) {
	compiler := &job{choice: j.choice, req: brig.Request{Stdin: j.req.Code}, limits: j.limits}
	compiler.limits.CPU, compiler.limits.Wall = max(j.limits.CPU, 10*time.Second), max(j.limits.Wall, minStartTime)
	compiler.limits.OutputBytes, compiler.limits.KeepBytes = cell.MaxEventBytes, cell.MaxEventBytes
	out, err := execute(ctx, box, compiler, &program{argv: []string{roleRewrite, j.toolchain.Language.Name}, builtin: true})
	if err != nil {
		return "", nil, fault.Before(err)
	}
	res := out.result
	if res.Status == brig.OK {
		return res.Stdout, nil, nil
	}
	message := cut(res.Stderr, j.limits.KeepBytes)
	if len(res.LimitsHit) > 0 {
		message += "brig: the compiler reached the session's " + string(res.LimitsHit[0]) + " limit\n"
	}
	failed = (&compilation{output: message, exitCode: res.ExitCode}).outcome(j)
	failed.result.CompileOutput = message
	return "", failed, nil
}

// awaitReady succeeds too where a limit killed the interpreter, because that is the cell's result.
func (in *interpreter) awaitReady(ctx context.Context, j *job) error {
	if closed(in.ready) {
		return context.Cause(ctx)
	}
	allowed := max(j.limits.Wall, minStartTime)
	select {
	case <-in.ready:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(allowed):
		return fault.New(brig.ErrInternal, "the %s interpreter did not start within %s", j.toolchain.Language.Name, allowed)
	case <-in.exited:
	}
	if in.err != nil || len(in.exit.Hit) > 0 || closed(in.ready) {
		return in.err
	}
	return fault.New(brig.ErrUnsupported, "the %s interpreter does not start in this session: %q", j.toolchain.Language.Name, in.lastWords())
}

// run sends one cell and waits for its end, or the interpreter's.
func (in *interpreter) run(ctx context.Context, j *job, code string, grace time.Duration) (*outcome, error) {
	in.lastID++
	c := &runningCell{id: in.lastID, streams: newStreams(j), onShow: j.req.Live.Display, stop: make(chan struct{}, 1), finished: make(chan struct{})}
	env := maps.Clone(j.req.Env)
	maps.DeleteFunc(env, func(name, value string) bool { own, ok := in.preset[name]; return ok && own == value })
	request, err := encodeCell(interpreterOf(j), cell.Request{
		ID: c.id, Code: code, Language: j.toolchain.Language.Name, Dir: workDir(j.req.Cwd), Args: j.req.Args, Env: env,
	}, stdinOf(j.req))
	if err != nil {
		return nil, err
	}
	watch, err := provider.StartWatch(in.box, j.limits.CPU+j.limits.ExtraCPU, j.limits.Wall, c.interrupt)
	if err != nil {
		return nil, err
	}
	c.streams.onStop(c.interrupt)
	in.attach(c)
	select {
	case in.channel.requests <- request:
	default:
		in.process.Kill() // it claimed to have finished a cell that it has not read
	}
	select {
	case <-c.finished:
	case <-in.exited:
	case <-c.stop:
		in.interrupt(c, grace)
	case <-ctx.Done():
		in.interrupt(c, grace)
		err = context.Cause(ctx)
	}
	in.detach()
	var exit provider.Exit
	exit.Usage, exit.Hit = watch.Stop()
	exit.Usage.Source = in.box.Source()
	if err == nil {
		err = in.judge(c, &exit)
	}
	if failed := c.done == nil || c.done.Error != nil || c.done.ExitCode != 0; err == nil && failed && watch.Evicted() && !slices.Contains(exit.Hit, brig.LimitMemory) {
		err = meter.ErrEvicted
	}
	out, streamErr := c.streams.finish(j, exit)
	if err == nil {
		err = streamErr
	}
	res := out.result
	res.Displays, res.DroppedBytes = c.displays, res.DroppedBytes+c.dropped
	if c.done != nil {
		res.Value = cut(c.done.Value, j.limits.KeepBytes)
		size := len(res.Value)
		if e := c.done.Error; e != nil {
			res.Exception = &brig.Exception{Name: cut(e.Name, 1024), Message: cut(e.Message, j.limits.KeepBytes), Traceback: cut(e.Traceback, j.limits.KeepBytes)}
			size += len(res.Exception.Message) + len(res.Exception.Traceback)
		}
		if err == nil {
			err = j.req.Live.Spool.Hold(2 * int64(size))
		}
	}
	return out, err
}

// interrupt returns when the cell has ended. If that takes longer than grace, it kills the interpreter.
func (in *interpreter) interrupt(c *runningCell, grace time.Duration) {
	kill := time.AfterFunc(grace, in.process.Kill)
	for ended := false; !ended; {
		// Signal returns once the signal is sent, so none can land in the next cell.
		_ = in.process.Signal(sigInterrupt) // where it fails, the kill follows
		select {
		case <-c.finished:
			ended = true
		case <-in.exited:
			ended = true
		case <-time.After(interruptAgain):
		}
	}
	if !kill.Stop() {
		<-in.exited
	}
}

// judge says how a cell ended, as if it had been a command.
func (in *interpreter) judge(c *runningCell, exit *provider.Exit) error {
	if done := c.done; done != nil {
		if exit.Code = int(done.ExitCode); done.Error != nil {
			exit.Code = 1
			if done.Limit == brig.LimitMemory || done.Limit == brig.LimitDisk {
				exit.Hit = append(exit.Hit, done.Limit)
			}
		}
		return nil
	}
	if in.err != nil {
		if len(exit.Hit) == 0 {
			return in.err
		}
		exit.Signal = sigKill // the sandbox went with the limit that it passed
		return nil
	}
	exit.Code, exit.Signal = in.exit.Code, in.exit.Signal
	// The interpreter's own list reaches back to its start, so only what killed it belongs to this cell.
	if !closed(in.ready) {
		exit.Hit = append(exit.Hit, in.exit.Hit...)
	} else if len(exit.Hit) == 0 && exit.Signal != 0 && slices.Contains(in.exit.Hit, brig.LimitMemory) {
		exit.Hit = append(exit.Hit, brig.LimitMemory)
	}
	return nil
}

// cut takes the middle out of a text that is longer than size.
func cut(text string, size int64) string {
	if int64(len(text)) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size/2], "") + "…" + strings.ToValidUTF8(text[int64(len(text))-size/2:], "")
}
