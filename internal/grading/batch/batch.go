// Package batch runs a file of requests, and keeps their results in a file from which it can resume.
package batch

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/cores"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/grading"
	"github.com/brig-sandbox/brig/judge"
)

// Config describes a batch.
type Config struct {
	Runner brig.Runner
	In     io.Reader
	// Dir is what the paths of problems and workspaces are relative to.
	Dir  string
	Out  string
	Jobs int
	// Remote is set where the Runner is a daemon's client.
	Remote bool
	// Patience is how long a daemon may be out of reach before the batch stops.
	Patience time.Duration
	// CapacityWait is how long a line may wait for its turn before the batch stops.
	CapacityWait time.Duration
	// Progress is called after each line, and Bad for each that cannot be read. Calls do not overlap.
	Progress func(Tally)
	Bad      func(line int, err error)
	// Scores, if set, is given each judgement, also those that were in the output already.
	Scores *Scores
}

// A Tally counts lines.
type Tally struct {
	Results, Errors, Bad int
	// Resumed is how many of the results and errors were in the output already.
	Resumed int
}

// Lines returns how many lines have been dealt with.
func (t Tally) Lines() int { return t.Results + t.Errors + t.Bad }

type batch struct {
	Config
	out      *output
	problems problems
	uploads  uploads

	mu    sync.Mutex
	tally Tally
}

// Run returns an error if it stopped before the input's end. What it had not finished is not in the output.
func Run(ctx context.Context, c Config) (Tally, error) {
	out, err := openOutput(c.Out)
	if err != nil {
		return Tally{}, err
	}
	c.Runner = grading.Share{Slots: make(chan struct{}, cores.Spare())}.On(c.Runner)
	b := &batch{Config: c, out: out, problems: problems{loaded: map[string]*loadedProblem{}}}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	items := make(chan item)
	// Nobody waits for the reader, which may be blocked on a terminal. When it fails, lines under way finish.
	unread := make(chan error, 1)
	go func() {
		unread <- b.read(ctx, items)
		close(items)
	}()
	var jobs sync.WaitGroup
	for range c.Jobs {
		jobs.Go(func() {
			if err := b.work(ctx, items); err != nil {
				stop(err)
			}
		})
	}
	jobs.Wait()
	b.problems.closeIdle(0)
	b.uploads.removeIdle(ctx, b.Runner, 0)
	if err = context.Cause(ctx); err == nil {
		err = <-unread
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.tally, errors.Join(err, out.finish())
}

func (b *batch) read(ctx context.Context, items chan<- item) error {
	in := bufio.NewReaderSize(b.In, 64<<10)
	if isUTF16(in) {
		return fault.Refuse(brig.ErrInvalidRequest, "the input is in UTF-16: save it as UTF-8")
	}
	lineOf := map[string]int{}
	for number := 1; ctx.Err() == nil; number++ {
		line, err := readLine(in)
		var it item
		var key string
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, errLong):
		case err != nil:
			return fault.New(brig.ErrInvalidRequest, "reading the input: %w", err)
		case len(line) == 0:
			continue
		default:
			it, key, err = parse(line)
		}
		if first := lineOf[key]; err == nil && first > 0 {
			err = fmt.Errorf("line %d has the same id", first)
		}
		if err != nil {
			b.count(func(t *Tally) { t.Bad++; b.Bad(number, err) })
			continue
		}
		lineOf[key] = number
		if failed, done := b.out.failed[key]; done {
			b.count(func(t *Tally) { t.add(failed); t.Resumed++; b.Scores.add(b.out.judged[key]) })
			continue
		}
		select {
		case items <- it:
		case <-ctx.Done():
		}
	}
	return nil
}

func (t *Tally) add(failed bool) {
	if failed {
		t.Errors++
	} else {
		t.Results++
	}
}

func (b *batch) count(change func(*Tally)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(&b.tally)
	b.Progress(b.tally)
}

func (b *batch) work(ctx context.Context, items <-chan item) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case it, more := <-items:
			if !more {
				return nil
			}
			r, err := b.settle(ctx, it)
			if err != nil {
				return err
			}
			if err := b.out.write(r); err != nil {
				return fault.New(brig.ErrInternal, "writing a result: %w", err)
			}
			b.count(func(t *Tally) {
				if res, ok := r.Result.(*judge.Result); ok {
					b.Scores.add(sample{cmp.Or(r.Task, res.ProblemSHA256), res.Verdict})
				}
				t.add(r.Error != nil)
			})
		}
	}
}

// settle returns a line's record. An error is not the line's fault, and stops the batch: it would
// otherwise go through the whole input, and record each line as done.
func (b *batch) settle(ctx context.Context, it item) (record, error) {
	const tries = 3 // for a failure that a daemon in good health gives this line
	began := time.Now()
	served := began
	for failures := 0; ; {
		result, err := b.attempt(ctx, it)
		if err == nil {
			return record{ID: it.ID, Task: it.Task, Result: result}, nil
		}
		e := fault.From(err)
		switch {
		case ctx.Err() != nil:
			return record{}, context.Cause(ctx)
		case !e.NothingRan:
			return record{ID: it.ID, Error: e}, nil
		case e.Is(brig.ErrUnauthenticated):
			return record{}, fault.After(e)
		case e.Is(brig.ErrAtCapacity) || lackedDescriptors(e):
			if served = time.Now(); served.Sub(began) >= b.CapacityWait || e.RetryAfter > b.CapacityWait {
				return record{}, fault.Hint(fault.After(e), "the same command goes on from here, and --capacity-wait sets how long a line waits")
			}
		case e.Is(brig.ErrDisabled) || e.Is(brig.ErrInternal) && !b.reachable(ctx):
			if time.Since(served) >= b.Patience {
				return record{}, fault.After(e)
			}
		default:
			if failures++; failures == tries || !e.Is(brig.ErrInternal) {
				return record{ID: it.ID, Error: e}, nil
			}
		}
		select {
		case <-time.After(e.RetryAfter + rand.N(500*time.Millisecond)):
		case <-ctx.Done():
			return record{}, context.Cause(ctx)
		}
	}
}

// lackedDescriptors goes by the text, which is all that is left of a cause in the output.
func lackedDescriptors(e *brig.Error) bool { return strings.Contains(e.Detail, "too many open files") }

// isFinal reports whether an error is its line's own fault, and so would come again.
func isFinal(e *brig.Error) bool {
	passing := []error{brig.ErrInternal, brig.ErrAtCapacity, brig.ErrDisabled, brig.ErrUnauthenticated}
	return !slices.ContainsFunc(passing, e.Is) && !lackedDescriptors(e)
}

func (b *batch) reachable(ctx context.Context) bool {
	if !b.Remote {
		return true
	}
	_, err := b.Runner.Info(ctx)
	return err == nil
}

func (b *batch) attempt(ctx context.Context, it item) (any, error) {
	if it.Request != nil {
		return b.run(ctx, *it.Request)
	}
	if it.Judge.Problem == "" {
		p, err := judge.New(it.Judge.Inline)
		if err != nil {
			return nil, err
		}
		return judge.Run(ctx, b.Runner, p, it.Judge.Submission)
	}
	p, release, err := b.problems.use(b.resolve(it.Judge.Problem))
	defer release()
	if err != nil {
		return nil, fault.Before(err)
	}
	return judge.Run(ctx, b.Runner, p, it.Judge.Submission)
}

func (b *batch) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(b.Dir, path)
}
