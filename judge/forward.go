package judge

import (
	"context"
	"encoding/json"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/judging"
)

// forward has another machine judge, and checks that it judged what it was sent.
func forward(ctx context.Context, far judging.Forwarder, p *Problem, s Submission) (*Result, error) {
	if !utf8.ValidString(s.Code) {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "the code is not UTF-8, which JSON would alter: convert it")
	}
	work := judging.Judgement{Problem: p.SHA256(), WriteArchive: p.WriteArchive}
	var err error
	if work.Submission, err = json.Marshal(s); err != nil {
		return nil, fault.Before(err)
	}
	if s.Progress != nil {
		work.Progress = func(event json.RawMessage) {
			var t Test
			if json.Unmarshal(event, &t) == nil {
				s.Progress(t)
			}
		}
	}
	reply, err := far.ForwardJudgement(ctx, work)
	if err != nil {
		return nil, err
	}
	res := &Result{}
	switch err := json.Unmarshal(reply, res); {
	case err != nil:
		return nil, fault.New(brig.ErrInternal, "reading the judgement: %w", err)
	case res.ProblemSHA256 != p.SHA256() || res.CodeSHA256 != sha256Of(s.Code):
		return nil, fault.New(brig.ErrInternal, "the judgement is of another problem or other code than was sent")
	case res.Tier < s.MinimumIsolation:
		return nil, fault.New(brig.ErrInsufficientIsolation, "the judgement has tier %q, below the floor of %q", res.Tier, s.MinimumIsolation)
	}
	return res, nil
}
