package judge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/boxpath"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/grading/problem"
	"github.com/brig-sandbox/brig/internal/store/changes"
)

const (
	defaultWorkCPU = 5 * time.Minute
	maxWorkNames   = 20_000
	workTest       = "command"
)

// errTooMuchWork is the agent's doing.
var errTooMuchWork = errors.New("the named paths hold more than the sandbox can take")

// checkWork refuses a submission that is not of the kind that its problem takes.
func (s Submission) checkWork(work *problem.Work) error {
	switch {
	case work == nil:
		return fault.Refuse(brig.ErrInvalidRequest, `a snapshot is graded by a "command" and "paths": give those, or code in place of the snapshot`)
	case s.Snapshot == "" || s.Language != "" || s.Code != "":
		return fault.Refuse(brig.ErrInvalidRequest, `a "command" grades a "snapshot": give one, and no language or code`)
	}
	return brig.SessionRequest{Limits: s.Limits, MinimumIsolation: s.MinimumIsolation, Owner: s.Owner, Snapshot: s.Snapshot}.Validate()
}

// judgeWork runs nothing in the snapshot's own root, where any program may be the agent's.
func (j *judgement) judgeWork(ctx context.Context) error {
	work, most := j.problem.Work, j.bench.Ceilings
	held, err := j.bench.Snapshot(ctx, j.Snapshot, j.Owner)
	if err != nil {
		return err
	}
	defer held.Release()
	j.result.SnapshotSHA256, j.result.TotalTests = held.SHA256, 1

	limits := j.Limits
	limits.CPU = cmp.Or(limits.CPU, min(defaultWorkCPU, most.CPU))
	limits.Wall = cmp.Or(limits.Wall, min(2*limits.CPU+2*time.Second, most.Wall))
	limits.KeepBytes = min(keptBytes, most.KeepBytes)
	session, err := j.runner.OpenSession(ctx, brig.SessionRequest{
		Limits: limits, MinimumIsolation: j.MinimumIsolation, Strict: j.Strict, Owner: j.Owner, Image: work.Image, Writable: work.Writable,
	})
	if err != nil {
		return err
	}
	defer func() { _, _ = session.Close(context.WithoutCancel(ctx)) }()
	info, err := session.Info(ctx)
	if err != nil {
		return err
	}
	j.result.Limits = info.Limits

	req := brig.Request{Argv: work.Command, Cwd: work.Cwd, Nonce: j.Nonce, Limits: brig.Limits{CPU: limits.CPU, Wall: limits.Wall}}
	err = j.lay(ctx, session, held.Streams, info.Limits.DiskBytes)
	tooMuch := errors.Is(err, errTooMuchWork)
	if tooMuch { // the verdict still needs a run, which says what the wall was
		req.Argv, req.Cwd = []string{"true"}, ""
	} else if err != nil {
		return err
	}
	j.ran.Store(true)
	res, err := j.timed(ctx, session.Run, req)
	if err != nil {
		return err
	}
	j.keep(res)
	found := finding{verdict: Accepted}
	switch {
	case tooMuch:
		found = finding{verdict: OutputLimit, message: errTooMuchWork.Error(), public: "left too much"}
	case res.Status == brig.Failed:
		found = finding{verdict: WrongAnswer, message: ending(res, info.Limits), public: "the tests failed"}
	case res.Status != brig.OK:
		found = failure(res, info.Limits)
	}
	t := Test{
		Name: workTest, Verdict: found.verdict, Usage: res.Usage, Message: excerpt(found.message + "\n" + res.Stdout),
		Stderr: excerpt(res.Stderr), Feedback: found.forContestant(&problem.Test{}, ""),
	}
	if j.result.Verdict, j.result.Tests = t.Verdict, []Test{t}; j.Progress != nil {
		j.Progress(t)
	}
	return nil
}

// lay puts the agent's files in a clean sandbox, and then the problem's own.
func (j *judgement) lay(ctx context.Context, session brig.Session, streams changes.Streams, room int64) error {
	work, names := j.problem.Work, 0
	remove := func(name string) error {
		if _, err := session.Stat(ctx, name); name == boxpath.Dir || errors.Is(err, brig.ErrNotFound) || errors.Is(err, brig.ErrInvalidRequest) {
			return nil
		}
		return session.Remove(ctx, name)
	}
	err := changes.Pick(ctx, streams, work.Paths, func(p changes.Picked) (err error) {
		inTheWay := func(f problem.File) bool { return problem.Within(f.Path, p.Path) || problem.Within(p.Path, f.Path) }
		switch names, room = names+1, room-p.Size; {
		case names > 2*maxWorkNames || room < 0: // a file is removed, and then written
			return errTooMuchWork
		case p.Link && len(j.result.Notes) < 20:
			j.result.Notes = append(j.result.Notes, fmt.Sprintf("%.200q is a link, and was left out", p.Path))
			fallthrough
		case p.Content == nil:
			return remove(p.Path)
		case !slices.ContainsFunc(work.Files, inTheWay):
			_, err = session.Apply(ctx, brig.Change{Kind: brig.ChangeWrite, Path: p.Path, Content: p.Content, Executable: p.Executable})
		}
		return err
	})
	for _, f := range work.Files {
		var data []byte
		if err == nil {
			data, err = j.problem.Read(f.Content)
		}
		if err == nil {
			_, err = session.Apply(ctx, brig.Change{Kind: brig.ChangeWrite, Path: f.Path, Content: bytes.NewReader(data), Executable: f.Executable})
		}
	}
	if errors.Is(err, brig.ErrTooLarge) && names > 0 {
		return errTooMuchWork
	}
	return err
}
