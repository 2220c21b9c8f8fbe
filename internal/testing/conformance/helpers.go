package conformance

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
	"github.com/brig-sandbox/brig/receipt"
)

const patience = testenv.Patience

// T is a case's view of the target.
type T struct {
	*testing.T
	Target Target
	// Runner is shared with the other cases.
	Runner brig.Runner
	// Offered is what the Runner's Info says of the provider.
	Offered brig.ProviderInfo
	// Keys verify the Runner's receipts.
	Keys *receipt.Keys

	has Need
}

// Ctx returns a context that ends with the case, or when a call has hung.
func (t *T) Ctx() context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	return ctx
}

// Scale stretches a time limit by the target's slowdown.
func (t *T) Scale(d time.Duration) time.Duration { return d * time.Duration(t.Target.Slowdown) }

// Python returns a request for Python code.
func Python(code string) brig.Request { return brig.Request{Language: "python", Code: code} }

// JavaScript returns a request for JavaScript code.
func JavaScript(code string) brig.Request { return brig.Request{Language: "javascript", Code: code} }

// Bash returns a request for Bash code.
func Bash(code string) brig.Request { return brig.Request{Language: "bash", Code: code} }

// Either returns the Python form of a program where there is Linux inside, and else the JavaScript form.
func (t *T) Either(python, javascript string) brig.Request {
	if t.Has(Linux) {
		return Python(python)
	}
	return JavaScript(javascript)
}

//go:embed programs
var programs embed.FS

// Program returns a file from the directory programs.
func Program(name string) string {
	text, err := programs.ReadFile("programs/" + name)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// Try runs a request, with time to spare where it sets no limit, and checks what holds of every result.
func (t *T) Try(ctx context.Context, req brig.Request) (*brig.Result, error) {
	t.Helper()
	if req.Limits.Wall == 0 {
		req.Limits.Wall = patience
	}
	if req.Limits.CPU == 0 {
		req.Limits.CPU = patience
	}
	res, err := t.Runner.Run(ctx, req)
	if err != nil {
		return nil, err
	}
	if res.Provider != t.Target.Provider || res.Tier != t.Target.Tier || !res.Fresh {
		t.Errorf("want a fresh result of %s at tier %s, got %s", t.Target.Provider, t.Target.Tier, Describe(res))
	}
	if !maps.Equal(res.Enforced, t.Offered.Enforced) {
		t.Errorf("the result says enforced %v, and Info said %v", res.Enforced, t.Offered.Enforced)
	}
	if _, err := t.Keys.VerifyRun(req, res); err != nil {
		t.Errorf("the receipt: %v", err)
	}
	return res, nil
}

// Do runs a request that must give a result.
func (t *T) Do(req brig.Request) *brig.Result {
	t.Helper()
	res, err := t.Try(t.Ctx(), req)
	t.Check(err)
	return res
}

// Want runs a request that must end with the status.
func (t *T) Want(req brig.Request, status brig.Status) *brig.Result {
	t.Helper()
	res := t.Do(req)
	t.WantStatus(res, status)
	return res
}

// Prints runs a request that must succeed with exactly this output.
func (t *T) Prints(req brig.Request, stdout string) *brig.Result {
	t.Helper()
	res := t.Want(req, brig.OK)
	t.Equal("stdout", res.Stdout, stdout)
	return res
}

// Decode runs a request that must succeed, and decodes the JSON that it prints.
func (t *T) Decode(req brig.Request, into any) {
	t.Helper()
	t.Check(json.Unmarshal([]byte(t.Want(req, brig.OK).Stdout), into))
}

// Refused sends a request that must be refused with an error of the kind, and nothing run.
func (t *T) Refused(req brig.Request, kind *brig.Error) (message string) {
	t.Helper()
	var live Watcher
	req.Live.Stdout = &live
	_, err := t.Runner.Run(t.Ctx(), req)
	t.WantRefusal(err, kind)
	t.Equal("the output of a refused request", live.String(), "")
	return err.Error()
}

// WantRefusal requires an error of the kind that says that nothing ran.
func (t *T) WantRefusal(err error, kind *brig.Error) {
	t.Helper()
	if !errors.Is(err, kind) || !brig.NothingRan(err) {
		t.Fatalf("want %s with nothing run, got %#v", kind.Code, err)
	}
}

// WantStatus ends the case unless the result has the status.
func (t *T) WantStatus(res *brig.Result, status brig.Status) {
	t.Helper()
	if res.Status != status {
		t.Fatalf("want %s, got %s", status, Describe(res))
	}
}

// WantHit requires that the result names the limit.
func (t *T) WantHit(res *brig.Result, limit brig.Limit) {
	t.Helper()
	if !slices.Contains(res.LimitsHit, limit) {
		t.Errorf("want %s among the limits hit, got %s", limit, Describe(res))
	}
}

// Check ends the case on an error.
func (t *T) Check(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal requires that two values are deeply equal.
func (t *T) Equal(what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %.2000s, want %.2000s", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

// Contains requires that text holds part.
func (t *T) Contains(what, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%s: %.2000q lacks %q", what, text, part)
	}
}

// Eventually waits for a condition.
func (t *T) Eventually(what string, holds func() bool) {
	t.Helper()
	testenv.Eventually(t, what, holds)
}

// Describe summarises a result for a failure's message.
func Describe(res *brig.Result) string {
	return fmt.Sprintf("%s (exit %d, %s at tier %s, fresh %t, hit %v, usage %+v)\nstdout: %.1000q\nstderr: %.2000q\nexception: %.2000v",
		res.Status, res.ExitCode, res.Provider, res.Tier, res.Fresh, res.LimitsHit, res.Usage, res.Stdout, res.Stderr, res.Exception)
}
