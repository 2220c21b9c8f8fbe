package judge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/spool"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/grading/compare"
	"github.com/brig-sandbox/brig/internal/grading/problem"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
)

// asSolution adds to a request what every solution gets.
func (j *judgement) asSolution(req brig.Request, lang *language.Language) (brig.Request, error) {
	// Python is otherwise unbuffered, which costs a system call for each print.
	req.Env = map[string]string{"PYTHONUNBUFFERED": "", "ONLINE_JUDGE": "1"}
	included, ok := j.problem.Include[lang.Name]
	if !ok {
		included = j.problem.Include["default"]
	}
	for _, f := range included {
		ext := path.Ext(f.Path)
		if strings.EqualFold(f.Path, "main"+ext) || f.Path == "__main__.py" || slices.Contains([]string{".c", ".cc", ".cpp"}, ext) {
			return req, fault.New(brig.ErrUnsupported, "the package includes %s to be linked with a solution or to drive it, and brig runs a solution on its own", f.Path)
		}
	}
	files, err := j.problem.ReadFiles(included)
	req.Files = slices.Concat(req.Files, files)
	return req, err
}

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
}

func (j *judgement) test(ctx context.Context, test *problem.Test, solution brig.Request, run runFunc) (t Test, err error) {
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
	for i := range files {
		files[i].AfterCompile = true
	}
	if p.solution.Files = slices.Concat(p.solution.Files, files); p.solution.Language == "" {
		p.solution.Argv = slices.Concat(p.solution.Argv, p.Args)
	} else {
		p.solution.Args = p.Args
	}
	return err
}

func (j *judgement) runPass(ctx context.Context, p *pass) (*brig.Result, finding, error) {
	if j.interactor != nil {
		res, found, err := j.interact(ctx, p)
		if err == nil && found.verdict == Accepted && (p.Compare != nil || len(j.checkers) > 0) {
			found, err = j.check(ctx, p, brig.File{Bytes: found.output})
		}
		return res, found, err
	}
	req := p.solution
	req.StdinBytes = p.input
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
			found, err = checker.finding(p.Test, res, runErr)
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
