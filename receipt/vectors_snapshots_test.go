package receipt_test

import (
	"slices"
	"testing"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dsse"
	"github.com/brig-sandbox/brig/receipt"
)

const snapshotVectorFile = "../testdata/receipts/v1-snapshots.json"

type lineageVector struct {
	Name  string `json:"name"`
	Links []int  `json:"links"`
	Valid bool   `json:"valid"`
}

func makeSnapshotVectors() vectors {
	earlier := makeVectors()
	v := vectors{PublicKey: earlier.PublicKey, OtherKey: earlier.OtherKey, Runs: map[string]runVector{
		"bare": earlier.Runs["plain"],
		"networked": signedRun(brig.Request{
			Argv: []string{"pip", "install", "six"}, Networks: []string{"packages", "docs"}, Image: "data", Writable: true, User: "root", Snapshot: "snap-1",
		}, brig.Result{
			Status: brig.OK, Hint: "Network: 门.example is not allowed.",
			Connections: []brig.Connection{{Host: "docs.example", Port: 443, Bytes: 1 << 33, SentBytes: 7}, {Refused: "host", Count: 3}},
			Packages:    []brig.Package{{Ecosystem: "pypi", Name: "six", Version: "1.16.0", SHA256: dsse.Sum([]byte("six"))}, {Ecosystem: "npm", Name: "no", Refused: "package"}},
		}, nil),
		"workspace": signedRun(brig.Request{Argv: []string{"make"}, Workspace: "/src/门", Changes: true}, brig.Result{Status: brig.OK, Changes: []brig.FileChange{
			{Kind: brig.Modified, File: brig.File{Path: "a", Bytes: []byte("new"), Executable: true}, Before: dsse.Sum([]byte("old")), Conflict: true},
			{Kind: brig.Added, File: brig.File{Path: "caf\xe9", Bytes: []byte("a")}, Link: true},
			{Kind: brig.Deleted, File: brig.File{Path: "gone"}, Before: dsse.Sum(nil)},
		}}, nil),
		"terminal": signedRun(brig.Request{Argv: []string{"tty"}, Terminal: &brig.Terminal{Cols: 80, Rows: 24}}, brig.Result{Status: brig.OK}, nil),
		"shell": signedRun(brig.Request{Language: "bash", Code: "cd /tmp", Shell: true}, brig.Result{Status: brig.OK},
			func(r *receipt.Record) { r.Session = &receipt.Link{ID: "S"} }),
		"networked cell": signedRun(brig.Request{Language: "python", Code: "1", Networks: []string{"docs"}}, brig.Result{Status: brig.OK},
			func(r *receipt.Record) { r.Session = &receipt.Link{ID: "S"} }),
	}}
	add := func(run string, valid bool, pairs ...any) {
		for pair := range slices.Chunk(pairs, 2) {
			v.Changes = append(v.Changes, change{run, pair[0].(string), pair[1], valid})
		}
	}
	add("bare", true, "request.networks", []string{}, "request.writable", false, "request.workspace", "", "result.changes", []string{}, "result.hint", "")
	add("bare", false, "request.networks", []string{"docs"}, "request.image", "data", "request.writable", true, "request.user", "root",
		"request.snapshot", "snap-1", "request.workspace", "/src", "request.changes", true, "result.hint", "forged",
		"result.connections", []brig.Connection{{}}, "result.packages", []brig.Package{{}}, "result.changes", []brig.FileChange{{Kind: brig.Deleted, File: brig.File{Path: "a"}}})
	add("networked", true, "result.connections.0.count", 0, "result.packages.0.a_later_field", 1)
	add("networked", false, "request.networks", nil, "request.networks", []string{"docs", "packages"}, "request.image", nil, "request.writable", false,
		"request.user", "nobody", "request.snapshot", "snap-2", "result.hint", nil, "result.connections", nil, "result.packages", nil,
		"result.connections.0.host", "x", "result.connections.0.port", 80, "result.connections.0.bytes", 1, "result.connections.0.sent_bytes", 0,
		"result.connections.1.refused", nil, "result.connections.1.count", 2, "result.packages.0.ecosystem", "npm", "result.packages.0.name", "x",
		"result.packages.0.version", "1", "result.packages.0.sha256", dsse.Sum(nil), "result.packages.1.refused", nil)
	add("workspace", true, "result.changes.0.file", map[string]any{"path": "a", "text": "new", "executable": true})
	add("workspace", false, "request.workspace", "/src", "request.changes", false, "result.changes", nil, "result.changes.0.kind", "added",
		"result.changes.0.file.path", "b", "result.changes.0.file.base64", "AAAA", "result.changes.0.file.text", "forged",
		"result.changes.0.file.executable", false, "result.changes.0.before_sha256", nil, "result.changes.0.conflict", false,
		"result.changes.1.link", false, "result.changes.1.file.path_base64", nil, "result.changes.2.file.base64", "AAAA")
	add("networked cell", true, "request.networks", nil)
	add("networked cell", false, "request.networks", []string{"packages"})
	add("terminal", false, "request.terminal", nil, "request.terminal.cols", 81, "request.terminal.rows", 25)
	add("bare", false, "request.terminal", brig.Terminal{Cols: 80, Rows: 24})
	add("shell", false, "request.shell", false, "request.shell", nil)
	add("bare", false, "request.shell", true)
	add("bare", true, "request.shell", false)
	addLineages(&v)
	return v
}

