package judge

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dialogue"
	"github.com/brig-sandbox/brig/internal/grading/clock"
	"github.com/brig-sandbox/brig/internal/grading/unit"
)

const (
	// A solution that has ended is started again for the next test, until it has run or timed out so often.
	maxLives, maxTimeouts = 32, 3
	// driverCPU is the most that a driver may need to start, which is not the solution's time.
	driverCPU = 10 * time.Second
	// partBytes is how much of a frame brig holds at a time.
	partBytes = 64 << 10
	keptText  = 4 << 10
)

// A party is a driver that brig is talking to. Writing to it never waits.
type party struct {
	*dialogue.Side
	clock *clock.Clock
	// ended is closed when its run has returned res and err.
	ended chan struct{}
	res   *brig.Result
	err   error
}

// start runs a driver. It may be kept waiting for so long by the other.
func (b *bout) start(ctx context.Context, driver func(*brig.Request), limits brig.Limits, kept time.Duration) *party {
	req := b.request()
	req.Cold, req.Limits, req.Image = false, limits, b.problem.Unit.Image
	driver(&req)
	theirs, ours := dialogue.New(false, b.spool, dialogue.Terms{}, dialogue.Terms{})
	req.Live.Stdin, req.Live.Stdout, req.Live.Peer.Pair = theirs, theirs, b.pair
	p := &party{Side: ours, clock: clock.On(&req, b.bench.Ceilings.Wall), ended: make(chan struct{})}
	req.Limits.Wall = max(req.Limits.Wall, min(req.Limits.Wall+kept, b.bench.Ceilings.Wall))
	p.clock.Pause()
	go func() {
		defer close(p.ended)
		p.res, p.err = p.clock.Stop(b.run(ctx, req))
		theirs.Exited()
		theirs.EndOutput()
	}()
	return p
}

func (p *party) send(kind unit.Kind, payload []byte) error {
	_, err := p.Write(unit.Frame(kind, payload))
	return err
}

func (p *party) wait() (*brig.Result, error) {
	<-p.ended
	p.Close()
	return p.res, p.err
}

// A life is one run of the solution.
type life struct {
	*party
	greeted, used bool
	// start is the CPU time of the driver's start. cpu and wall are what has been charged to tests.
	start, cpu, wall time.Duration
	tests            []*unitTest
}

func (b *bout) revive(ctx context.Context) {
	limits := b.result.Limits
	limits.CPU = max(limits.CPU, min(limits.CPU+driverCPU, b.bench.Ceilings.CPU))
	b.life = &life{party: b.start(ctx, b.driver.Solution, limits, b.testLimits.Wall)}
	b.lives++
}

// charge gives a test what the solution has used since the test before.
func (l *life) charge(t *unitTest) {
	cpu, wall := max(l.cpu, l.clock.CPU()-l.start), max(l.wall, l.clock.Own())
	t.usage.CPU, t.usage.Wall = t.usage.CPU+cpu-l.cpu, t.usage.Wall+wall-l.wall
	l.cpu, l.wall, l.tests = cpu, wall, append(l.tests, t)
}

// errEnded says that the solution gave no reply.
var errEnded = errors.New("the solution has ended")

// call carries a frame of the tests' to the solution, and its reply back.
func (b *bout) call(ctx context.Context, size int64) error {
	t := b.now()
	if b.life == nil && t.found.verdict == "" && b.lives < maxLives && b.timeouts < maxTimeouts {
		b.revive(ctx)
	}
	if b.life == nil {
		t.fail(b.lastEnd)
		if _, err := io.CopyN(io.Discard, b.tests, size); err != nil {
			return err
		}
		return b.tests.send(unit.Gone, nil)
	}
	b.tests.clock.Pause()
	defer b.tests.clock.Resume()
	why, err := b.exchange(t, size)
	if !errors.Is(err, errEnded) {
		return err
	}
	l := b.life
	if why != "" {
		t.fail(finding{verdict: RuntimeError, message: why, public: "ended with an error"})
		l.clock.Kill()
	}
	<-l.ended
	if l.err == nil {
		if !l.greeted {
			return judgeErrorf("%s could not start brig's driver on provider %s: it %s\n%s", b.Language, l.res.Provider, ending(l.res, b.result.Limits), excerpt(l.res.Stderr))
		}
		t.fail(failure(l.res, b.result.Limits))
	}
	l.tests = append(l.tests, t)
	if b.lastEnd = t.found; t.found.verdict == TimeLimit {
		b.timeouts++
	}
	return cmp.Or(b.retire(), b.tests.send(unit.Gone, nil))
}

