package judge

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/cores"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/grading"
	"github.com/brig-sandbox/brig/internal/grading/problem"
)

// Run judges a submission. What the solution or a checker did is a verdict; an error means that brig did
// not do its job. With a daemon's client, the problem is uploaded once and judged there.
func Run(ctx context.Context, runner brig.Runner, p *Problem, s Submission) (*Result, error) {
	const maxJobs = 1024
	if s.Jobs < 0 || s.Jobs > maxJobs {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "jobs is %d: use 1 to %d, or 0 for the default", s.Jobs, maxJobs)
	}
	if err := s.check(p.p); err != nil {
		return nil, err
	}
	if s.Limits.OutputBytes > maxOutput || s.Limits.OutputBytes == 0 && p.p.Limits.OutputBytes > maxOutput {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "the output limit is above the %v that the judge can hold: set a lower one", units.Size(maxOutput))
	}
	var res *Result
	if err := runner.Grade(ctx, task(runner, p, s, &res)); err != nil {
		return nil, err
	}
	return res, nil
}

// conduct judges, and signs.
func (j *judgement) conduct(ctx context.Context) (*Result, error) {
	started := time.Now()
	err := j.judge(ctx)
	if fail, ok := errors.AsType[judgeError](err); ok && ctx.Err() == nil {
		j.result.Verdict, j.result.Message, err = JudgeError, fail.Error(), nil
	}
	if j.result.Verdict == JudgeError {
		j.result.Score, j.result.Groups = nil, nil
	}
	j.result.Feedback = j.result.forContestant()
	if err == nil {
		err = j.sign(ctx, started)
	}
	switch {
	case err == nil:
		return j.result, nil
	case j.ran.Load():
		return nil, fault.After(err)
	}
	return nil, fault.Before(err)
}

// A judgeError is a fault in one of the problem's programs.
type judgeError string

func (e judgeError) Error() string { return string(e) }

func judgeErrorf(format string, args ...any) error {
	return judgeError(fmt.Sprintf(format, args...))
}

// A judgement is one submission being judged.
type judgement struct {
	Submission
	runner  brig.Runner
	bench   grading.Bench
	share   grading.Share
	problem *problem.Problem

	solution     brig.Request
	languageName string
	// included is what the problem adds to the solution.
	included included
	// outputs are the submission's, by test.
	outputs map[string][]byte
	// thresholds are those of the tests' groups, by test.
	thresholds map[string]float64

	interactor     *validator
	checkers       []*validator
	grader, static *validator

	ran    atomic.Bool
	mu     sync.Mutex
	result *Result
	// weakest is the run of the solution that had the lowest tier.
	weakest *brig.Result
}

func (s Submission) request() brig.Request {
	return brig.Request{
		Language: s.Language, Code: s.Code, Limits: s.Limits, Cold: true,
		MinimumIsolation: s.MinimumIsolation, Strict: s.Strict, Owner: s.Owner, Nonce: s.Nonce,
	}
}

