package batch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// scripted answers each request with its code, after the errors that are listed for that code.
type scripted struct {
	brig.Runner
	mu     sync.Mutex
	errors map[string][]error
	asked  []string
}

func (s *scripted) Run(_ context.Context, req brig.Request) (*brig.Result, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asked = append(s.asked, req.Code)
	if next := s.errors[req.Code]; len(next) > 0 {
		s.errors[req.Code] = next[1:]
		return nil, next[0]
	}
	return &brig.Result{Status: brig.OK, Stdout: req.Code}, nil
}

func input(ids ...string) (text string) {
	for _, id := range ids {
		text += fmt.Sprintf(`{"id":%q,"request":{"language":"js","code":%[1]q}}`+"\n", id)
	}
	return text
}

func run(t *testing.T, r brig.Runner, in, out string) (Tally, error) {
	return Run(t.Context(), Config{Runner: r, In: strings.NewReader(in), Out: out, Jobs: 1, CapacityWait: time.Hour, Progress: func(Tally) {}, Bad: func(int, error) {}})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, name string) []byte {
	data, err := os.ReadFile(name)
	check(t, err)
	return data
}

func TestResumingFromAnyCutLosesAndRepeatsNothing(t *testing.T) {
	ids, out := []string{"a", "b", "c"}, filepath.Join(t.TempDir(), "out")
	_, err := run(t, &scripted{}, input(ids...), out)
	check(t, err)
	whole := read(t, out)
	for cut := range len(whole) + 1 {
		if at := cut % (len(whole) / len(ids)); at > 12 && at%29 != 0 && whole[min(cut, len(whole)-1)] != '\n' {
			continue // each round waits for the disk
		}
		check(t, os.WriteFile(out, whole[:cut], 0o600))
		r := &scripted{}
		_, err := run(t, r, input(ids...), out)
		check(t, err)
		kept := bytes.Count(whole[:min(cut+1, len(whole))], []byte("\n"))
		if got := read(t, out); !bytes.Equal(got, whole) || !slices.Equal(r.asked, ids[kept:]) {
			t.Fatalf("cut at %d: it ran %q, and the output is\n%s", cut, r.asked, got)
		}
	}
}

func TestOnlyWhatCannotHaveRunIsSentAgain(t *testing.T) {
	r := &scripted{errors: map[string][]error{
		"busy": {fault.Refuse(brig.ErrAtCapacity, "full")}, "lost": {fault.New(brig.ErrInternal, "it may have run")},
		"wrong": {fault.Refuse(brig.ErrUnsupported, "no such language")},
	}}
	tally, err := run(t, r, input("busy", "lost", "wrong"), filepath.Join(t.TempDir(), "out"))
	if err != nil || tally != (Tally{Results: 1, Errors: 2}) || !slices.Equal(r.asked, []string{"busy", "busy", "lost", "wrong"}) {
		t.Errorf("got %+v and %v, after running %q", tally, err, r.asked)
	}
}

func TestAnOutageStopsTheBatchAndUsesUpNoLine(t *testing.T) {
	for _, kind := range []*brig.Error{brig.ErrDisabled, brig.ErrUnauthenticated} {
		r, out := &scripted{errors: map[string][]error{"b": {fault.Refuse(kind, "not now")}}}, filepath.Join(t.TempDir(), "out")
		if tally, err := run(t, r, input("a", "b", "c"), out); !errors.Is(err, kind) || tally != (Tally{Results: 1}) {
			t.Errorf("got %+v and %v", tally, err)
		}
		if tally, err := run(t, r, input("a", "b", "c"), out); err != nil || tally != (Tally{Results: 3, Resumed: 1}) {
			t.Errorf("on resuming got %+v and %v", tally, err)
		}
	}
}

func TestAResumeRunsWhatFailedThroughNoFaultOfItsOwn(t *testing.T) {
	failure := func(id, code, detail string) string {
		return fmt.Sprintf(`{"id":%q,"error":{"code":%q,"detail":%q}}`+"\n", id, code, detail)
	}
	kept := failure("wrong", "unsupported", "") + failure("not in the input", "internal", "") + `{"id":"done","result":{}}` + "\n"
	earlier := failure("done", "internal", "and then a crash") + failure("lost", "internal", "") + failure("busy", "at_capacity", "") +
		kept + failure("starved", "invalid_request", "open 1.in: too many open files") + failure("unlucky", "disabled", "")
	target, out := filepath.Join(t.TempDir(), "target"), filepath.Join(t.TempDir(), "link")
	check(t, errors.Join(os.WriteFile(target, []byte(earlier), 0o640), os.Symlink(target, out)))
	r := &scripted{errors: map[string][]error{"unlucky": {fault.New(brig.ErrInternal, "again")}}}
	in := input("lost", "busy", "wrong", "done", "starved", "unlucky")
	for _, want := range []Tally{{Results: 4, Errors: 2, Resumed: 2}, {Results: 5, Errors: 1, Resumed: 5}} {
		tally, err := run(t, r, in, out)
		if got := string(read(t, target)); err != nil || tally != want || !strings.HasPrefix(got, kept) || strings.Count(got, "\n") != 7 {
			t.Fatalf("got %+v and %v, and the output is\n%s", tally, err, got)
		}
	}
	if want := []string{"lost", "busy", "starved", "unlucky", "unlucky"}; !slices.Equal(r.asked, want) {
		t.Errorf("it ran %q, want %q", r.asked, want)
	}
}

