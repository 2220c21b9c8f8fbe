package judge

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/receipt"
)

// sign finishes the result.
func (j *judgement) sign(ctx context.Context, started time.Time) (err error) {
	res := j.result
	if j.factor != 1 {
		res.Notes = append(res.Notes, fmt.Sprintf("the CPU limit includes the language's time factor of %g", j.factor))
	}
	if j.engine == nil {
		return nil
	}
	var run struct{ Predicate receipt.Record }
	if err := json.Unmarshal(j.weakest.Receipt.Payload, &run); err != nil {
		return err
	}
	run.Predicate.Sandbox.Limits.CPU, run.Predicate.Sandbox.Limits.Wall = res.Limits.CPU, res.Limits.Wall
	// A message is left out, even as a hash: a short answer could be guessed from it.
	tests := make([]Test, len(res.Tests))
	for i, t := range res.Tests {
		tests[i] = Test{Name: t.Name, Verdict: t.Verdict, Usage: t.Usage}
	}
	res.Receipt, err = j.engine.Attest(ctx, engine.Attestation{
		Kind: "judgement", Owner: j.Owner, Nonce: j.Nonce, Started: started, Sandbox: run.Predicate.Sandbox,
		Subjects: map[string]string{"problem": res.ProblemSHA256, "code": res.CodeSHA256},
		Detail:   map[string]any{"language": j.Language, "strict": j.Strict},
		Report: map[string]any{
			"verdict": res.Verdict, "tests": tests, "total_tests": res.TotalTests, "limits": res.Limits,
			"tier": res.Tier, "provider": res.Provider, "enforced": res.Enforced,
			"problem_sha256": res.ProblemSHA256, "code_sha256": res.CodeSHA256, "compile_output_sha256": sha256Of(res.CompileOutput),
		},
	})
	return err
}
