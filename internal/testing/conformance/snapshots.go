package conformance

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/receipt"
)

var snapshotCases = []Case{
	{Name: "snapshots/fork-and-pause", Needs: Sessions, Run: forkAndPause},
	{Name: "snapshots/upload-and-changes", Needs: Sessions, Run: uploadAndChanges},
}

func forkAndPause(t *T) {
	const owner = "fork-and-pause"
	ctx, memory := t.Ctx(), t.Offered.Keeps == brig.KeptMemory
	s := t.Open(brig.SessionRequest{Owner: owner})
	s.write("dir/note", "before")
	s.write("/tmp/other", "temporary")
	s.Gives(JavaScript("var x = 41"), "")
	const odd = `stat -c '%a %h %s %F' secret same sparse link; readlink link`
	var described string
	if t.Has(Linux) {
		described = s.Want(Bash(`echo s >secret; ln secret same; chmod 400 secret; truncate -s 9M sparse; ln -s /etc/passwd link; `+odd), brig.OK).Stdout
	}
	if _, err := s.Snapshot(ctx, brig.SnapshotRequest{MinimumKept: "all"}); !errors.Is(err, brig.ErrInvalidRequest) {
		t.Errorf("an unknown floor: %v", err)
	}
	made, err := s.Snapshot(ctx, brig.SnapshotRequest{MinimumKept: brig.KeptMemory, Name: "ready"})
	if !memory {
		t.WantRefusal(err, brig.ErrUnsupported)
		made, err = s.Snapshot(ctx, brig.SnapshotRequest{Name: "ready"})
	}
	t.Check(err)
	t.Equal("what was kept", made.Kept, t.Offered.Keeps)
	s.write("dir/note", "after")
	s.Gives(JavaScript("++x"), "42")

	listed, err := t.Runner.Snapshots(ctx, owner)
	if t.Check(err); len(listed) != 1 || listed[0].ID != made.ID || listed[0].Name != "ready" {
		t.Errorf("the list is %+v", listed)
	}
	_, err = t.Runner.OpenSession(ctx, brig.SessionRequest{Snapshot: made.ID, Owner: "another"})
	t.WantRefusal(err, brig.ErrNotFound)
	earlier, err := t.Runner.SnapshotReceipts(ctx, made.ID, owner)
	t.Check(err)
	fork := t.Open(brig.SessionRequest{Snapshot: made.ID, Owner: owner})
	t.Check(t.Runner.RemoveSnapshot(ctx, made.ID, owner))
	if err := t.Runner.RemoveSnapshot(ctx, made.ID, owner); !errors.Is(err, brig.ErrNotFound) {
		t.Errorf("removing it again: %v", err)
	}

	t.Check(fork.Pause(ctx))
	info, err := fork.Info(ctx)
	t.Check(err)
	t.Equal("the fork", []any{info.State, info.Restored}, []any{brig.Paused, t.Offered.Keeps})
	t.Equal("its files", fork.read("dir/note")+" "+fork.read("/tmp/other"), "before temporary")
	want := map[bool]string{true: "41", false: "0"}[memory]
	t.Equal("fresh", fork.Gives(JavaScript("globalThis.x ?? 0"), want).Fresh, !memory)
	if t.Has(Linux) {
		t.Equal("its odd files", fork.Want(Bash(odd), brig.OK).Stdout, described)
	}
	t.Equal("the original's file", s.read("dir/note"), "after")

	_, err = fork.Close(ctx)
	t.Check(err)
	own, err := fork.Receipts(ctx)
	t.Check(err)
	records, err := t.Keys.VerifyLineage(slices.Concat(earlier, own))
	t.Check(err)
	var kinds []receipt.Kind
	for _, r := range records[len(earlier)-1:][:4] {
		kinds = append(kinds, r.Kind)
	}
	t.Equal("the receipts around the fork", kinds, []receipt.Kind{receipt.Snapshot, receipt.Fork, receipt.Pause, receipt.Resume})
	for _, broken := range [][]brig.Receipt{own, slices.Concat(earlier[:len(earlier)-1], own), slices.Concat(earlier, own[1:])} {
		if _, err := t.Keys.VerifyLineage(broken); !errors.Is(err, receipt.ErrInvalid) {
			t.Errorf("a lineage with a gap: %v", err)
		}
	}
}

// DescribeChanges gives each change as "kind path content".
func DescribeChanges(changes []brig.FileChange) string {
	var lines []string
	for _, c := range changes {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(c.Kind, " ", c.File.Path, " ", string(c.File.Content()))))
	}
	return strings.Join(lines, "; ")
}

func uploadAndChanges(t *T) {
	const owner = "upload-and-changes"
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range []string{"main.js", "src/edited", "src/gone"} {
		t.Check(w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: 3}))
		_, err := w.Write([]byte("old"))
		t.Check(err)
	}
	t.Check(w.Close())
	tree, err := t.Runner.Upload(t.Ctx(), owner, &archive)
	t.Check(err)

	req := JavaScript(`const fs = require("fs"); fs.writeFileSync("src/edited", fs.readFileSync("main.js") + "er"); fs.unlinkSync("src/gone"); fs.writeFileSync("new", "n")`)
	req.Limits = brig.Limits{CPU: patience, Wall: patience}
	const want = "added new n; modified src/edited older; deleted src/gone"
	s := t.Open(brig.SessionRequest{Snapshot: tree.ID, Owner: owner})
	s.Want(req, brig.OK)
	changes, err := s.Changes(t.Ctx())
	t.Check(err)
	t.Equal("a session's changes", DescribeChanges(changes), want)

	req.Snapshot, req.Owner, req.Changes = tree.ID, owner, true
	res, err := t.Runner.Run(t.Ctx(), req)
	t.Check(err)
	t.Equal("a run's changes", []any{DescribeChanges(res.Changes), res.Fresh}, []any{want, false})
	record, err := t.Keys.VerifyRun(req, res)
	t.Check(err)
	t.Equal("the receipt's snapshot", record.StartedFrom().SHA256, tree.SHA256)

	t.Check(t.Runner.RemoveSnapshot(t.Ctx(), tree.ID, owner))
	t.Check(s.Pause(t.Ctx()))
	changes, err = s.Changes(t.Ctx())
	t.Check(err)
	t.Equal("its changes after a pause, with the snapshot gone", DescribeChanges(changes), want)
}
