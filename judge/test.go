package judge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/spool"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/grading/compare"
	"github.com/brig-sandbox/brig/internal/grading/problem"
)

// A pass is one run of a solution. A test has one, unless its validator asks for more.
type pass struct {
	*problem.Test
	solution      brig.Request
	run           runFunc
	input, answer []byte
	// spool keeps output out of a daemon's memory. Elsewhere it is nil.
	spool *spool.Spool
	// feedback is what the validator left in its directory on the pass before.
	feedback []brig.File
}

// A finding is the outcome of a pass.
type finding struct {
	verdict Verdict
	message string
	// public is what the contestant may be told, whatever the test.
	public string
	// compared is set where the message comes from the answer and the output alone.
	compared bool
	feedback []brig.File
	// output is what a testlib interactor wrote for the checker.
	output []byte
	// points or share is set where a checker that accepts has given a score, or a part of the test's points.
	points, share *float64
	// whole is set where the checker's convention calls that a pass however low it is, if the test sets no bound.
	whole bool
}

func (j *judgement) test(ctx context.Context, test *problem.Test, solution brig.Request, run runFunc) (t marked, err error) {
	spool, done, err := j.share.Turn(ctx, j.problem.TestBytes(test))
	if err != nil {
		return t, err
	}
	defer done()
	p := &pass{Test: test, solution: solution, run: run, spool: spool}
	if err := j.read(p); err != nil {
		return t, err
	}
	t.Name = test.Name
	for n := 1; ; n++ {
		res, found, err := j.runPass(ctx, p)
		if fail, ok := errors.AsType[judgeError](err); ok && res != nil && ctx.Err() == nil {
			found = finding{verdict: JudgeError, message: fail.Error()}
		} else if err != nil {
			return t, err
		}
		u := res.Usage
		t.Usage = brig.Usage{CPU: max(t.Usage.CPU, u.CPU), Wall: max(t.Usage.Wall, u.Wall), MemoryBytes: max(t.Usage.MemoryBytes, u.MemoryBytes), Source: u.Source}
		next := slices.IndexFunc(found.feedback, func(f brig.File) bool { return f.Path == nextPassFile })
		if next >= 0 && j.problem.Passes > 0 {
			if found.verdict == Accepted && n < j.problem.Passes {
				p.input = found.feedback[next].Bytes
				p.feedback = slices.Delete(found.feedback, next, next+1)
				continue
			}
			found = finding{verdict: JudgeError, message: fmt.Sprintf("the validator gave %s and asked for pass %d of %d", found.verdict, n+1, j.problem.Passes)}
		}
		found = j.mark(&t, test, found)
		if t.Verdict, t.Message = found.verdict, excerpt(found.message); t.Verdict != Accepted {
			t.Stderr = excerpt(res.Stderr)
		}
		t.Feedback = found.forContestant(test, t.Stderr)
		return t, nil
	}
}

func (j *judgement) read(p *pass) (err error) {
	if p.input, err = j.problem.Read(p.Input); err != nil {
		return err
	}
	if p.answer, err = j.problem.Read(p.Answer); err != nil {
		return err
	}
	files, err := j.problem.ReadFiles(p.Files)
	p.solution = withArgs(withFiles(p.solution, files...), p.Args...)
	return err
}

func (j *judgement) runPass(ctx context.Context, p *pass) (*brig.Result, finding, error) {
	nothingRan := &brig.Result{Usage: brig.Usage{Source: brig.FromProgram}}
	switch _, submitted := j.outputs[p.Name]; {
	case p.Static:
		found, err := j.checkStatically(ctx, p)
		return nothingRan, found, err
	case submitted || p.OnlyOutput || j.Language == "":
		found, err := j.checkSubmitted(ctx, p)
		return nothingRan, found, err
	case j.interactor != nil:
		res, said, err := j.interact(ctx, p)
		if err != nil || said.verdict != Accepted || p.Compare == nil && len(j.checkers) == 0 {
			return res, said, err
		}
		found, err := j.check(ctx, p, brig.File{Bytes: said.output})
		return res, found.scoredAs(said), err
	}
	if j.problem.Task.TwoSteps {
		return j.runTwoSteps(ctx, p)
	}
	return j.runBatch(ctx, p, j.withInput(p.solution, p.input))
}

