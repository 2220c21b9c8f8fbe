package judge

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/grading"
	"github.com/brig-sandbox/brig/receipt"
)

// task describes a judgement to any Runner, and stores its outcome in *res.
func task(runner brig.Runner, p *Problem, s Submission, res **Result) *grading.Task {
	t := &grading.Task{Problem: p.SHA256(), Archive: p.WriteArchive, Language: s.Language, Floor: s.MinimumIsolation}
	if p.inline != nil {
		t.Archive = nil
	}
	t.Here = func(ctx context.Context, bench grading.Bench) (err error) {
		j := &judgement{runner: runner, bench: bench, share: t.Share, problem: p.p, Submission: s, result: newResult(p, s)}
		*res, err = j.conduct(ctx)
		return err
	}
	t.Submission = func(floor brig.Tier) (json.RawMessage, error) {
		s.MinimumIsolation = max(s.MinimumIsolation, floor)
		data, err := json.Marshal(struct {
			Submission
			*Inline
		}{s, p.inline})
		return data, cmp.Or(grading.Sendable(s.Code), err)
	}
	if s.Progress != nil {
		t.Progress = func(event json.RawMessage) {
			var test Test
			if json.Unmarshal(event, &test) == nil {
				s.Progress(test)
			}
		}
	}
	t.Accept = func(reply json.RawMessage) error {
		r := &Result{}
		switch err := json.Unmarshal(reply, r); {
		case err != nil:
			return fault.New(brig.ErrInternal, "reading the judgement: %w", err)
		case r.ProblemSHA256 != p.SHA256() || r.CodeSHA256 != sha256Of(s.Code) || r.FilesSHA256 != s.filesSHA256():
			return fault.New(brig.ErrInternal, "the judgement is of another problem or other code than was sent")
		case r.Tier < s.MinimumIsolation:
			return fault.New(brig.ErrInsufficientIsolation, "the judgement has tier %q, below the floor of %q", r.Tier, s.MinimumIsolation)
		}
		*res = r
		return nil
	}
	t.Verify = func(keys *receipt.Keys) error { return verify(keys, *res, s) }
	return t
}
