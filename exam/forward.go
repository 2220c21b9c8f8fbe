package exam

import (
	"context"
	"encoding/json"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/dsse"
	"github.com/brig-sandbox/brig/internal/examining"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/remote"
	"github.com/brig-sandbox/brig/receipt"
)

// onDaemon has a daemon run the exam, and returns only what its receipt bears out.
func onDaemon(ctx context.Context, conn *remote.Conn, e *Exam, s Submission) (*Result, error) {
	s.MinimumIsolation = max(s.MinimumIsolation, conn.Floor)
	return remote.Verified(ctx, conn,
		func() (*Result, error) { return forward(ctx, daemon{conn}, e, s) },
		func(keys *receipt.Keys, res *Result) error { return verify(keys, res, s) })
}

type daemon struct{ *remote.Conn }

// ForwardExam sends no simulator: a daemon runs only those that its operator has named.
func (d daemon) ForwardExam(ctx context.Context, s examining.Sitting) (reply json.RawMessage, err error) {
	call := remote.Call{Method: "POST", Path: "/v1/exams/" + s.Name + "/runs", In: s.Submission}
	err = d.Events(ctx, call, func(string, []byte) error { return nil }, &reply) // heartbeats keep a proxy from giving up
	return reply, err
}

// forward has another machine run the exam, and checks that it ran what it was sent.
func forward(ctx context.Context, far examining.Forwarder, e *Exam, s Submission) (*Result, error) {
	if !utf8.ValidString(s.Code) {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "the code is not UTF-8, which JSON would alter: convert it")
	}
	work := examining.Sitting{Name: e.name}
	if e.own {
		work.Simulator = e.module
	}
	var err error
	if work.Submission, err = json.Marshal(s); err != nil {
		return nil, fault.Before(err)
	}
	reply, err := far.ForwardExam(ctx, work)
	if err != nil {
		return nil, err
	}
	res := &Result{}
	switch err := json.Unmarshal(reply, res); {
	case err != nil:
		return nil, fault.New(brig.ErrInternal, "reading the exam's result: %w", err)
	case res.Exam != e.name || res.CodeSHA256 != dsse.Sum([]byte(s.Code)) || s.Seed != "" && res.Seed() != s.Seed || res.SeedDrawn != (s.Seed == ""):
		return nil, fault.New(brig.ErrInternal, "the result is of another exam, controller or seed than was sent")
	case e.own && res.SimulatorSHA256 != e.SHA256():
		return nil, fault.New(brig.ErrInvalidRequest, "the exam %q that ran there has another simulator than yours", e.name)
	case res.Fingerprint != dsse.Sum(res.Trajectory):
		return nil, fault.New(brig.ErrInternal, "the result's fingerprint is not that of its trajectory")
	case res.Tier < s.MinimumIsolation:
		return nil, fault.New(brig.ErrInsufficientIsolation, "the result has tier %q, below the floor of %q", res.Tier, s.MinimumIsolation)
	}
	return res, nil
}
