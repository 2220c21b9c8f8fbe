package judge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/language"
)

// The limits of a solution, where neither the submission nor the problem has a say.
const (
	defaultCPU    = time.Second
	defaultMemory = 256 << 20
	defaultOutput = 64 << 20
	// maxOutput bounds what brig holds in memory for a checker, or for the other side of a dialogue.
	maxOutput = 256 << 20
	// keptBytes is enough for a traceback. Output is judged from the live stream, not from the result.
	keptBytes = 4 << 10
)

// ceilings are the operator's. The judge's own defaults give way to them; a limit that somebody stated
// does not, and is refused by the Runner.
func (j *judgement) ceilings() brig.Limits {
	if j.engine != nil {
		return j.engine.Ceilings()
	}
	const none = math.MaxInt64
	return brig.Limits{CPU: none, Wall: none, MemoryBytes: none, StackBytes: none, OutputBytes: none, KeepBytes: none, DiskBytes: none}
}

func timeFactor(lang *language.Language) float64 { return cmp.Or(lang.TimeFactor, 1) }

func (j *judgement) setLimits(cpu time.Duration, lang *language.Language) {
	scaled := time.Duration(min(float64(cmp.Or(cpu, defaultCPU))*timeFactor(lang), 1<<60))
	if cpu == 0 {
		scaled = min(scaled, j.ceilings().CPU)
	}
	j.solution.Limits = j.solutionLimits(scaled)
	j.result.Limits = j.solution.Limits
}

func (j *judgement) solutionLimits(cpu time.Duration) brig.Limits {
	l, stated, most := j.Limits, j.problem.Limits, j.ceilings()
	// The clock is there for a solution that sleeps or waits; a busy machine should not set it off.
	wall := 2*cpu + 2*time.Second
	if j.problem.Interactor != nil {
		wall += cpu + 2*time.Second
	}
	l.CPU = cpu
	l.Wall = cmp.Or(l.Wall, stated.Wall, min(wall, most.Wall))
	l.MemoryBytes = cmp.Or(l.MemoryBytes, stated.MemoryBytes, min(defaultMemory, most.MemoryBytes))
	l.OutputBytes = cmp.Or(l.OutputBytes, stated.OutputBytes, min(defaultOutput, most.OutputBytes))
	l.StackBytes = cmp.Or(l.StackBytes, min(l.MemoryBytes, most.StackBytes))
	l.KeepBytes = min(keptBytes, most.KeepBytes)
	return l
}

// validatorLimits are the usual ones of the package format.
func (j *judgement) validatorLimits() brig.Limits {
	stated, most := j.problem.CheckerLimits, j.ceilings()
	l := brig.Limits{
		CPU:         cmp.Or(stated.CPU, min(time.Minute, most.CPU)),
		MemoryBytes: cmp.Or(stated.MemoryBytes, min(2<<30, most.MemoryBytes)),
		OutputBytes: max(min(stated.OutputBytes, maxOutput), min(defaultOutput, most.OutputBytes)),
		DiskBytes:   min(1<<30, most.DiskBytes),
		KeepBytes:   min(keptBytes, most.KeepBytes),
	}
	l.Wall, l.StackBytes = min(2*l.CPU+2*time.Second, most.Wall), min(l.MemoryBytes, most.StackBytes)
	return l
}

// measured remembers each problem's slowest accepted run, so that a process holds every submission to
// the same limit.
var measured struct {
	sync.Mutex
	slowest map[string]time.Duration
}

// measuredTimeLimit derives the limit as the package format does, from the jury's accepted solutions.
func (j *judgement) measuredTimeLimit(ctx context.Context) (time.Duration, error) {
	key := fmt.Sprint(j.problem.Digest, j.result.Provider, j.Limits)
	measured.Lock()
	slowest, known := measured.slowest[key]
	measured.Unlock()
	if !known {
		var err error
		if slowest, err = j.timeAccepted(ctx); err != nil {
			return 0, err
		}
		measured.Lock()
		if first, raced := measured.slowest[key]; raced {
			slowest = first
		} else if measured.slowest == nil || len(measured.slowest) >= 10_000 {
			measured.slowest = map[string]time.Duration{}
		}
		measured.slowest[key] = slowest
		measured.Unlock()
	}
	t := j.problem.Timing
	limit := t.Resolution * time.Duration(max(1, math.Ceil(float64(slowest)*t.Multiplier/float64(t.Resolution))))
	j.result.Notes = append(j.result.Notes, fmt.Sprintf("the package has no time limit: %v is %g times its slowest accepted run (%v), rounded up",
		limit, t.Multiplier, slowest.Round(time.Millisecond)))
	return limit, nil
}

// timeAccepted passes over a solution that cannot be built here, or fails here.
func (j *judgement) timeAccepted(ctx context.Context) (slowest time.Duration, _ error) {
	run := func(ctx context.Context, req brig.Request) (*brig.Result, error) {
		res, err := j.run(ctx, req)
		if err == nil && res.Status == brig.CompileError {
			err = errNotCompiled
		}
		return res, err
	}
	passed, why := false, ""
	for _, accepted := range j.problem.Timing.Accepted {
		lang, err := j.language(accepted.Language)
		if err != nil {
			return 0, err
		}
		req, err := j.programRequest(accepted)
		if err == nil {
			req, err = j.asSolution(req, lang)
		}
		var worst time.Duration
		if err == nil {
			req.Limits = j.solutionLimits(min(time.Minute, j.ceilings().CPU))
			_, err = run(ctx, onlyCompile(req))
		}
		failure := ""
		if err == nil {
			err = j.eachTest(ctx, req, run, func(t Test) bool {
				if worst = max(worst, t.Usage.CPU); t.Verdict != Accepted {
					failure = fmt.Sprintf("%s on test %s", t.Verdict, t.Name)
				}
				return failure == ""
			})
		}
		switch {
		case errors.Is(err, errNotCompiled) || errors.Is(err, brig.ErrUnsupported):
			why = accepted.Name + " cannot be built"
		case err != nil:
			return 0, err
		case failure != "":
			why = accepted.Name + " gets " + failure
		default:
			passed, slowest = true, max(slowest, worst)
		}
	}
	if !passed {
		return 0, judgeErrorf("the package has no time limit, and no accepted submission passes here to give one (%s): set a CPU limit", why)
	}
	return slowest, nil
}