// exchange returns errEnded if the solution has ended, or with a reason if it is to be ended.
func (b *bout) exchange(t *unitTest, size int64) (why string, _ error) {
	l := b.life
	if !l.greeted {
		if kind, _, err := unit.ReadHead(l); err != nil || kind != unit.Hello {
			l.clock.Kill()
			return "", errEnded
		}
		l.greeted, l.start = true, l.clock.CPU()
		l.clock.LimitCPU(l.start + b.result.Limits.CPU + b.result.Limits.ExtraCPU)
		if err := l.send(unit.Source, []byte(b.Code)); err != nil {
			return "", err
		}
	}
	head := unit.Head(unit.Call, size)
	err := inParts(b.tests, size, func(part []byte, _ bool) (err error) {
		_, err = l.Write(append(head, part...))
		head = nil
		l.clock.Handoff()
		return err
	})
	if err != nil {
		return "", err
	}
	l.clock.Resume()
	defer l.clock.Pause()
	return b.reply(t)
}

// reply passes on what the solution says next.
func (b *bout) reply(t *unitTest) (why string, _ error) {
	l := b.life
	first := b.lives == 1 && !l.used // it has seen nothing of the tests
	l.used = true
	kind, size, err := unit.ReadHead(l)
	switch {
	case err != nil:
	case kind == unit.Reply:
		t.bytes, t.replies = t.bytes+size, t.replies+1
		err = inParts(l, size, func(part []byte, last bool) error {
			if l.clock.Handoff(); last {
				return b.tests.send(unit.Reply, part)
			}
			return b.tests.send(unit.Part, part)
		})
	case kind == unit.Unparsed && first:
		if b.unparsed, err = unit.ReadText(l, size, keptText); err == nil {
			return "", errNotCompiled
		}
	case kind == unit.Gone:
		if why, err = unit.ReadText(l, size, keptText); err == nil {
			return cmp.Or(why, "ended"), errEnded
		}
	default:
		return "wrote to the pipe that leads to the tests", errEnded
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		<-l.ended
		return "", errEnded
	}
	return "", err
}

// inParts reads so many bytes, and calls use at least once.
func inParts(r io.Reader, size int64, use func(part []byte, last bool) error) error {
	for buffer := make([]byte, min(size, partBytes)); ; {
		part := buffer[:min(size, partBytes)]
		if _, err := io.ReadFull(r, part); err != nil {
			return err
		}
		size -= int64(len(part))
		if err := use(part, size == 0); err != nil || size == 0 {
			return err
		}
	}
}

// retire ends the solution's run, and gives its tests the final figures. A limit that it passed after its last
// reply, or between two readings of the meter, fails the last of them.
func (b *bout) retire() error {
	l := b.life
	if l == nil {
		return nil
	}
	b.life = nil
	l.clock.Kill()
	res, err := l.wait()
	if err != nil {
		return err
	}
	if b.keep(res); !l.greeted {
		return nil
	}
	if len(l.tests) == 0 {
		l.tests = append(l.tests, b.now())
	}
	used, last := res.Usage.CPU, l.tests[len(l.tests)-1]
	if !res.Warm {
		used -= l.start
	}
	last.usage.CPU, last.usage.Wall = last.usage.CPU+max(0, used-l.cpu), last.usage.Wall+max(0, res.Usage.Wall-l.wall)
	if res.Status != brig.MemoryLimit && res.Status != brig.OutputLimit && used > b.result.Limits.CPU {
		res.Status = brig.CPULimit
	}
	if found := failure(res, b.result.Limits); found.verdict != RuntimeError && res.Status != brig.Signaled {
		if last.fail(found); last.skip != "" {
			b.outside.fail(found)
		}
	}
	for _, t := range l.tests {
		t.usage.MemoryBytes, t.usage.Source, t.stderr = max(t.usage.MemoryBytes, res.Usage.MemoryBytes), res.Usage.Source, cmp.Or(t.stderr, res.Stderr)
	}
	return nil
}
