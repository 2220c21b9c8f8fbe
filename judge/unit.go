package judge

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/budget"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/spool"
	"github.com/brig-sandbox/brig/internal/grading/problem"
	"github.com/brig-sandbox/brig/internal/grading/unit"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
)

const (
	// defaultUnitCPU is for all of a solution's unit tests together.
	defaultUnitCPU = 10 * time.Second
	maxUnitTests   = 100_000
	// A test whose solution has returned so many bytes, or replied so often, may be overwhelmed by that.
	manyBytes, manyReplies = 64 << 10, 1000
	// outsideTests names a failure that belongs to no test.
	outsideTests = "set-up"
)

// A bout is one judging by unit tests. brig stands between the two sandboxes, so it knows by itself in which
// test the solution ended or passed a limit, whatever the tests then catch.
type bout struct {
	*judgement
	driver unit.Driver
	spool  *spool.Spool
	pair   *budget.Pair
	// testLimits are those of the tests' sandbox.
	testLimits brig.Limits
	tests      *party

	// life is the solution's present run, or nil between two.
	life             *life
	lives, timeouts  int
	lastEnd          finding
	unparsed         string
	planned          []string
	current, outside *unitTest
	finished         []*unitTest
	skipped          []string
}

type unitTest struct {
	name           string
	found          finding
	skip           string
	usage          brig.Usage
	stderr         string
	bytes, replies int64
}

// fail keeps the first failure.
func (t *unitTest) fail(found finding) {
	if t.found.verdict == "" {
		t.found = found
	}
}

func (j *judgement) judgeUnit(ctx context.Context) error {
	lang, err := j.bench.Languages.Lookup(j.Language)
	if err != nil {
		return err
	}
	b := &bout{judgement: j, outside: &unitTest{name: outsideTests}}
	var known bool
	if b.driver, known = unit.For(lang.Name); !known {
		return fault.Hint(fault.New(brig.ErrUnsupported, "test_code works with python and javascript, and not with %s", lang.Name), `give "cases" instead`)
	}
	b.setUnitLimits(lang)
	source, err := b.testSource()
	if err != nil {
		return err
	}
	var done func()
	if b.spool, done, err = j.share.Room(ctx, int64(2*len(source)+len(j.Code))); err != nil {
		return err
	}
	defer done()
	if err = b.conduct(ctx, source); errors.Is(err, errNotCompiled) {
		j.result.Verdict, j.result.CompileOutput = CompileError, excerpt(b.unparsed)
		return nil
	} else if err != nil {
		return err
	}
	b.report()
	return nil
}

func (b *bout) setUnitLimits(lang *language.Language) {
	most := b.bench.Ceilings
	b.setLimits(cmp.Or(b.Limits.CPU, min(defaultUnitCPU, time.Duration(float64(most.CPU)/timeFactor(lang)))), lang)
	b.result.Limits.StackBytes = b.Limits.StackBytes // a warm interpreter has the usual one
	theirs := b.result.Limits
	b.testLimits = brig.Limits{
		CPU: min(3*theirs.CPU+5*time.Second, most.CPU), MemoryBytes: min(max(2*theirs.MemoryBytes, 512<<20), most.MemoryBytes),
		OutputBytes: min(maxOutput, most.OutputBytes), KeepBytes: theirs.KeepBytes,
	}
	b.testLimits.Wall = min(b.testLimits.CPU+theirs.Wall, most.Wall)
	b.pair = budget.NewPair(theirs.MemoryBytes + b.testLimits.MemoryBytes)
}

func (b *bout) testSource() ([]byte, error) {
	code, err := b.problem.Read(b.problem.Unit.Code)
	if err != nil {
		return nil, err
	}
	setup, err := b.problem.Read(b.problem.Unit.Setup)
	if err != nil {
		return nil, err
	}
	return json.Marshal(map[string]any{"code": string(code), "setup": string(setup), "functions": b.problem.Unit.Functions})
}

// conduct returns when both sandboxes have ended.
func (b *bout) conduct(ctx context.Context, source []byte) error {
	b.tests = b.start(ctx, b.driver.Tests, b.testLimits, maxTimeouts*b.result.Limits.Wall)
	b.revive(ctx)
	err := b.tests.send(unit.Source, source)
	if err == nil {
		err = b.relay(ctx)
	}
	cut := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) // its run has returned
	b.tests.clock.Kill()
	lifeErr := b.retire()
	res, testsErr := b.tests.wait()
	if failure := cmp.Or(testsErr, lifeErr); failure != nil {
		return failure
	}
	if cut {
		b.testsEnded(res)
		return nil
	}
	return err
}

// relay follows the tests' driver to its end.
func (b *bout) relay(ctx context.Context) error {
	for {
		kind, size, err := unit.ReadHead(b.tests)
		if err != nil {
			return err
		}
		if b.tests.clock.Resume(); kind == unit.Call {
			if err := b.call(ctx, size); err != nil {
				return err
			}
			continue
		}
		text, err := unit.ReadText(b.tests, size, 16<<20)
		if err != nil {
			return err
		}
		if more, err := b.note(kind, text); !more || err != nil {
			return err
		}
	}
}

// now is the test that a failure belongs to.
func (b *bout) now() *unitTest { return cmp.Or(b.current, b.outside) }

