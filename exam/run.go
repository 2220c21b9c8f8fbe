package exam

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"time"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dialogue"
	"github.com/brig-sandbox/brig/internal/base/dsse"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/grading"
	"github.com/brig-sandbox/brig/internal/grading/simulator"
)

const (
	maxSeedBytes = 256
	usualWall    = 30 * time.Second
)

// Run examines a controller. What the controller did is in the Result; an error means that brig or the
// simulator did not do its job. With a daemon's client, the daemon runs its exam of that name.
func Run(ctx context.Context, runner brig.Runner, e *Exam, s Submission) (*Result, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	var res *Result
	if err := runner.Grade(ctx, task(runner, e, s, &res)); err != nil {
		return nil, err
	}
	return res, nil
}

// conduct examines, and signs.
func conduct(ctx context.Context, runner brig.Runner, bench grading.Bench, e *Exam, s Submission) (*Result, error) {
	if e.module == nil {
		return nil, e.unknown()
	}
	started, seed := time.Now(), cmp.Or(s.Seed, rand.Text())
	ep, run, err := sit(ctx, runner, e, s.Request, seed)
	if err != nil {
		return nil, err
	}
	res := ep.result()
	res.Exam, res.SimulatorSHA256, res.CodeSHA256 = e.name, e.SHA256(), dsse.Sum([]byte(s.Code))
	res.Scenario, res.SeedDrawn = rand.Text()+":"+seed, s.Seed == ""
	res.ScenarioSHA256 = dsse.Sum([]byte(res.Scenario))
	res.Tier, res.Provider, res.Enforced, res.Usage, res.Stderr = run.Tier, run.Provider, run.Enforced, run.Usage, run.Stderr
	if err := sign(ctx, bench, res, s, run, started); err != nil {
		return nil, fault.After(err)
	}
	return res, nil
}

func (s Submission) check() error {
	switch live := s.Live; {
	case s.Stdin != "" || len(s.StdinBytes) > 0 || live.Stdin != nil || live.Stdout != nil || live.Stderr != nil || live.Display != nil:
		return fault.Refuse(brig.ErrInvalidRequest, "a controller's streams belong to the exam: leave out stdin, and pass data in a file")
	case len(s.Collect) > 0:
		return fault.Refuse(brig.ErrInvalidRequest, "an exam returns no files: leave out collect, and log to stderr")
	case len(s.Seed) > maxSeedBytes || !utf8.ValidString(s.Seed):
		return fault.Refuse(brig.ErrInvalidRequest, "the seed must be UTF-8 of at most %d bytes", maxSeedBytes)
	}
	return s.Validate()
}

// sit runs the controller against one episode.
func sit(ctx context.Context, runner brig.Runner, e *Exam, req brig.Request, seed string) (*episode, *brig.Result, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	d := newSitting(cmp.Or(req.Limits.Wall, usualWall)/3, cancel)
	defer d.close()
	begin := func() (*episode, error) { return e.begin(ctx, seed) }
	if e.own {
		// A module that breaks the ABI is refused before anything runs.
		ep, err := begin()
		if err != nil {
			return nil, nil, fault.Before(cmp.Or(context.Cause(ctx), err))
		}
		begin = func() (*episode, error) { return ep, nil }
	}
	d.open(begin)

	// Python buffers here as it does on any pipe, so that it takes one write to answer.
	env := map[string]string{"PYTHONUNBUFFERED": ""}
	maps.Copy(env, req.Env)
	req.Env, req.Live = env, brig.Live{Stdin: d, Stdout: d, Peer: dialogue.Peer{Started: d.useKill, Shortcut: d.useShortcut}}
	run, err := runner.Run(ctx, req)
	if err != nil && ctx.Err() == nil || brig.NothingRan(err) {
		return nil, nil, err
	}
	d.close()
	if err := context.Cause(ctx); err != nil {
		return nil, nil, fault.After(err)
	}
	d.blame(run)
	return d.episode, run, nil
}

func (e *Exam) begin(ctx context.Context, seed string) (*episode, error) {
	world, err := e.episode(ctx)
	if err != nil {
		return nil, err
	}
	layout, now, err := world.Start(sha256.Sum256([]byte(seed)))
	if err != nil {
		world.Close()
		return nil, fault.Hint(fault.New(brig.ErrInvalidRequest, "the simulator of %s cannot be used: %w", e.name, err), "docs/how-to/exams.md defines the ABI")
	}
	public := func(columns []simulator.Column) []Column {
		list := make([]Column, len(columns))
		for i, c := range columns {
			list[i] = Column(c)
		}
		return list
	}
	return newEpisode(world, now, Layout{layout.Ticks, layout.TickMS, public(layout.Observed), public(layout.Hidden), public(layout.Actions), layout.Scene}), nil
}
