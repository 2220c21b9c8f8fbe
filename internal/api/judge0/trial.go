package judge0

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/server"
	"github.com/brig-sandbox/brig/internal/api/timed"
	"github.com/brig-sandbox/brig/internal/base/caller"
)

type status int

const (
	inQueue status = iota + 1
	processing
	accepted
	wrongAnswer
	timeLimit
	compileError
	sigsegv
	sigxfsz
	sigfpe
	sigabrt
	nonZeroExit
	otherError
	internalError
	execFormat
)

var statusNames = [...]string{
	inQueue: "In Queue", processing: "Processing", accepted: "Accepted", wrongAnswer: "Wrong Answer", timeLimit: "Time Limit Exceeded",
	compileError: "Compilation Error", sigsegv: "Runtime Error (SIGSEGV)", sigxfsz: "Runtime Error (SIGXFSZ)", sigfpe: "Runtime Error (SIGFPE)",
	sigabrt: "Runtime Error (SIGABRT)", nonZeroExit: "Runtime Error (NZEC)", otherError: "Runtime Error (Other)",
	internalError: "Internal Error", execFormat: "Exec Format Error",
}

func (s status) String() string {
	if s < inQueue || s > execFormat {
		s = internalError
	}
	return statusNames[s]
}

func (s status) described() map[string]any {
	return map[string]any{"id": int(s), "description": s.String()}
}

func listStatuses(*server.Call) (any, error) {
	var list []map[string]any
	for s := inQueue; s <= execFormat; s++ {
		list = append(list, s.described())
	}
	return list, nil
}

var errStopping = errors.New("the daemon is stopping")

// A trial is one attempt at a submission.
type trial struct {
	api *API
	*submission
	// ran is set once any code may have started, and record names the last receipt.
	ran    bool
	record string
}

// judge fails only with errStopping. brig's own failures are a verdict.
func (t *trial) judge(ctx context.Context, attempts int64) (*verdict, error) {
	v := new(verdict)
	var err error
	switch store := t.api.store; {
	case attempts >= mostAttempts || attempts > 0 && t.Network:
		err = errors.New("the daemon stopped while the submission ran: send it again if running twice is harmless")
	case store.count(folderOf(caller.Who(ctx)), 0)/2 > store.most: // the output of those that were accepted with it
		err = store.full()
	default:
		err = t.runAll(ctx, v)
	}
	if errors.Is(err, errStopping) {
		return nil, err
	} else if err != nil {
		v = &verdict{Status: internalError, Message: explain(err)}
	}
	v.Finished = time.Now().UTC()
	return v, nil
}

func (t *trial) runAll(ctx context.Context, v *verdict) error {
	job, err := t.job()
	if err == nil && t.LanguageID == multiFile {
		err = t.build(ctx, &job, v)
	}
	if err != nil || v.Status == compileError {
		return err
	}
	var sum brig.Usage
	for runs := 1; ; runs++ {
		res, err := t.run(ctx, job)
		if err != nil {
			return err
		}
		if res.CompileOutput != "" {
			v.CompileOutput = []byte(res.CompileOutput)
		}
		if v.note(res, t.Expected); v.Status == compileError {
			return nil
		}
		sum.CPU, sum.Wall, sum.MemoryBytes = sum.CPU+res.Usage.CPU, sum.Wall+res.Usage.Wall, sum.MemoryBytes+res.Usage.MemoryBytes
		if n := time.Duration(runs); v.Status != accepted || runs >= int(t.Runs) {
			v.Usage = &brig.Usage{CPU: sum.CPU / n, Wall: sum.Wall / n, MemoryBytes: sum.MemoryBytes / int64(runs), Source: res.Usage.Source}
			return nil
		}
	}
}

func (t *trial) job() (job timed.Job, err error) {
	seconds := func(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }
	size := int64(t.FileSize * 1024)
	// A cold program reads stdin from a file, whose size contestants' code often asks for.
	req := brig.Request{Language: t.Language, StdinBytes: t.Stdin, Cold: true, Limits: brig.Limits{
		CPU: seconds(t.CPU), ExtraCPU: seconds(t.ExtraCPU), Wall: seconds(t.Wall), MemoryBytes: int64(t.Memory * 1024), StackBytes: int64(t.Stack * 1024),
		Processes: int64(t.Processes), FileBytes: size, OutputBytes: size, KeepBytes: size,
	}}
	if t.Network {
		req.Networks = []string{t.api.settings.Network}
	}
	var errs [3]error
	req.Files, errs[0] = unzip(t.Archive)
	req.Args, errs[1] = words(t.Arguments)
	job.CompileArgs, errs[2] = words(t.CompilerOptions)
	job.Request, job.Code, job.MergeStderr = req, t.Source, t.MergeStderr
	return job, errors.Join(errs[:]...)
}

