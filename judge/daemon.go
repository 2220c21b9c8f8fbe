package judge

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/judging"
	"github.com/brig-sandbox/brig/internal/remote"
	"github.com/brig-sandbox/brig/receipt"
)

// onDaemon has a daemon judge, and returns only what its receipt bears out.
func onDaemon(ctx context.Context, conn *remote.Conn, p *Problem, s Submission) (*Result, error) {
	s.MinimumIsolation = max(s.MinimumIsolation, conn.Floor)
	return remote.Verified(ctx, conn,
		func() (*Result, error) { return forward(ctx, daemon{conn}, p, s) },
		func(keys *receipt.Keys, res *Result) error { return verify(keys, res, s) })
}

type daemon struct{ *remote.Conn }

// ForwardJudgement uploads the problem only if the daemon turns out not to have it.
func (d daemon) ForwardJudgement(ctx context.Context, j judging.Judgement) (reply json.RawMessage, err error) {
	name := judging.NameOf(j.Problem)
	var body map[string]json.RawMessage
	if err := json.Unmarshal(j.Submission, &body); err != nil {
		return nil, fault.Before(err)
	}
	body["problem"] = json.RawMessage(`"` + name + `"`)
	// Events also keep a proxy from giving up on a long judgement.
	post := func() error {
		return d.Events(ctx, remote.Call{Method: "POST", Path: "/v1/judgements", In: body}, func(event string, data []byte) error {
			if event == "test" && j.Progress != nil {
				j.Progress(data)
			}
			return nil
		}, &reply)
	}
	if err = post(); errors.Is(err, brig.ErrNotFound) && brig.NothingRan(err) {
		if err := d.upload(ctx, name, j.WriteArchive); err != nil {
			return nil, fault.Before(err)
		}
		err = post()
	}
	return reply, err
}

func (d daemon) upload(ctx context.Context, name string, write func(io.Writer) error) error {
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(w)
		w.CloseWithError(err)
		written <- err
	}()
	err := d.JSON(ctx, remote.Call{Method: "PUT", Path: "/v1/problems/" + name, Body: r, ContentType: "application/zip"}, &struct{}{})
	r.Close()
	if ours := <-written; ours != nil && !errors.Is(ours, io.ErrClosedPipe) {
		return ours
	}
	return err
}
