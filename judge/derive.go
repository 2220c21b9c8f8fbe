package judge

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/grading"
	"github.com/brig-sandbox/brig/internal/grading/problem"
)

// derivedTimeLimit is the limit of a package that states none. Nothing of the submission has a say in it,
// but for the provider that runs it.
func (j *judgement) derivedTimeLimit(ctx context.Context) (time.Duration, error) {
	key := sha256Of(fmt.Sprintf("%s %s %q", j.problem.Digest, j.result.Provider, caller.From(ctx)))
	limit, err := grading.KeptLimit(ctx, j.bench.Home, key, func() (grading.TimeLimit, error) { return j.deriveSparingly(ctx, key) })
	j.result.Notes = append(j.result.Notes, limit.Notes...)
	return limit.CPU, err
}

// underived holds the judgeError of each derivation that failed a short while ago.
var underived sync.Map

// deriveSparingly repeats a failure for ten times as long as it took to find. Otherwise each submission of a
// folder would time all of the jury's again. It is not kept for good, since a busy machine may be the cause.
func (j *judgement) deriveSparingly(ctx context.Context, key string) (grading.TimeLimit, error) {
	attempt := fmt.Sprint(key, j.bench.Home, j.bench.Ceilings)
	if failure, ok := underived.Load(attempt); ok {
		return grading.TimeLimit{}, failure.(judgeError)
	}
	started := time.Now()
	limit, err := j.derive(ctx)
	if failure, ok := errors.AsType[judgeError](err); ok && ctx.Err() == nil {
		underived.Store(attempt, failure)
		time.AfterFunc(10*time.Since(started), func() { underived.Delete(attempt) })
	}
	return limit, err
}

// derive follows the package format: the limit is the least that leaves the jury's solutions their margin.
func (j *judgement) derive(ctx context.Context) (limit grading.TimeLimit, _ error) {
	t := j.problem.Timing
	examples := t.All(len(j.problem.Tests))
	var slowest time.Duration
	var name, why string
	var timed, right bool
	for _, e := range examples {
		if len(e.Lower) == 0 {
			continue
		}
		worst, err := j.timeExample(ctx, e, e.Lower, min(time.Minute, j.bench.Ceilings.CPU), 0)
		if fail, ok := errors.AsType[unfit](err); ok {
			why = e.Name + " " + string(fail)
			limit.Notes = append(limit.Notes, "the time limit takes no account of a submission: "+why)
			continue
		} else if err != nil {
			return limit, err
		}
		if timed, right = true, right || e.Right; worst >= slowest {
			slowest, name = worst, e.Name
		}
	}
	if !timed || !right && slices.ContainsFunc(examples, func(e problem.Example) bool { return e.Right }) {
		return limit, judgeErrorf("the package has no time limit, and no accepted submission passes here to give one (%s): set a CPU limit", why)
	}
	limit.CPU = t.Resolution * time.Duration(max(1, math.Ceil(float64(slowest)*t.Multiplier/float64(t.Resolution))))
	limit.Notes = append(limit.Notes, fmt.Sprintf("the package has no time limit: %v is %g times the slowest run of %s (%v), rounded up",
		limit.CPU, t.Multiplier, name, slowest.Round(time.Millisecond)))
	return limit, j.checkTooSlow(ctx, examples, limit.CPU)
}

// checkTooSlow requires that the limit fails the submissions that it should, by their margin.
func (j *judgement) checkTooSlow(ctx context.Context, examples []problem.Example, limit time.Duration) error {
	margin := j.problem.Timing.Margin
	least := min(time.Duration(float64(limit)*margin), j.bench.Ceilings.CPU)
	for _, e := range examples {
		e.Right = false
		for _, tests := range e.Upper {
			worst, err := j.timeExample(ctx, e, tests, least, least)
			if errors.Is(err, errWaits) { // then the wall limit that goes with the limit must stop it
				worst, err = j.timeExample(ctx, e, tests, limit, 0)
			}
			if err == nil {
				return judgeErrorf("no time limit fits the package here: it must be at least %v, and %s, which should need %g times that, ends in %v: set a CPU limit",
					limit, e.Name, margin, worst.Round(time.Millisecond))
			} else if _, ok := errors.AsType[unfit](err); !ok {
				return err
			}
		}
	}
	return nil
}

// unfit is why a submission gives no time. Juries write for other machines, with other libraries and compilers.
type unfit string

func (u unfit) Error() string { return string(u) }

var errWaits = errors.New("the submission is slow by the clock alone")

// timeExample returns the slowest run of one of the jury's submissions on some tests. If long is set, it stops
// with errWaits at a run that lasts so long and passes no limit.
func (j *judgement) timeExample(ctx context.Context, e problem.Example, tests []int, cpu, long time.Duration) (worst time.Duration, _ error) {
	req, err := j.exampleRequest(ctx, e.Program, cpu)
	if _, ok := errors.AsType[judgeError](err); ctx.Err() == nil && (ok || errors.Is(err, brig.ErrUnsupported) || errors.Is(err, brig.ErrInvalidRequest)) {
		return 0, unfit("cannot be built")
	} else if err != nil {
		return 0, err
	}
	var chosen []problem.Test
	for _, index := range tests {
		if test := j.problem.Tests[index]; !test.Static {
			chosen = append(chosen, test)
		}
	}
	var failure error
	err = j.eachTest(ctx, chosen, req, j.run, func(t marked) bool {
		worst = max(worst, t.Usage.CPU)
		if t.Verdict == TimeLimit || t.Verdict == JudgeError || e.Right && t.Verdict != Accepted && t.Verdict != PartlyCorrect || len(e.Upper) > 0 && crashed(t.Verdict) {
			failure = unfit(fmt.Sprintf("gets %s on test %s", t.Verdict, t.Name))
		} else if long > 0 && t.Usage.Wall >= long {
			failure = errWaits
		}
		return failure == nil
	})
	if err != nil {
		return 0, err
	}
	return worst, failure
}

func crashed(v Verdict) bool { return v == RuntimeError || v == MemoryLimit || v == OutputLimit }

func (j *judgement) exampleRequest(ctx context.Context, p problem.Program, cpu time.Duration) (req brig.Request, err error) {
	lang, err := j.bench.Languages.Lookup(p.Language)
	if err != nil {
		return req, err
	}
	s := j.Submission
	s.Language, s.Code, s.Main = p.Language, "", p.Sources[0]
	if s.Sources, err = j.problem.ReadFiles(p.Files); err != nil {
		return req, err
	}
	if len(s.Sources) == 1 { // as it would be submitted, so that the two share a compilation
		s.Code, s.Sources = string(s.Sources[0].Bytes), nil
	}
	if req, _, err = j.asSolution(s, lang); err != nil {
		return req, err
	}
	most := j.bench.Ceilings
	req.Limits = j.solutionLimits(brig.Limits{
		MemoryBytes: min(j.problem.Limits.MemoryBytes, most.MemoryBytes), OutputBytes: min(j.problem.Limits.OutputBytes, most.OutputBytes, maxOutput),
	}, cpu)
	return j.compile(ctx, p.Name, p, req)
}
