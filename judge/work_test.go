package judge_test

import (
	"errors"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/judge"
)

func TestOnlyTheNamedPathsOfAnAgentsWorkAreGraded(t *testing.T) {
	runner, ctx := native(t, ""), t.Context()
	agent, err := runner.OpenSession(ctx, brig.SessionRequest{Limits: patient})
	must(t, err)
	defer agent.Close(ctx)
	leave := func(script string) *brig.Snapshot {
		res, err := agent.Run(ctx, brig.Request{Argv: []string{"sh", "-ec", script}})
		if must(t, err); res.Status != brig.OK {
			t.Fatal(res.Stderr)
		}
		snapshot, err := agent.Snapshot(ctx, brig.SnapshotRequest{})
		must(t, err)
		return snapshot
	}
	p := inline(t, judge.Inline{
		Command: []string{"sh", "src/tests/check"}, Paths: []string{"src"},
		Files: []brig.File{{Path: "src/tests/check", Text: `test ! -e outside && test ! -L src/link && test "$(src/answer)" = 42`}},
	})
	remote := connect(t, daemon(t, runner, t.TempDir(), ""))

	wrong := leave(`mkdir -p src/tests; echo 'echo 41' > src/answer; chmod +x src/answer; echo true > src/tests/check; touch outside; ln -s /box/outside src/link`)
	res := judged(t, runner, p, judge.Submission{Snapshot: wrong.ID}, "WA")
	if contains(t, res.Notes[0], "is a link"); res.SnapshotSHA256 != wrong.SHA256 {
		t.Errorf("the result names %q, and the snapshot is %q", res.SnapshotSHA256, wrong.SHA256)
	}
	right := leave(`echo 'echo 42' > src/answer; rm -r src/tests; touch src/tests`)
	contains(t, string(judged(t, runner, p, judge.Submission{Snapshot: right.ID}, "AC").Receipt.Payload), right.SHA256)
	judged(t, runner, p, judge.Submission{Snapshot: leave(`truncate -s 1G src/sparse`).ID}, "OLE")
	if _, err := judge.Run(ctx, remote, p, judge.Submission{Snapshot: right.ID}); !errors.Is(err, brig.ErrNotFound) {
		t.Errorf("another caller's snapshot: %v", err)
	}
	theirs, err := remote.OpenSession(ctx, brig.SessionRequest{})
	must(t, err)
	defer theirs.Close(ctx)
	empty, err := theirs.Snapshot(ctx, brig.SnapshotRequest{})
	must(t, err)
	judged(t, remote, p, judge.Submission{Snapshot: empty.ID}, "WA")
}
