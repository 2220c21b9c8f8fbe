package exam_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/exam"
	"github.com/brig-sandbox/brig/internal/testing/testenv"
)

func TestPublishedFingerprints(t *testing.T) {
	t.Parallel()
	for provider, tier := range map[string]brig.Tier{"native": brig.TierContainer, "gvisor": brig.TierKernel} {
		t.Run(provider, func(t *testing.T) {
			testenv.Tool(t, "node", "install Node.js")
			if provider == "gvisor" {
				testenv.Tool(t, "runsc", "apt install runsc")
			}
			runner := newRunner(t, provider)
			for _, language := range []string{"py", "js", "py", "js"} {
				up := run(t, runner, exam.Named("cartpole"), example(t, "cartpole/pass."+language))
				if !up.Passed || up.Fingerprint != staysUp || up.FailedAt != nil || up.Tier != tier {
					t.Errorf("pass.%s: passed %v at tier %s with %s: %s", language, up.Passed, up.Tier, up.Fingerprint, up.Message)
				}
				down := run(t, runner, exam.Named("cartpole"), example(t, "cartpole/fail."+language))
				wantFailure(t, down, 596, exam.FailedTask, "the pole fell")
				if down.Fingerprint != falls || *down.FailedAt != 5.96 {
					t.Errorf("fail.%s falls at %v s with %s", language, *down.FailedAt, down.Fingerprint)
				}
			}
		})
	}
}

func TestEachExamHasATaskAPassAndAFailure(t *testing.T) {
	runner := newRunner(t, "native")
	for _, name := range exam.Names() {
		e := exam.Named(name)
		contains(t, e.Task(), "Flush")
		for file, want := range map[string]exam.Cause{"/pass.py": "", "/fail.py": exam.FailedTask} {
			s := example(t, name+file)
			s.Seed = "1"
			res := run(t, runner, e, s)
			if res.Cause != want || res.Passed != (want == "") {
				t.Errorf("%s%s: got %q (%s), want %q", name, file, res.Cause, res.Message, want)
			}
			for _, column := range res.Layout.Observed {
				contains(t, e.Task(), " "+column.Name+" ")
			}
		}
	}
}

func TestTheSeedFixesTheScenario(t *testing.T) {
	runner, s := newRunner(t, "native"), submit("bash", "yes 0.4 0")
	drawn, other := run(t, runner, exam.Named("lander"), s), run(t, runner, exam.Named("lander"), s)
	s.Seed = drawn.Seed()
	again := run(t, runner, exam.Named("lander"), s)
	if again.Fingerprint != drawn.Fingerprint || other.Fingerprint == drawn.Fingerprint {
		t.Errorf("a seed gave %s and then %s, and another %s", drawn.Fingerprint, again.Fingerprint, other.Fingerprint)
	}
	if !drawn.SeedDrawn || again.SeedDrawn || again.ScenarioSHA256 == drawn.ScenarioSHA256 {
		t.Error("the results do not tell a drawn seed from a given one, or the commitment has no salt")
	}
	if bytes.Contains(drawn.Receipt.Payload, []byte(s.Seed)) || !bytes.Contains(drawn.Receipt.Payload, []byte(drawn.ScenarioSHA256)) {
		t.Errorf("the receipt must hold the commitment, and not the seed: %s", drawn.Receipt.Payload)
	}
	s.Seed = "1"
	if got := run(t, runner, exam.Named("lander"), s).Fingerprint; got != "17ecd3fabf42654e146a6472756a5798d9d69ad789311526bc85da4f5120e984" {
		t.Errorf("seed 1 now gives %s: recorded runs can no longer be repeated", got)
	}
}

func TestAFaultyControllerFailsWithTickAndCause(t *testing.T) {
	t.Parallel()
	const three = "import os, sys, time\nfor _ in range(3):\n    input(); print(0, flush=True)\n"
	runner := newRunner(t, "native")
	hasty := brig.Limits{Wall: 12 * time.Second}
	for name, c := range map[string]struct {
		language, code string
		limits         brig.Limits
		tick           int
		cause          exam.Cause
		message        string
	}{
		"exception":   {"python", three + "1 / 0", patient, 3, exam.Crashed, "code 1"},
		"signal":      {"python", three + "os.abort()", patient, 3, exam.Crashed, "signal 6"},
		"exit":        {"python", three, patient, 3, exam.Exited, "before the exam was over"},
		"NaN":         {"python", three + "print(float('nan'))", patient, 3, exam.BadAnswer, `"nan", which is not finite`},
		"overflow":    {"bash", "echo 1e999", patient, 0, exam.BadAnswer, "not finite"},
		"words":       {"bash", `printf '0\nhello \e[31m\n'; sleep 999`, patient, 1, exam.BadAnswer, `"hello \x1b[31m"`},
		"two numbers": {"bash", "echo 1 2", patient, 0, exam.BadAnswer, "2 numbers"},
		"blank":       {"bash", "echo", patient, 0, exam.BadAnswer, "0 numbers"},
		"endless":     {"bash", "head -c 1000000 /dev/zero", patient, 0, exam.BadAnswer, "more than 4096 bytes"},
		"stall":       {"bash", "echo 0; sleep 999", hasty, 1, exam.Stalled, "no answer in 4s"},
		"no flush":    {"python", "import sys\nfor line in sys.stdin: print(0)", hasty, 0, exam.Unflushed, "flush"},
		"no newline":  {"bash", "while read -r _; do printf 0; done", hasty, 0, exam.Unflushed, "newline"},
		"spin":        {"python", three + "while True: pass", brig.Limits{CPU: 500 * time.Millisecond, Wall: patient.Wall}, 3, exam.ReachedLimit, "cpu limit"},
		"memory":      {"python", three + "b = b'x' * 2**28", brig.Limits{MemoryBytes: 64 << 20, Wall: patient.Wall}, 3, exam.ReachedLimit, "memory limit"},
		"syntax":      {"c", "int main( {", patient, 0, exam.CompileError, "does not compile"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := submit(c.language, c.code)
			s.Limits = c.limits
			res := run(t, runner, exam.Named("cartpole"), s)
			wantFailure(t, res, c.tick, c.cause, c.message)
			if res.Ticks != c.tick || len(res.Trajectory) != 40*c.tick || res.Receipt == nil {
				t.Errorf("%d ticks in %d bytes, with receipt %v", res.Ticks, len(res.Trajectory), res.Receipt)
			}
		})
	}
}

