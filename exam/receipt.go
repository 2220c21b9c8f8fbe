package exam

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dsse"
	"github.com/brig-sandbox/brig/internal/grading"
	"github.com/brig-sandbox/brig/receipt"
)

// terms are a receipt's detail.
type terms struct {
	Request *receipt.Request `json:"request"`
	// Calls lists what the controller asked of its grants.
	Calls receipt.List[brig.Call] `json:"calls,omitzero"`
}

// report is what a receipt vouches for. A null demands that the result lack the member.
func (r *Result) report() map[string]any {
	report := map[string]any{
		"exam": r.Exam, "passed": r.Passed, "failed_at_s": r.FailedAt, "failed_at_tick": r.FailedAtTick, "cause": nil, "message": nil,
		"fingerprint": r.Fingerprint, "ticks": r.Ticks, "layout": r.Layout,
		"tier": r.Tier, "provider": r.Provider, "enforced": r.Enforced, "usage": r.Usage,
		"code_sha256": r.CodeSHA256, "simulator_sha256": r.SimulatorSHA256, "scenario_sha256": r.ScenarioSHA256, "seed_drawn": r.SeedDrawn,
		"stderr_sha256":            dsse.Sum([]byte(r.Stderr)),
		"trajectory_base64_sha256": dsse.Sum(base64.StdEncoding.AppendEncode(nil, r.Trajectory)),
	}
	if r.Cause != "" || r.Message != "" {
		report["cause"], report["message"] = r.Cause, r.Message
	}
	return report
}

func sign(ctx context.Context, bench grading.Bench, res *Result, s Submission, run *brig.Result, started time.Time) (err error) {
	var ran dsse.Statement[receipt.Record]
	if err := json.Unmarshal(run.Receipt.Payload, &ran); err != nil {
		return fmt.Errorf("reading the controller's receipt: %w", err)
	}
	res.Receipt, err = bench.Attest(ctx, grading.Attestation{
		Kind: grading.Exam, Owner: s.Owner, Nonce: s.Nonce, Started: started, Sandbox: ran.Predicate.Sandbox,
		Subjects: map[string]string{"code": res.CodeSHA256, "simulator": res.SimulatorSHA256, "scenario": res.ScenarioSHA256, "trajectory": res.Fingerprint},
		Detail:   terms{receipt.DescribeRequest(s.Request), ran.Predicate.Result.Calls}, Report: res.report(),
	})
	return err
}

// verify compares decoded values, so that what is checked is what the caller will read. The trajectory has
// been compared with the fingerprint already.
func verify(keys *receipt.Keys, res *Result, s Submission) error {
	record, err := keys.Open(res.Receipt)
	if err != nil {
		return err
	}
	var asked terms
	var signed struct {
		Result
		StderrSHA256 string `json:"stderr_sha256"`
	}
	if record.Kind != grading.Exam || errors.Join(json.Unmarshal(record.Detail, &asked), json.Unmarshal(record.Report, &signed)) != nil {
		return fmt.Errorf("%w: it is not an exam's", receipt.ErrInvalid)
	}
	signed.Stderr, signed.Scenario, signed.Trajectory, signed.Receipt = res.Stderr, res.Scenario, res.Trajectory, res.Receipt
	if !reflect.DeepEqual(&signed.Result, res) || signed.StderrSHA256 != dsse.Sum([]byte(res.Stderr)) || res.ScenarioSHA256 != dsse.Sum([]byte(res.Scenario)) {
		return fmt.Errorf("%w: the result is not what it records", receipt.ErrInvalid)
	}
	record.Request = asked.Request
	return record.CheckRequest(s.Request)
}

// edited names a member in which a result contradicts itself or its receipt, whoever signed that.
func (r *Result) edited() string {
	switch {
	case r.Fingerprint != dsse.Sum(r.Trajectory):
		return "trajectory"
	case r.Scenario != "" && r.ScenarioSHA256 != dsse.Sum([]byte(r.Scenario)):
		return "scenario"
	case r.Passed != (r.FailedAtTick == nil) || r.Passed != (r.FailedAt == nil):
		return "passed"
	case !r.Passed && (*r.FailedAtTick < 0 || *r.FailedAtTick > r.Ticks):
		return "failed_at_tick"
	case r.Receipt == nil:
		return ""
	}
	var statement dsse.Statement[receipt.Record]
	var signed Result
	if json.Unmarshal(r.Receipt.Payload, &statement) != nil || statement.Predicate.Kind != grading.Exam || json.Unmarshal(statement.Predicate.Report, &signed) != nil {
		return "receipt"
	}
	signed.Stderr, signed.Trajectory = r.Stderr, r.Trajectory // no page shows the first, and the fingerprint stands for the second
	got, want := r.report(), signed.report()
	for _, name := range slices.Sorted(maps.Keys(want)) {
		a, _ := json.Marshal(got[name])
		b, _ := json.Marshal(want[name])
		if !bytes.Equal(a, b) {
			return name
		}
	}
	return ""
}
