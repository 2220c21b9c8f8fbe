package exam_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/exam"
	"github.com/brig-sandbox/brig/internal/grading"
	"github.com/brig-sandbox/brig/internal/testing/daemontest"
	"github.com/brig-sandbox/brig/receipt"
)

func TestThroughADaemon(t *testing.T) {
	module := build(t, "../examples/exam/thermostat/thermostat.c", "thermostat")
	d := daemontest.Start(t, daemontest.Options{Config: fmt.Sprintf("[exams]\nsimulators = [%q]", module), Args: []string{"--provider", "native"}})
	client, err := d.Client()
	must(t, err)
	defer client.Close()
	s := example(t, "cartpole/fail.py")
	s.Nonce, s.Owner, s.Seed = "n", "acme", "a:b"
	if res := run(t, client, exam.Named("cartpole"), s); res.Fingerprint != falls || res.Seed() != s.Seed {
		t.Errorf("got %s with seed %s", res.Fingerprint, res.Seed())
	}
	wantFailure(t, run(t, client, exam.Named("cartpole"), submit("bash", "exit 2")), 0, exam.Crashed, "code 2")

	same, err := exam.Load(module)
	must(t, err)
	for _, e := range []*exam.Exam{exam.Named("thermostat"), same} {
		if res := run(t, client, e, example(t, "thermostat/pass.sh")); !res.Passed || res.SimulatorSHA256 != same.SHA256() {
			t.Errorf("the operator's exam: %s", res.Message)
		}
	}
	other, err := exam.New("thermostat", read(t, "simulators/lander.wasm"), "")
	must(t, err)
	for e, want := range map[*exam.Exam]error{other: brig.ErrInvalidRequest, exam.Named("nope"): brig.ErrNotFound, exam.Named("../x"): brig.ErrNotFound} {
		if _, err := exam.Run(t.Context(), client, e, submit("bash", "true")); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", e.Name(), err, want)
		}
	}
}

func TestTheReceiptCoversEveryMember(t *testing.T) {
	runner := newRunner(t, "native")
	info, err := runner.Info(t.Context())
	must(t, err)
	keys, err := receipt.ParseKeys([]byte(info.PublicKey))
	must(t, err)
	s := example(t, "cartpole/fail.py")
	res := run(t, runner, exam.Named("cartpole"), s)
	var members map[string]any
	document, _ := json.Marshal(res)
	must(t, json.Unmarshal(document, &members))
	check := func(edit func(map[string]any)) error {
		edited := maps.Clone(members)
		edit(edited)
		document, _ := json.Marshal(edited)
		_, err := keys.VerifyReport(document)
		return err
	}
	must(t, check(func(map[string]any) {}))
	must(t, check(func(m map[string]any) { delete(m, "scenario") }))
	for name := range members {
		if check(func(m map[string]any) { m[name] = "edited" }) == nil {
			t.Errorf("%s can be edited", name)
		}
	}

	must(t, exam.Verify(keys, res, s))
	for i, edit := range []func(*exam.Result, *exam.Submission){
		func(r *exam.Result, _ *exam.Submission) { r.Passed = true },
		func(r *exam.Result, _ *exam.Submission) { r.Stderr = "edited" },
		func(r *exam.Result, _ *exam.Submission) { r.Scenario += "1" },
		func(_ *exam.Result, s *exam.Submission) { s.Nonce = "another" },
		func(_ *exam.Result, s *exam.Submission) { s.Args = []string{"another"} },
	} {
		res, s := *res, s
		if edit(&res, &s); !errors.Is(exam.Verify(keys, &res, s), receipt.ErrInvalid) {
			t.Errorf("a client accepts edit %d", i)
		}
	}
}

func TestASavedResultOfVersion1StillHolds(t *testing.T) {
	keys, err := receipt.ParseKeys(read(t, "testdata/v1/key.pem"))
	must(t, err)
	document := read(t, "testdata/v1/result.json")
	_, err = keys.VerifyReport(document)
	must(t, err)
	var res exam.Result
	must(t, json.Unmarshal(document, &res))
	wantFailure(t, &res, 2, exam.Exited, "exited")
	must(t, exam.WriteHTML(io.Discard, exam.Replay{Result: &res}))
}

// A gateway has a worker's Runner run what is forwarded, and may alter the result.
type gateway struct {
	brig.Runner
	worker brig.Runner
	alter  func(*exam.Result)
}

func (g gateway) Grade(ctx context.Context, work brig.Grading) error {
	task, _ := grading.Of(work)
	var s exam.Submission
	sent, err := task.Submission(brig.TierNone)
	if err = cmp.Or(err, json.Unmarshal(sent, &s)); err != nil {
		return err
	}
	res, err := exam.Run(ctx, g.worker, exam.Named(task.Exam), s)
	if err != nil {
		return err
	}
	g.alter(res)
	reply, _ := json.Marshal(res)
	return task.Accept(reply)
}

func TestAWrappedRunnerExaminesWithAReceipt(t *testing.T) {
	client, err := daemontest.Start(t, daemontest.Options{Args: []string{"--provider", "native"}}).Client()
	must(t, err)
	defer client.Close()
	for _, runner := range []brig.Runner{newRunner(t, "native"), client} {
		if res := run(t, struct{ brig.Runner }{runner}, exam.Named("cartpole"), example(t, "cartpole/fail.py")); res.Receipt == nil || res.Fingerprint != falls {
			t.Errorf("%T gave the fingerprint %s and the receipt %v", runner, res.Fingerprint, res.Receipt)
		}
	}
}

func TestAForwardedResultIsChecked(t *testing.T) {
	worker, s := newRunner(t, "native"), submit("bash", "echo 0 0")
	s.Seed, s.MinimumIsolation = "1", brig.TierContainer
	for i, alter := range []func(*exam.Result){
		func(*exam.Result) {},
		func(r *exam.Result) { r.Tier = brig.TierProcess },
		func(r *exam.Result) { r.Trajectory[0]++ },
		func(r *exam.Result) { r.Scenario += "1" },
	} {
		if _, err := exam.Run(t.Context(), gateway{worker: worker, alter: alter}, exam.Named("lander"), s); (err == nil) != (i == 0) {
			t.Errorf("case %d: %v", i, err)
		}
	}
}