func sha256Of(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

func newResult(p *Problem, s Submission) *Result {
	return &Result{
		Verdict: Accepted, Tests: []Test{}, TotalTests: len(p.p.Tests), Notes: slices.Clone(p.p.Notes),
		Enforced: map[brig.Limit]brig.Enforcement{}, ProblemSHA256: p.SHA256(), CodeSHA256: sha256Of(s.Code), FilesSHA256: s.filesSHA256(),
	}
}

func (j *judgement) judge(ctx context.Context) error {
	if j.problem.Unit != nil {
		return j.judgeUnit(ctx)
	}
	if j.problem.Work != nil {
		return j.judgeWork(ctx)
	}
	scoring, run := j.problem.Scoring, j.runTests
	if scoring != nil {
		j.thresholds, run = scoring.Thresholds(j.problem.Tests), j.runGroups
		if !scoring.Minimise {
			j.result.MaxScore = bound(scoring.Root.Max(j.problem.Tests), 0)
		}
	}
	err := j.prepare(ctx)
	if err == nil {
		err = run(ctx)
	}
	if !errors.Is(err, errNotCompiled) {
		return err
	}
	if j.result.Verdict, j.result.Tests = CompileError, []Test{}; scoring != nil && !scoring.Minimise {
		j.result.Score = new(0.0)
	}
	return j.blameIncluded(ctx)
}

var errNotCompiled = errors.New("the solution does not compile")

func (j *judgement) prepare(ctx context.Context) (err error) {
	if j.outputs, err = j.outputsByTest(j.problem); err != nil {
		return err
	}
	if j.Language == "" {
		return j.prepareOutputs(ctx)
	}
	lang, err := j.bench.Languages.Lookup(j.Language)
	if err != nil {
		return err
	}
	j.languageName = lang.Name
	if factor := timeFactor(lang); factor != 1 {
		j.result.Notes = append(j.result.Notes, fmt.Sprintf("the CPU limit includes %s's time factor of %g", lang.Name, factor))
	}
	if allowed := j.problem.Languages; len(allowed) > 0 && !slices.Contains(allowed, lang.Name) {
		return fault.New(brig.ErrInvalidRequest, "the problem allows only %s", strings.Join(allowed, ", "))
	}
	if most := j.problem.CodeBytes; most > 0 && j.codeBytes() > most {
		return fault.New(brig.ErrTooLarge, "the code has %d bytes and the problem allows %d", j.codeBytes(), most)
	}
	if j.solution, j.included, err = j.asSolution(j.Submission, lang); err != nil {
		return err
	}
	cpu := cmp.Or(j.Limits.CPU, j.problem.Limits.CPU)
	measure := cpu == 0 && j.problem.Timing != nil
	j.setLimits(cpu, lang)
	if !measure && j.problem.Interactor == nil && len(j.problem.Checkers) == 0 && j.problem.Task.StaticValidator == nil && j.problem.Scoring == nil {
		return nil
	}
	// Compile everything first, so that no clock runs while the other side of a dialogue is being built.
	if _, err := j.runSolution(ctx, onlyCompile(j.solution)); err != nil {
		return err
	}
	if err := j.buildValidators(ctx); err != nil || !measure {
		return err
	}
	if cpu, err = j.derivedTimeLimit(ctx); err == nil {
		j.setLimits(cpu, lang)
	}
	return err
}

// onlyCompile leaves a request's code in the Runner's cache of compiled programs, and ends its run at once.
func onlyCompile(req brig.Request) brig.Request {
	req.Limits.Wall = 10 * time.Millisecond
	return req
}

// run is the way to the Runner.
func (j *judgement) run(ctx context.Context, req brig.Request) (*brig.Result, error) {
	res, err := j.runner.Run(ctx, req)
	if !brig.NothingRan(err) {
		j.ran.Store(true)
	}
	return res, err
}

// runSolution runs the contestant's code, and keeps what the result must say of it.
func (j *judgement) runSolution(ctx context.Context, req brig.Request) (*brig.Result, error) {
	res, err := j.run(ctx, req)
	if err == nil {
		res, err = j.withSyntaxErrors(ctx, res)
	}
	if err != nil {
		return nil, err
	}
	if j.keep(res); res.Status == brig.CompileError {
		return nil, errNotCompiled
	}
	return res, nil
}

func (j *judgement) keep(res *brig.Result) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.weakest == nil || res.Tier < j.weakest.Tier {
		j.weakest = res
		j.result.Tier, j.result.Provider, j.result.Enforced = res.Tier, res.Provider, res.Enforced
		j.result.CompileOutput = res.CompileOutput
	}
	if res.Status == brig.CompileError {
		j.result.CompileOutput = res.CompileOutput
	}
}

func (j *judgement) runTests(ctx context.Context) error {
	return j.eachTest(ctx, j.problem.Tests, j.solution, j.runSolution, func(t marked) bool { return j.record(t.Test) })
}

// record adds a test to the result, and reports whether judging goes on.
func (j *judgement) record(t Test) (more bool) {
	j.result.Tests = append(j.result.Tests, t)
	if j.result.Verdict == Accepted {
		j.result.Verdict = t.Verdict
	}
	if j.Progress != nil {
		j.Progress(t)
	}
	return t.Verdict == Accepted || t.Verdict != JudgeError && !j.FailFast
}

// A runFunc runs one of a solution's requests.
type runFunc func(context.Context, brig.Request) (*brig.Result, error)

// eachTest runs the tests in parallel and reports them in order, so that the outcome is the same for any
// number of jobs. It returns when every sandbox has ended.
func (j *judgement) eachTest(ctx context.Context, tests []problem.Test, solution brig.Request, run runFunc, report func(marked) (more bool)) error {
	type outcome struct {
		marked
		err error
	}
	outcomes := make([]chan outcome, len(tests))
	for i := range outcomes {
		outcomes[i] = make(chan outcome, 1)
	}
	ctx, cancel := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancel()
	var taken atomic.Int64
	for range min(len(tests), cmp.Or(j.Jobs, cores.Spare())) {
		workers.Go(func() {
			for i := int(taken.Add(1)) - 1; i < len(tests); i = int(taken.Add(1)) - 1 {
				t, err := j.test(ctx, &tests[i], solution, run)
				if outcomes[i] <- (outcome{t, err}); err != nil {
					return
				}
			}
		})
	}
	for _, next := range outcomes {
		if o := <-next; o.err != nil || !report(o.marked) {
			return o.err
		}
	}
	return nil
}