// note takes one of the tests' frames, and reports whether to go on.
func (b *bout) note(kind unit.Kind, text string) (more bool, _ error) {
	switch kind {
	case unit.Plan:
		var names []string
		if json.Unmarshal([]byte(text), &names) != nil {
			return false, errGarbled
		}
		b.planned = append(b.planned, names...)
	case unit.Begin:
		b.end()
		b.current = &unitTest{name: text}
		if i := slices.Index(b.planned, text); i == 0 {
			b.planned = b.planned[1:]
		} else if i > 0 {
			b.planned = slices.Delete(b.planned, i, i+1)
		}
	case unit.Verdict:
		return true, b.takeVerdict(text)
	case unit.Hello:
	case unit.Wary:
		b.now().bytes += manyBytes
	case unit.End:
		t := b.end()
		if t != nil && t.found.verdict != "" && (b.FailFast || t.found.verdict == JudgeError) {
			return false, nil
		}
	case unit.Done:
		b.end()
		return false, b.done(text != "")
	default:
		return false, errGarbled
	}
	if len(b.planned)+len(b.finished)+len(b.skipped) > maxUnitTests {
		return false, judgeErrorf("there are more than %d tests", maxUnitTests)
	}
	return true, nil
}

var errGarbled = judgeError("the tests wrote to the pipe that leads to brig")

func (b *bout) takeVerdict(text string) error {
	word, why, _ := strings.Cut(text, " ")
	public := map[Verdict]string{WrongAnswer: "the test failed", RuntimeError: "ended with an error", OutputLimit: "returned too much", JudgeError: notTheirFault}
	if words, ok := public[Verdict(word)]; ok {
		b.now().fail(finding{verdict: Verdict(word), message: excerpt(why), public: words})
	} else if word == "SKIP" {
		b.now().skip = excerpt("skipped: " + why)
	} else {
		return errGarbled
	}
	return nil
}

func (b *bout) end() *unitTest {
	t := b.current
	if t == nil {
		return nil
	}
	if b.current = nil; b.life != nil {
		b.life.charge(t)
	}
	if t.skip != "" && t.found.verdict == "" {
		b.skipped = append(b.skipped, fmt.Sprintf("test %s is %s", excerpt(t.name), t.skip))
	} else {
		b.finished = append(b.finished, t)
	}
	return t
}

// done takes the driver's word that it has run all that it could.
func (b *bout) done(used bool) error {
	failed := b.outside.found.verdict != "" || slices.ContainsFunc(b.finished, func(t *unitTest) bool { return t.found.verdict != "" })
	switch {
	case b.outside.found.verdict == "" && len(b.planned) > 0:
		b.outside.fail(finding{verdict: JudgeError, message: "the tests ended before this one"})
	case failed:
	case !used:
		return judgeErrorf("the tests never use the solution's %s: call what checks it, as in check(%[1]s), and do not define it again", b.problem.Unit.Functions[0])
	case len(b.finished) == 0:
		return judgeErrorf("no test ran: test_code needs an assertion, a test function or a test class that is not skipped")
	}
	return nil
}

// testsEnded blames the end of the tests' sandbox on the solution only where that gave them much to cope with.
func (b *bout) testsEnded(res *brig.Result) {
	t, limit := b.now(), failure(res, b.testLimits)
	found := finding{verdict: JudgeError, message: strings.TrimSpace("the tests " + limit.message + "\n" + res.Stderr)}
	if (t.bytes >= manyBytes || t.replies >= manyReplies) && res.Status != brig.OK {
		found = finding{verdict: OutputLimit, message: "returned so much that the tests " + limit.message, public: "returned too much"}
		if limit.verdict == TimeLimit {
			found.verdict = TimeLimit
		}
	}
	t.fail(found)
	b.outside.fail(found)
	b.end()
}

// report fills in the result. A failure outside any test goes to those that it kept from running.
func (b *bout) report() {
	tests, res := b.finished, b.result
	res.TotalTests = len(tests) + len(b.planned)
	if outside := b.outside; outside.found.verdict != "" {
		for _, name := range b.planned {
			tests = append(tests, &unitTest{name: name, found: outside.found, stderr: outside.stderr})
		}
		if len(b.planned) == 0 && !slices.ContainsFunc(tests, func(t *unitTest) bool { return t.found.message == outside.found.message }) {
			tests, res.TotalTests = append(tests, outside), res.TotalTests+1
		}
	}
	for _, t := range tests {
		found := t.found
		found.verdict = cmp.Or(found.verdict, Accepted)
		test := Test{Name: excerpt(t.name), Verdict: found.verdict, Usage: t.usage, Message: excerpt(found.message), Feedback: found.forContestant(&problem.Test{}, "")}
		if found.verdict != Accepted {
			test.Stderr = excerpt(t.stderr)
		}
		if res.Tests = append(res.Tests, test); res.Verdict == Accepted {
			res.Verdict = test.Verdict
		}
		if b.Progress != nil {
			b.Progress(test)
		}
		if test.Verdict == JudgeError || test.Verdict != Accepted && b.FailFast {
			break
		}
	}
	res.Notes = append(res.Notes, b.skipped[:min(len(b.skipped), 100)]...)
}
