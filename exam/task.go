package exam

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dsse"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/grading"
	"github.com/brig-sandbox/brig/receipt"
)

// task describes an exam to any Runner, and stores its outcome in *res.
func task(runner brig.Runner, e *Exam, s Submission, res **Result) *grading.Task {
	t := &grading.Task{Exam: e.name, Language: s.Language, Floor: s.MinimumIsolation}
	if e.own {
		t.Simulator = e.module
	}
	t.Here = func(ctx context.Context, bench grading.Bench) (err error) {
		*res, err = conduct(ctx, runner, bench, e, s)
		return err
	}
	t.Submission = func(floor brig.Tier) (json.RawMessage, error) {
		if !validName(e.name) {
			return nil, e.unknown()
		}
		s.MinimumIsolation = max(s.MinimumIsolation, floor)
		data, err := json.Marshal(s)
		return data, cmp.Or(grading.Sendable(s.Code), err)
	}
	t.Accept = func(reply json.RawMessage) error {
		r := &Result{}
		switch err := json.Unmarshal(reply, r); {
		case err != nil:
			return fault.New(brig.ErrInternal, "reading the exam's result: %w", err)
		case r.Exam != e.name || r.CodeSHA256 != dsse.Sum([]byte(s.Code)) || s.Seed != "" && r.Seed() != s.Seed || r.SeedDrawn != (s.Seed == ""):
			return fault.New(brig.ErrInternal, "the result is of another exam, controller or seed than was sent")
		case e.own && r.SimulatorSHA256 != e.SHA256():
			return fault.New(brig.ErrInvalidRequest, "the exam %q that ran there has another simulator than yours", e.name)
		case r.Fingerprint != dsse.Sum(r.Trajectory):
			return fault.New(brig.ErrInternal, "the result's fingerprint is not that of its trajectory")
		case r.Tier < s.MinimumIsolation:
			return fault.New(brig.ErrInsufficientIsolation, "the result has tier %q, below the floor of %q", r.Tier, s.MinimumIsolation)
		}
		*res = r
		return nil
	}
	t.Verify = func(keys *receipt.Keys) error { return verify(keys, *res, s) }
	return t
}