func addLineages(v *vectors) {
	// link signs r as the next in the session after the receipt at an index, or with -1 as its first.
	sequence := map[int]int{-1: -1}
	link := func(session string, after int, r receipt.Record) int {
		if sequence[len(v.Links)] = sequence[after] + 1; session != "" {
			r.Session = &receipt.Link{ID: session, Sequence: sequence[after] + 1}
		}
		if after >= 0 {
			r.Session.Previous = receipt.Digest(&v.Links[after])
		}
		v.Links = append(v.Links, *sign(r))
		return len(v.Links) - 1
	}
	of := func(kind receipt.Kind, id string) receipt.Record {
		return receipt.Record{Kind: kind, Snapshot: &receipt.SnapshotRef{ID: id, SHA256: dsse.Sum([]byte(id)), Kept: brig.KeptFiles}}
	}
	from := func(kind receipt.Kind, id, content string, parent int) receipt.Record {
		return receipt.Record{Kind: kind, Sandbox: &receipt.Sandbox{Tier: brig.TierContainer, Snapshot: &receipt.SnapshotRef{
			ID: id, SHA256: dsse.Sum([]byte(content)), Kept: brig.KeptFiles, Parent: receipt.Digest(&v.Links[parent]),
		}}}
	}
	upload := link("", -1, of(receipt.Snapshot, "U"))
	fork := link("S", -1, from(receipt.Fork, "U", "U", upload))
	pause := link("S", fork, of(receipt.Pause, "P"))
	resume := link("S", pause, of(receipt.Resume, "P"))
	snapshot := link("S", resume, of(receipt.Snapshot, "A"))
	closing := link("S", snapshot, receipt.Record{Kind: receipt.Close, Reason: "closed"})
	child := link("T", -1, from(receipt.Fork, "A", "A", snapshot))
	run := link("", -1, from(receipt.Run, "A", "A", snapshot))
	root := link("R", -1, of(receipt.Snapshot, "B"))
	broken := of(receipt.Snapshot, "U")
	broken.Error = "internal"
	failed := link("", -1, broken)

	v.Chains = []chainVector{
		{"of fork, pause, resume and snapshot", []int{fork, pause, resume, snapshot, closing}, true, true},
		{"the pause is dropped", []int{fork, resume, snapshot, closing}, false, false},
		{"goes on into a fork", []int{fork, pause, resume, snapshot, child}, false, false},
	}
	parent := []int{upload, fork, pause, resume, snapshot}
	v.Lineages = []lineageVector{
		{"an upload", []int{upload}, true},
		{"a fork of a fork of an upload", slices.Concat(parent, []int{child}), true},
		{"ends in a run", slices.Concat(parent, []int{run}), true},
		{"a session is the root", []int{root, link("V", -1, from(receipt.Fork, "B", "B", root))}, true},
		{"empty", []int{}, false},
		{"the root is dropped", parent[1:], false},
		{"a call is dropped", []int{upload, fork, resume, snapshot, child}, false},
		{"a session is dropped", []int{upload, child}, false},
		{"the parent goes on past the snapshot", slices.Concat(parent, []int{closing, child}), false},
		{"starts from nothing", []int{upload, root}, false},
		{"another id", []int{upload, link("V", -1, from(receipt.Fork, "X", "U", upload))}, false},
		{"other content", []int{upload, link("V", -1, from(receipt.Fork, "U", "X", upload))}, false},
		{"another parent", []int{upload, link("V", -1, from(receipt.Fork, "U", "U", root))}, false},
		{"from a pause", []int{upload, fork, pause, link("V", -1, from(receipt.Fork, "P", "P", pause))}, false},
		{"from a snapshot that failed", []int{failed, link("V", -1, from(receipt.Fork, "U", "U", failed))}, false},
	}
}

func TestLineageVectors(t *testing.T) {
	v, keys := storedIn(t, snapshotVectorFile)
	for _, c := range v.Lineages {
		var receipts []brig.Receipt
		for _, i := range c.Links {
			receipts = append(receipts, v.Links[i])
		}
		_, err := keys.VerifyLineage(receipts)
		wantValid(t, c.Name, c.Valid, err)
	}
}
