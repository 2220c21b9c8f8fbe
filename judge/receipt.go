package judge

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/strictjson"
	"github.com/brig-sandbox/brig/internal/grading"
	"github.com/brig-sandbox/brig/receipt"
)

// terms are a receipt's detail: what was asked for, beyond the record's own members.
type terms struct {
	Language string      `json:"language"`
	Limits   brig.Limits `json:"limits"`
	Strict   bool        `json:"strict"`
	Snapshot string      `json:"snapshot,omitempty"`
	Main     string      `json:"main,omitempty"`
}

func (s Submission) terms() terms { return terms{s.Language, s.Limits, s.Strict, s.Snapshot, s.Main} }

// A report is what a receipt vouches for in a Result. A message is left out, even as a hash: a short
// answer could be guessed from it.
type report struct {
	Verdict       Verdict                         `json:"verdict"`
	Tests         []Test                          `json:"tests"`
	TotalTests    int                             `json:"total_tests"`
	Tier          brig.Tier                       `json:"tier"`
	Provider      string                          `json:"provider"`
	Enforced      map[brig.Limit]brig.Enforcement `json:"enforced"`
	Limits        brig.Limits                     `json:"limits"`
	Problem       string                          `json:"problem_sha256"`
	Code          string                          `json:"code_sha256"`
	CompileOutput string                          `json:"compile_output_sha256"`
	Snapshot      string                          `json:"snapshot_sha256,omitempty"`
	Files         string                          `json:"files_sha256,omitempty"`
	Score         *float64                        `json:"score,omitempty"`
	MaxScore      *float64                        `json:"max_score,omitempty"`
	Groups        []Group                         `json:"groups,omitempty"`
}

func (r *Result) report() report {
	tests := make([]Test, len(r.Tests))
	for i, t := range r.Tests {
		tests[i] = Test{Name: t.Name, Verdict: t.Verdict, Usage: t.Usage, Score: t.Score}
	}
	return report{
		r.Verdict, tests, r.TotalTests, r.Tier, r.Provider, r.Enforced, r.Limits, r.ProblemSHA256, r.CodeSHA256, sha256Of(r.CompileOutput),
		r.SnapshotSHA256, r.FilesSHA256, r.Score, r.MaxScore, r.Groups,
	}
}

func (j *judgement) sign(ctx context.Context, started time.Time) (err error) {
	res := j.result
	var run struct{ Predicate receipt.Record }
	if err := json.Unmarshal(j.weakest.Receipt.Payload, &run); err != nil {
		return fmt.Errorf("reading a run's receipt: %w", err)
	}
	// That run may have been one that only compiled.
	sandbox := run.Predicate.Sandbox
	sandbox.Limits.CPU, sandbox.Limits.Wall = res.Limits.CPU, res.Limits.Wall
	sandbox.Enforced = res.Enforced
	subjects := map[string]string{"problem": res.ProblemSHA256, "code": res.CodeSHA256}
	if res.SnapshotSHA256 != "" {
		subjects = map[string]string{"problem": res.ProblemSHA256, "snapshot": res.SnapshotSHA256}
	}
	if res.FilesSHA256 != "" {
		subjects["files"] = res.FilesSHA256
	}
	res.Receipt, err = j.bench.Attest(ctx, grading.Attestation{
		Kind: grading.Judgement, Owner: j.Owner, Nonce: j.Nonce, Started: started, Sandbox: sandbox,
		Subjects: subjects,
		Detail:   j.terms(), Report: res.report(),
	})
	return err
}

// verify compares decoded values, so that what is checked is what the caller will read.
func verify(keys *receipt.Keys, res *Result, s Submission) error {
	record, err := keys.Open(res.Receipt)
	if err != nil {
		return err
	}
	var signed report
	var asked terms
	switch err := errors.Join(strictjson.UnmarshalOpen(record.Report, &signed), strictjson.UnmarshalOpen(record.Detail, &asked)); {
	case err != nil || record.Kind != grading.Judgement:
		return fmt.Errorf("%w: it is not a judgement's", receipt.ErrInvalid)
	case asked != s.terms() || record.Nonce != s.Nonce || record.Owner != s.Owner:
		return fmt.Errorf("%w: it is of another submission", receipt.ErrInvalid)
	case !reflect.DeepEqual(signed, res.report()):
		return fmt.Errorf("%w: the judgement is not what it records", receipt.ErrInvalid)
	}
	return nil
}