func TestOnlyTheAnswersCount(t *testing.T) {
	runner := newRunner(t, "native")
	want := run(t, runner, exam.Named("cartpole"), submit("bash", "while read -r _; do echo 0; done"))
	for _, code := range []string{
		"yes 0", // it never reads, and never ends
		`while read -r _; do printf ' 0'; printf '.0 \r\n'; done; exit 3`,
		`while read -r line; do echo "saw $line" >&2; echo 0; done`,
		"yes 0 | head -n 2000; [ $(wc -l) = 2000 ] && echo 'saw 0 0 0.2 0' >&2", // more input than a pipe holds
	} {
		got := run(t, runner, exam.Named("cartpole"), submit("bash", code))
		if got.Fingerprint != want.Fingerprint || got.Ticks != 2000 || got.Cause != exam.FailedTask {
			t.Errorf("%s: %d ticks, %s", code, got.Ticks, got.Message)
		}
		if strings.Contains(code, "saw") {
			contains(t, got.Stderr, "saw 0 0 0.2 0\n")
		}
	}
}

func TestTheScenarioIsNotInTheSandbox(t *testing.T) {
	runner, s := newRunner(t, "native"), submitFile(t, "testdata/search.py")
	s.Seed = "SECRET-" + rand.Text()
	if log := run(t, runner, exam.Named("lander"), s).Stderr; log != "a line has 7 values\nfound []\n" {
		t.Errorf("the search says: %s", log)
	}
	s.Env, s.Files = map[string]string{"LEAK": s.Seed}, []brig.File{{Path: "a/b", Text: s.Seed}, {Path: "c", Text: "\x00asm"}}
	log := run(t, runner, exam.Named("lander"), s).Stderr
	for _, planted := range []string{"/box/a/b", "/box/c", "/environ"} {
		contains(t, log, planted)
	}
}

func TestRefusals(t *testing.T) {
	runner := newRunner(t, "native")
	for i, c := range []struct {
		name string
		edit func(*exam.Submission)
		want error
	}{
		{"nope", func(*exam.Submission) {}, brig.ErrNotFound},
		{"cartpole", func(s *exam.Submission) { s.Stdin = "1" }, brig.ErrInvalidRequest},
		{"cartpole", func(s *exam.Submission) { s.Collect = []string{"*"} }, brig.ErrInvalidRequest},
		{"cartpole", func(s *exam.Submission) { s.Seed = strings.Repeat("x", 257) }, brig.ErrInvalidRequest},
		{"cartpole", func(s *exam.Submission) { s.MinimumIsolation = brig.TierVM }, brig.ErrInsufficientIsolation},
	} {
		s := submit("bash", "true")
		c.edit(&s)
		if _, err := exam.Run(t.Context(), runner, exam.Named(c.name), s); !errors.Is(err, c.want) || !brig.NothingRan(err) {
			t.Errorf("case %d: got %v, want %v", i, err, c.want)
		}
	}
}

func TestCancellingIsAnErrorAndNoFailure(t *testing.T) {
	runner := newRunner(t, "native")
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if res, err := exam.Run(ctx, runner, exam.Named("cartpole"), submit("bash", "sleep 999")); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v and %v", res, err)
	}
}

func TestAPageRefusesWhatItCannotShow(t *testing.T) {
	runner := newRunner(t, "native")
	cart := exam.Replay{Result: run(t, runner, exam.Named("cartpole"), submit("bash", "echo 0; echo private >&2"))}
	rocket := exam.Replay{Result: run(t, runner, exam.Named("lander"), submit("bash", "echo 0 0"))}
	cut := exam.Replay{Result: new(*cart.Result)}
	cut.Result.Ticks++
	var page strings.Builder
	for i, replays := range [][]exam.Replay{{}, {{}}, {cart, rocket}, {cut}, {cart, cart, cart}} {
		if err := exam.WriteHTML(&page, replays...); !errors.Is(err, brig.ErrInvalidRequest) {
			t.Errorf("case %d: %v", i, err)
		}
	}
	must(t, exam.WriteHTML(&page, cart, cart))
	for text, want := range map[string]bool{cart.Result.Fingerprint: true, cart.Result.Seed(): false, "private": false} {
		if strings.Contains(page.String(), text) != want {
			t.Errorf("the page holds %s: %v", text, !want)
		}
	}
}
