package brig_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
)

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return v
}

func wantJSON(t *testing.T, v any, want string) {
	t.Helper()
	got, err := json.Marshal(v)
	if err != nil || !reflect.DeepEqual(decode[any](t, string(got)), decode[any](t, want)) {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}

func fixture(t testing.TB, name string) string {
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestRequestKeepsItsWireNames(t *testing.T) {
	req := decode[brig.Request](t, fixture(t, "request.json"))
	wantJSON(t, req, fixture(t, "request.json"))
	if req.Limits.CPU != 10*time.Second || req.Limits.ExtraCPU != 500*time.Microsecond ||
		req.MinimumIsolation != brig.TierContainer || string(req.Files[1].Content()) != "\x7fEL" {
		t.Errorf("decoded as %+v", req)
	}
	wantJSON(t, brig.Request{Argv: []string{"true"}}, `{"argv": ["true"]}`)
	wantJSON(t, brig.SessionRequest{Idle: time.Second, Lifetime: time.Minute, Key: "k"}, `{"idle_ms": 1000, "lifetime_ms": 60000, "key": "k"}`)
}

func TestResultKeepsItsWireNames(t *testing.T) {
	res := decode[brig.Result](t, fixture(t, "result.json"))
	wantJSON(t, res, fixture(t, "result.json"))
	if res.Status != brig.Signaled || res.Usage.CPU != 11800*time.Microsecond || string(res.RawStdout()) != "\xbb" {
		t.Errorf("decoded as %+v", res)
	}
}

func TestRepliesMayHoldWhatThisReleaseDoesNotKnow(t *testing.T) {
	if res := decode[brig.Result](t, `{"status": "gpu_limit", "gpu": 1, "usage": {"gpu_ms": 1}}`); res.Status != "gpu_limit" {
		t.Errorf("decoded as %+v", res)
	}
	if info := decode[brig.Info](t, `{"max_limits": {"gpu_ms": 1, "processes": 7}}`); info.Ceilings.Processes != 7 {
		t.Errorf("decoded as %+v", info)
	}
}

func TestAnUnknownTierIsNeverAWeakerFloor(t *testing.T) {
	for _, tier := range []string{`"vm "`, `"hardware"`, `4`} {
		if json.Unmarshal([]byte(`{"min_tier": `+tier+`}`), new(brig.Request)) == nil {
			t.Errorf("%s was accepted", tier)
		}
	}
	weaker := brig.TierNone
	for _, name := range []string{"process", "Container", "kernel", "VM"} {
		tier := decode[brig.Tier](t, `"`+name+`"`)
		if tier <= weaker {
			t.Errorf("%s is not above %s", tier, weaker)
		}
		weaker = tier
	}
}

func TestErrorsAreProblemsThatDenyARunOnlyWhenCertain(t *testing.T) {
	for kind, status := range map[*brig.Error]int{
		brig.ErrInvalidRequest: 400, brig.ErrUnauthenticated: 401, brig.ErrForbidden: 403, brig.ErrNotFound: 404,
		brig.ErrInsufficientIsolation: 412, brig.ErrTooLarge: 413, brig.ErrUnsupported: 422, brig.ErrAtCapacity: 429,
		brig.ErrInternal: 500, brig.ErrDisabled: 503,
	} {
		for ran, certain := range map[string]bool{``: false, `, "ran": false`: true} {
			text := fmt.Sprintf(`{"status": %d, "code": %q, "detail": "d"%s}`, status, kind.Code, ran)
			wantJSON(t, &brig.Error{Code: kind.Code, Detail: "d", NothingRan: certain}, text)
			err := fmt.Errorf("wrapped: %w", decode[*brig.Error](t, text))
			if !errors.Is(err, kind) || errors.Is(err, &brig.Error{Code: "other"}) || brig.NothingRan(err) != certain {
				t.Errorf("%s decoded as %#v", text, err)
			}
		}
	}
	for _, text := range []string{`{"ran": true}`, `{"ran": null}`} {
		if brig.NothingRan(decode[*brig.Error](t, text)) {
			t.Errorf("%s denies a run", text)
		}
	}
}
