package remote

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/grading"
)

// Grade sends a judgement or an exam to where the sandboxes are, and returns only what its receipt bears out.
func (r *Runner) Grade(ctx context.Context, g brig.Grading) error {
	task, err := grading.Of(g)
	if err != nil {
		return err
	}
	call, err := r.gradingCall(task)
	if err != nil {
		return fault.Before(err)
	}
	keys, err := r.Keys(ctx) // first, so that nothing runs whose receipt could not be checked
	if err != nil {
		return err
	}
	var reply json.RawMessage
	// Events also keep a proxy from giving up on a long judgement.
	err = Events(ctx, r, call, func(event string, data []byte) error {
		if event == "test" && task.Progress != nil {
			task.Progress(data)
		}
		return nil
	}, &reply)
	if err == nil {
		err = task.Accept(reply)
	}
	if err != nil || r.InFleet {
		return err
	}
	if err := task.Verify(keys); err != nil {
		return r.unverified(err)
	}
	return nil
}

func (r *Runner) gradingCall(task *grading.Task) (Call, error) {
	submission, err := task.Submission(r.Floor)
	call := Call{Method: "POST", Needs: Needs{Floor: task.Floor, Language: task.Language}}
	switch {
	case err != nil:
	case task.Archive != nil:
		var body map[string]json.RawMessage
		if err = json.Unmarshal(submission, &body); err == nil {
			name := grading.NameOf(task.Problem)
			body["problem"] = json.RawMessage(`"` + name + `"`)
			call.Path, call.In = "/v1/judgements", body
			call.Supply = func(ctx context.Context, there Link) error { return putProblem(ctx, there, name, task.Archive) }
		}
	case task.Problem != "":
		call.Path, call.In = "/v1/judgements", submission
	case r.InFleet:
		call.Path, call.In = "/v1/fleet/exams/"+task.Exam, wire.Sitting{Simulator: task.Simulator, Submission: submission}
	default: // a daemon runs only the simulators that its operator has named
		call.Path, call.In = "/v1/exams/"+task.Exam+"/runs", submission
	}
	return call, err
}

func putProblem(ctx context.Context, there Link, name string, write func(io.Writer) error) error {
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(w)
		w.CloseWithError(err)
		written <- err
	}()
	err := JSON(ctx, there, Call{Method: "PUT", Path: "/v1/problems/" + name, Body: r, ContentType: "application/zip"}, &struct{}{})
	r.Close()
	if ours := <-written; ours != nil && !errors.Is(ours, io.ErrClosedPipe) {
		return ours
	}
	return err
}