func TestALineWhoseTurnDoesNotComeStopsTheBatchUnrecorded(t *testing.T) {
	r, out := &scripted{errors: map[string][]error{"a": {fault.Refuse(brig.ErrAtCapacity, "full")}}}, filepath.Join(t.TempDir(), "out")
	_, err := Run(t.Context(), Config{Runner: r, In: strings.NewReader(input("a")), Out: out, Jobs: 1})
	if got := read(t, out); !errors.Is(err, brig.ErrAtCapacity) || len(got) > 0 {
		t.Errorf("got %v, and the output is %s", err, got)
	}
}

func TestAFloorCannotBeGivenTwice(t *testing.T) {
	for _, second := range []string{"min_tier", "MIN_TIER"} {
		if _, _, err := parse(fmt.Appendf(nil, `{"id":1,"request":{"min_tier":"vm",%q:"process"}}`, second)); err == nil || !strings.Contains(err.Error(), second) {
			t.Errorf("%s: got %v", second, err)
		}
	}
}

func TestTwoBatchesCannotShareAnOutput(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out")
	first, err := openOutput(out)
	check(t, err)
	if _, err := run(t, &scripted{}, input("a"), out); err == nil || !strings.Contains(err.Error(), "another batch") {
		t.Errorf("got %v", err)
	}
	check(t, first.close())
	_, err = run(t, &scripted{}, input("a"), out)
	check(t, err)
}

func TestAFileOfSomethingElseIsLeftAlone(t *testing.T) {
	for _, text := range []string{"notes", strings.TrimSpace(input("a")), `{"id":1,"resu` + "\n" + `{"id":2,"result":{}}`} {
		out := filepath.Join(t.TempDir(), "out")
		check(t, os.WriteFile(out, []byte(text), 0o600))
		if _, err := run(t, &scripted{}, input("a"), out); !errors.Is(err, brig.ErrInvalidRequest) || string(read(t, out)) != text {
			t.Errorf("for %q got %v, and the file holds %q", text, err, read(t, out))
		}
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out")
	tally, err := run(t, &scripted{}, "\uFEFF"+strings.ReplaceAll(strings.TrimSpace(input("a", "b")), "\n", "\r\n\r\n"), out)
	if err != nil || tally != (Tally{Results: 2}) {
		t.Errorf("got %+v and %v", tally, err)
	}
	if _, err := run(t, &scripted{}, "\xff\xfe{\x00", out); err == nil || !strings.Contains(err.Error(), "UTF-16") {
		t.Errorf("got %v", err)
	}
}

func TestResumesFromVersion1(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out")
	check(t, os.WriteFile(out, read(t, "testdata/v1.jsonl"), 0o600))
	tally, err := run(t, &scripted{}, input("a", "b", "1"), out)
	if err != nil || tally != (Tally{Results: 2, Errors: 1, Resumed: 2}) {
		t.Errorf("got %+v and %v", tally, err)
	}
}

func TestACancelledLineIsNotRecorded(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	r, out := &scripted{errors: map[string][]error{"b": slices.Repeat([]error{fault.Refuse(brig.ErrDisabled, "later")}, 99)}}, filepath.Join(t.TempDir(), "out")
	_, err := Run(ctx, Config{Runner: r, In: strings.NewReader(input("b", "a")), Out: out, Jobs: 2, Patience: time.Hour, Progress: func(Tally) { cancel() }})
	if got := read(t, out); !errors.Is(err, context.Canceled) || !json.Valid(got) || !bytes.HasPrefix(got, []byte(`{"id":"a"`)) {
		t.Errorf("got %v, and the output is %s", err, got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(strings.TrimSpace(input("a"))))
	f.Add([]byte(`{"id":-1e3,"judge":{"problem":"p","limits":{"cpu_ms":1}}}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		it, key, err := parse(line)
		if err != nil {
			return
		}
		written, err := json.Marshal(record{ID: it.ID, Result: struct{}{}})
		check(t, err)
		o := output{failed: map[string]bool{}}
		o.note(written, 1)
		if _, found := o.failed[key]; !found && len(written) < maxID {
			t.Errorf("the id %s is not found again in %s", it.ID, written)
		}
	})
}
