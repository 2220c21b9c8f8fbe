package judge

import (
	"context"
	"maps"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/budget"
	"github.com/brig-sandbox/brig/internal/base/dialogue"
	"github.com/brig-sandbox/brig/internal/grading/problem"
)

const (
	// lastWord is how long an interactor has to end by itself after a solution has crashed. One that answers
	// a bad query with -1 and leaves would otherwise race with the solution that dies of reading it.
	lastWord = 500 * time.Millisecond
	// farewell is how long an interactor has to end once its input has, or once it has closed its stdout.
	farewell = 2 * time.Second
	// leeway multiplies the limits of a second try.
	leeway = 3
	// dearestTrip is the most CPU time that a sandbox's runtime is taken to spend on one round trip.
	dearestTrip = 10 * time.Millisecond
	// dearerWaking is what a round trip may add to the solution's own system calls when brig is at the other end.
	dearerWaking = 4 * time.Microsecond
	// quickAnswer is the CPU time for each query below which an interactor is not slow.
	quickAnswer = 250 * time.Microsecond
)

// A doubt is what one try at a dialogue knows of its time limits.
type doubt struct {
	// statedWall says that the wall limit is not brig's own.
	statedWall bool
	// doubted is set where the solution passed a time limit, and the time may not have been its own.
	doubted bool
}

// A talk is a solution's dialogue with the interactor.
type talk struct {
	test                 *problem.Test
	solution, interactor *dialogue.Side
	*doubt
	// limits are those that the solution is judged by.
	limits brig.Limits
	// ended is closed when the interactor's run has returned res and err.
	ended chan struct{}
	res   *brig.Result
	err   error
}

// interact judges a dialogue. Where a time limit is in doubt, a second try with more time may settle it. No
// solution is accepted that is charged more than its CPU limit.
func (j *judgement) interact(ctx context.Context, p *pass) (*brig.Result, finding, error) {
	limits, most := p.solution.Limits, j.bench.Ceilings
	try := j.converse
	if j.problem.Task.Processes > 1 {
		try = j.communicate
	}
	d := &doubt{statedWall: j.Limits.Wall > 0 || j.problem.Limits.Wall > 0}
	res, found, err := try(ctx, p, d, limits)
	if !d.doubted {
		return res, found, err
	}
	if !d.statedWall {
		limits.Wall = max(limits.Wall, min(leeway*limits.Wall, most.Wall))
	}
	if res.Status == brig.CPULimit {
		limits.CPU = max(limits.CPU, min(leeway*limits.CPU, most.CPU))
	}
	if limits == p.solution.Limits {
		return res, found, err
	}
	return try(ctx, p, &doubt{statedWall: d.statedWall}, limits)
}

// converse joins a solution to the interactor, and blames the one that went wrong first.
func (j *judgement) converse(ctx context.Context, p *pass, d *doubt, limits brig.Limits) (*brig.Result, finding, error) {
	t := &talk{test: p.Test, doubt: d, limits: p.solution.Limits}
	solution, v := asProcess(p.solution, j.problem.Task, 0), *j.interactor
	solution.Limits = limits
	v.req = v.interacting(p)
	v.req.Limits.Wall = min(v.req.Limits.CPU+solution.Limits.Wall+farewell, j.bench.Ceilings.Wall)
	// Over real pipes the output limit is sampled.
	mayJoin := !j.Strict
	t.ended = make(chan struct{})
	t.solution, t.interactor = dialogue.New(mayJoin, p.spool,
		dialogue.Terms{Patience: lastWord, OutputBytes: solution.Limits.OutputBytes}, dialogue.Terms{OutputBytes: v.req.Limits.OutputBytes})
	defer t.solution.Close()
	pair := budget.NewPair(solution.Limits.MemoryBytes + v.req.Limits.MemoryBytes)
	solution, v.req = joined(solution, t.solution, pair), joined(v.req, t.interactor, pair)

	ctx, cancel := context.WithCancel(ctx)
	defer func() { cancel(); <-t.ended }()
	go func() {
		t.res, t.err = j.run(ctx, v.req)
		t.interactor.Exited()
		close(t.ended)
		t.interactor.EndOutput()
		// Nothing that the solution does can now change the verdict. Most end by themselves, with a stderr worth having.
		if found, _ := v.finding(p.Test, t.res, t.err); found.verdict != Accepted && !t.rejectedTheEnd(found) {
			time.AfterFunc(2*lastWord, t.solution.Kill)
		}
	}()
	res, err := p.run(ctx, solution)
	if t.solution.Exited(); err != nil {
		return nil, finding{}, err
	}
	if t.solution.Joined() {
		j.sampled(brig.LimitOutput)
	}
	found, err := t.blame(ctx, &v, res, limits)
	if err == nil && (res.Status == brig.CPULimit && found.verdict == TimeLimit || res.Usage.CPU > t.limits.CPU && found.verdict == Accepted) {
		carried := t.trips()
		if t.solution.Joined() {
			carried = 0
		}
		found, err = t.overCPU(res, t.limits, carried, t.interactorsCPU())
	}
	return res, found, err
}

// overCPU judges a solution that was charged more than its CPU limit. Where the charge includes the sandbox's
// runtime, it includes the carrying of the dialogue, which no meter that can be trusted tells apart.
func (d *doubt) overCPU(res *brig.Result, limits brig.Limits, trips int64, theirs time.Duration) (finding, error) {
	carrying := time.Duration(trips) * dearestTrip
	if theirs > 0 { // the interactor's sandbox has carried as many
		carrying = min(carrying, 2*theirs)
	}
	if res.Usage.Source == brig.FromProgram {
		carrying = time.Duration(trips) * dearerWaking
	}
	if trips == 0 || carrying < limits.CPU/10 || res.Usage.CPU-carrying > limits.CPU {
		return failure(&brig.Result{Status: brig.CPULimit}, limits), nil
	}
	d.doubted = true
	return finding{}, judgeErrorf("on provider %s the carrying of a dialogue adds to the solution's CPU time, and %d round trips may be why it passed %v: use native without strict, or raise the limit",
		res.Provider, trips, limits.CPU)
}