// build runs a multi-file program's compile script in a sandbox of its own, and gives the job what that leaves.
func (t *trial) build(ctx context.Context, job *timed.Job, v *verdict) error {
	req := &job.Request
	req.Language, job.Code, req.Argv = "", nil, []string{"bash", script(req.Files, "run")}
	name := script(req.Files, "compile")
	if name == "" {
		return nil
	}
	offer, err := t.api.runner.Offer(ctx)
	if err != nil {
		offer = &brig.Info{Ceilings: req.Limits} // they were within the ceilings
	}
	most := offer.Ceilings
	res, err := t.run(ctx, timed.Job{MergeStderr: true, Request: brig.Request{Argv: []string{"bash", name}, Files: req.Files, Collect: []string{"**"}, Limits: brig.Limits{
		CPU: min(time.Minute, most.CPU), Wall: min(2*time.Minute, most.Wall), MemoryBytes: min(1<<30, most.MemoryBytes), KeepBytes: min(64<<10, most.KeepBytes),
	}}})
	if err != nil {
		return err
	}
	switch v.CompileOutput, req.Files = res.RawStdout(), res.Files; {
	case res.FilesOmitted:
		v.Status, v.Message = compileError, "The compile script left more files than a run can take."
	case res.Status == brig.Failed:
		v.Status = compileError
	case res.Status != brig.OK:
		v.Status, v.Message = compileError, "The compile script ended with "+string(res.Status)+"."
	}
	return nil
}

// run waits for a place, or for a worker, for as long as a verdict would be kept.
func (t *trial) run(ctx context.Context, job timed.Job) (*brig.Result, error) {
	for failures, began := 0, time.Now(); ; {
		out, err := t.api.runner.Run(ctx, job)
		t.ran = t.ran || !brig.NothingRan(err)
		repeatable := !t.Network || brig.NothingRan(err)
		switch waits := errors.Is(err, brig.ErrAtCapacity) || errors.Is(err, brig.ErrDisabled); {
		case err == nil:
			t.record = out.Result.RecordSHA256
			return out.Result, nil
		case ctx.Err() != nil || t.api.stopping():
			return nil, errStopping
		case repeatable && waits && time.Since(began) < t.api.store.keep:
		case repeatable && errors.Is(err, brig.ErrInternal) && failures+1 < mostAttempts:
			failures++
		default:
			return nil, err
		}
		if !pause(ctx, 250*time.Millisecond) {
			return nil, errStopping
		}
	}
}

// note puts a run's result in Judge0's terms.
func (v *verdict) note(res *brig.Result, expected []byte) {
	if res.Status == brig.CompileError {
		v.Status = compileError
		return
	}
	v.Stdout, v.Stderr, v.ExitCode, v.Signal = res.RawStdout(), res.RawStderr(), res.ExitCode, res.Signal
	switch res.Status {
	case brig.OK:
		if v.Status = accepted; expected != nil && !sameLines(expected, v.Stdout) {
			v.Status = wrongAnswer
		}
	case brig.Failed:
		v.Status, v.Message = nonZeroExit, fmt.Sprint("Exited with error status ", res.ExitCode)
	case brig.Signaled:
		v.Status, v.Message = otherError, fmt.Sprint("Caught fatal signal ", res.Signal)
		if named, ok := map[int]status{6: sigabrt, 8: sigfpe, 11: sigsegv, 25: sigxfsz}[res.Signal]; ok {
			v.Status = named
		}
	case brig.CPULimit:
		v.Status, v.Message = timeLimit, "Time limit exceeded"
	case brig.WallLimit:
		v.Status, v.Message = timeLimit, "Time limit exceeded (wall clock)"
	case brig.OutputLimit, brig.DiskLimit:
		v.Status, v.Message = sigxfsz, "File size limit exceeded"
	case brig.MemoryLimit:
		v.Status, v.Message = otherError, "Memory limit exceeded"
	default:
		v.Status, v.Message = otherError, "The run ended with "+string(res.Status)
	}
}

// sameLines ignores space at the end of each line, and at the end of all.
func sameLines(a, b []byte) bool {
	const space = "\x00\t\n\v\f\r "
	a, b = bytes.TrimRight(a, space), bytes.TrimRight(b, space)
	for len(a) > 0 || len(b) > 0 {
		var x, y []byte
		x, a, _ = bytes.Cut(a, []byte("\n"))
		y, b, _ = bytes.Cut(b, []byte("\n"))
		if !bytes.Equal(bytes.TrimRight(x, space), bytes.TrimRight(y, space)) {
			return false
		}
	}
	return true
}