// runBatch runs a solution that has its input, and judges what it prints or writes.
func (j *judgement) runBatch(ctx context.Context, p *pass, req brig.Request) (*brig.Result, finding, error) {
	if name := j.problem.Task.OutputFile; name != "" {
		res, written, found, err := j.runForFile(ctx, p, req, name)
		if err == nil && found.verdict == Accepted {
			found, err = j.check(ctx, p, written)
		}
		return res, found, err
	}
	output := p.spool.NewBuffer()
	var comparer *compare.Comparer
	if req.Live.Stdout = output; len(j.checkers) == 0 {
		comparer = compare.New(*p.Compare, p.answer)
		req.Live.Stdout = comparer
	}
	res, err := j.timed(ctx, p.run, req)
	switch {
	case err != nil:
		return nil, finding{}, err
	case res.Status != brig.OK:
		return res, failure(res, req.Limits), nil
	case comparer != nil:
		return res, compared(comparer), nil
	}
	var whole brig.File
	if p.spool != nil { // only brig's own engine can take a Blob
		whole.Spooled, err = output.Blob(output.All())
	} else {
		whole.Bytes, err = output.Bytes(output.All())
	}
	if err != nil {
		return nil, finding{}, err
	}
	found, err := j.check(ctx, p, whole)
	return res, found, err
}

func compared(c *compare.Comparer) finding {
	if difference := c.Difference(); difference != "" {
		return finding{verdict: WrongAnswer, message: difference, compared: true}
	}
	return finding{verdict: Accepted}
}

// check judges a whole output.
func (j *judgement) check(ctx context.Context, p *pass, output brig.File) (found finding, err error) {
	if found.verdict = Accepted; p.Compare != nil {
		comparer := compare.New(*p.Compare, p.answer)
		if _, _ = comparer.Write(output.Bytes); output.Spooled != nil {
			_, err = io.Copy(comparer, output.Spooled.Reader())
		}
		found = compared(comparer)
	}
	for _, checker := range j.checkers {
		if err == nil && found.verdict == Accepted {
			res, runErr := j.timed(ctx, j.run, checker.checking(p, output))
			before := found
			found, err = checker.finding(p.Test, res, runErr)
			found = found.scoredAs(before)
		}
	}
	return found, err
}

// failure is the verdict on a solution that did not end well.
func failure(res *brig.Result, limits brig.Limits) finding {
	found := told(RuntimeError, ending(res, limits))
	switch res.Status {
	case brig.CPULimit, brig.WallLimit:
		found.verdict = TimeLimit
	case brig.MemoryLimit:
		found.verdict = MemoryLimit
	case brig.OutputLimit, brig.DiskLimit:
		found.verdict = OutputLimit
	default:
		if res.Status != brig.Signaled || signalNames[res.Signal] == "" {
			found.public = "ended with an error" // the solution chooses the number, and can spell an input with it
		}
		// The kernel refuses an absurd allocation outright, so that no memory is ever used. A solution that
		// prints these itself only trades one failure for another.
		for _, sign := range []string{"\nMemoryError", "'std::bad_alloc'", "java.lang.OutOfMemoryError: Java heap", "JavaScript heap out of memory"} {
			if strings.Contains(res.Stderr, sign) {
				found = told(MemoryLimit, "was refused the memory that it asked for")
			}
		}
	}
	return found
}

// signalNames go by Linux's numbers, whatever brig runs on.
var signalNames = map[int]string{4: " (illegal instruction)", 6: " (aborted)", 7: " (bus error)", 8: " (arithmetic error)", 11: " (segmentation fault)"}

// ending says how a program ended.
func ending(res *brig.Result, limits brig.Limits) string {
	var text string
	switch res.Status {
	case brig.CPULimit:
		return fmt.Sprintf("used more than %v of CPU time", limits.CPU)
	case brig.WallLimit:
		return fmt.Sprintf("had not ended after %v by the clock", limits.Wall)
	case brig.MemoryLimit:
		return fmt.Sprintf("needed more than %v of memory", units.Size(limits.MemoryBytes))
	case brig.OutputLimit:
		return fmt.Sprintf("printed more than %v", units.Size(limits.OutputBytes))
	case brig.DiskLimit:
		return "wrote more to files than the limit allows"
	case brig.OK, brig.Failed:
		text = fmt.Sprintf("exited with code %d", res.ExitCode)
	case brig.Signaled:
		text = fmt.Sprintf("was killed by signal %d%s", res.Signal, signalNames[res.Signal])
	default:
		text = "ended with status " + string(res.Status)
	}
	if slices.Contains(res.LimitsHit, brig.LimitProcesses) {
		text += ", having reached the limit on processes"
	}
	return text
}

// excerpt bounds a message by cutting out its middle, and makes it valid UTF-8.
func excerpt(text string) string {
	const half = 1 << 10
	if text = strings.TrimSpace(text); len(text) > 2*half {
		text = text[:half] + " [...] " + text[len(text)-half:]
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