// rejectedTheEnd reports whether the interactor rejected only once it was shown the end of the solution's output.
// A solution that closes its stdout and then fails is judged by that failure, as where the end is never shown.
func (t *talk) rejectedTheEnd(found finding) bool {
	closed := t.solution.State().Closed
	return found.verdict == WrongAnswer && !closed.IsZero() && t.interactor.State().Exited.After(closed)
}

func (t *talk) trips() int64 { return min(t.solution.State().Writes, t.interactor.State().Writes) }

func (t *talk) interactorsCPU() time.Duration {
	select {
	case <-t.ended:
		if t.err == nil {
			return t.res.Usage.CPU
		}
	default:
	}
	return t.interactor.CPU()
}

// sampled has the result admit that a limit was only sampled.
func (j *judgement) sampled(limit brig.Limit) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.result.Enforced = maps.Clone(j.result.Enforced)
	j.result.Enforced[limit] = brig.BySampling
}

// blame gives the finding once the solution has ended. The interactor may still be running when it returns.
func (t *talk) blame(ctx context.Context, v *validator, res *brig.Result, limits brig.Limits) (finding, error) {
	said := t.solution.State()
	if res.Status == brig.OK {
		t.solution.EndOutput()
		<-t.ended
		return t.interactorsFinding(v)
	}
	var wait time.Duration
	switch theirs, crashed := t.interactor.State(), res.Status == brig.Failed || res.Status == brig.Signaled; {
	case !theirs.Exited.IsZero():
		<-t.ended
	case crashed && !theirs.Closed.IsZero():
		wait = farewell
	case crashed:
		wait = lastWord
	}
	// An interactor that was shown the solution's end a moment before brig learnt of it did not end first.
	if shown := said.Exited.Sub(said.Closed) < lastWord; !shown && t.endsWithin(ctx, wait) {
		if found, err := t.interactorsFinding(v); found.verdict != Accepted && !t.rejectedTheEnd(found) {
			return found, err
		}
		return failure(res, limits), nil
	}
	found := failure(res, limits)
	if res.Status != brig.WallLimit {
		return found, nil
	}

	// One of the two kept the other waiting.
	if used := t.interactor.CPU(); said.Exited.Sub(said.Printed) < limits.Wall/4 {
		answering := t.trips() > 1 && said.Exited.Sub(t.interactor.State().Printed) < limits.Wall/4
		ownTime := t.statedWall && t.solution.Joined() && endless(said, used)
		if t.doubted = answering && !ownTime || used > limits.Wall/2 && !endless(said, used); !t.doubted {
			return found.adding(", and was still writing"), nil
		}
		carried := ""
		if !t.solution.Joined() {
			carried = ", and brig carried the bytes"
		}
		return finding{}, judgeErrorf("the dialogue was still going after %v by the clock and %d round trips, in which the solution used %v and %s %v%s: raise the wall limit",
			limits.Wall, t.trips(), res.Usage.CPU.Round(time.Millisecond), v.title, used.Round(time.Millisecond), carried)
	}
	if t.usesWithin(ctx, lastWord) > lastWord/20 {
		return finding{}, judgeErrorf("%s was still computing when the solution had waited out its %v by the clock", v.title, limits.Wall)
	}
	// Many an interactor spins at the end of its input. That shows that it was reading.
	if t.solution.EndOutput(); t.usesWithin(ctx, farewell) < farewell/100 && !t.endsWithin(ctx, 0) {
		return finding{}, judgeErrorf("%s is stuck: it did not end when its input did", v.title)
	}
	return found.adding(": does it flush its output before it reads?"), nil
}

// endless reports whether a solution has sent so many queries that they, rather than the cost of each, are
// why the dialogue went on so long. Queries that are not flushed come many to a write.
func endless(said dialogue.State, interactorsCPU time.Duration) bool {
	queries := max(said.Writes, said.Bytes/64)
	return queries >= 1000 && interactorsCPU < time.Duration(queries)*quickAnswer
}

// interactorsFinding is for an interactor that has ended.
func (t *talk) interactorsFinding(v *validator) (finding, error) {
	said, stopped := t.solution.State(), t.interactor.State().Exited
	wornOut := t.err == nil && (t.res.Status == brig.CPULimit || t.res.Status == brig.OutputLimit)
	if wornOut && endless(said, t.res.Usage.CPU) && stopped.Sub(said.Printed) < lastWord {
		return told(TimeLimit, "was still asking when the interactor "+ending(t.res, v.req.Limits)), nil
	}
	return v.finding(t.test, t.res, t.err)
}

func (t *talk) endsWithin(ctx context.Context, d time.Duration) bool {
	select {
	case <-t.ended:
	case <-ctx.Done():
	case <-time.After(d):
	}
	select {
	case <-t.ended:
		return true
	default:
		return false
	}
}

// usesWithin watches the interactor for a time, and returns the CPU time that it used, or 0 if it ended.
func (t *talk) usesWithin(ctx context.Context, d time.Duration) time.Duration {
	before := t.interactor.CPU()
	if t.endsWithin(ctx, d) {
		return 0
	}
	return t.interactor.CPU() - before
}
