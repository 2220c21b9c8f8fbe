package receipt_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dsse"
	"github.com/brig-sandbox/brig/internal/store/keys"
	"github.com/brig-sandbox/brig/receipt"
)

const vectorFile = "../testdata/receipts/v1.json"

var update = flag.Bool("update", false, "rewrite the test vectors")

// vectors are laid out as testdata/README.md describes.
type vectors struct {
	PublicKey string               `json:"public_key"`
	OtherKey  string               `json:"other_public_key"`
	Runs      map[string]runVector `json:"runs"`
	Changes   []change             `json:"changes"`
	Links     []brig.Receipt       `json:"links"`
	Chains    []chainVector        `json:"chains"`
	Lineages  []lineageVector      `json:"lineages,omitempty"`
}

type runVector struct {
	Request brig.Request `json:"request"`
	Result  brig.Result  `json:"result"`
}

type change struct {
	Run   string `json:"run"`
	Path  string `json:"path"`
	Value any    `json:"value"`
	Valid bool   `json:"valid"`
}

type chainVector struct {
	Name  string `json:"name"`
	Links []int  `json:"links"`
	Whole bool   `json:"whole"`
	Open  bool   `json:"valid_if_open"`
}

var signer = keys.New(bytes.Repeat([]byte{1}, 32))

func sign(r receipt.Record) *brig.Receipt {
	r.ID, r.Time, r.Version, r.Caller = "VECTOR", time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), "v0.0.0", "local"
	about := dsse.NewSubject("detail", dsse.Sum(r.Detail))
	if r.Request != nil {
		about = dsse.NewSubject("code", r.Request.Code)
	}
	payload, _ := json.Marshal(dsse.Statement[receipt.Record]{
		Type: dsse.StatementType, Subject: []dsse.Subject{about}, PredicateType: dsse.PredicateType, Predicate: r,
	})
	return signer.Sign(payload)
}

func signedRun(req brig.Request, res brig.Result, adjust func(*receipt.Record)) runVector {
	res.Tier, res.Provider = brig.TierContainer, "native"
	res.Enforced = map[brig.Limit]brig.Enforcement{brig.LimitCPU: brig.ByCgroup, brig.LimitMemory: brig.BySampling}
	res.Usage = brig.Usage{CPU: 11_800_001, Wall: 12 * time.Millisecond, MemoryBytes: 9338880, Source: brig.FromProgram}
	res.LimitsHit, res.Files = append([]brig.Limit{}, res.LimitsHit...), append([]brig.File{}, res.Files...)
	r := receipt.Record{
		Kind: receipt.Run, Owner: req.Owner, Nonce: req.Nonce, Request: receipt.DescribeRequest(req), Result: receipt.DescribeResult(&res),
		Sandbox: &receipt.Sandbox{Provider: res.Provider, Tier: res.Tier, Floor: req.MinimumIsolation, Enforced: res.Enforced},
	}
	if adjust != nil {
		adjust(&r)
	}
	res.Receipt = sign(r)
	res.RecordSHA256 = receipt.Digest(res.Receipt)
	return runVector{req, res}
}

func makeRuns() map[string]runVector {
	hello := brig.Request{Language: "python", Code: "print(6 * 7)"}
	return map[string]runVector{
		"plain": signedRun(hello, brig.Result{Status: brig.OK, Stdout: "42\n", Fresh: true}, nil),
		"full": signedRun(brig.Request{
			Language: "C++", Code: "// 销售额 <&>\r\n", Args: []string{"a", "", "b,c"}, Stdin: "in\n",
			// The last two names sort one way by UTF-8 and the other by UTF-16.
			Env:    map[string]string{"b": "1", "A": "x=y", "\uFF21": "wide", "\U0001F600": "astral"},
			Files:  []brig.File{{Path: "data/表.csv", Text: "a,b\n"}, {Path: "a.out", Bytes: []byte{0x7f, 0xff}, Executable: true}, {Path: "empty", AfterCompile: true}},
			Limits: brig.Limits{CPU: 1500 * time.Microsecond, MemoryBytes: 1 << 32}, MinimumIsolation: brig.TierProcess,
			Strict: true, Cold: true, Owner: "customer-17", Grants: []string{"crm"}, Collect: []string{"*.png"}, Nonce: "n-1",
		}, brig.Result{
			Status: brig.Signaled, ExitCode: 134, Signal: 6, Stdout: "\uFFFD!", StdoutBytes: []byte("\xbb!"), Stderr: "headtail",
			DroppedBytes: 6, CompileOutput: "warning\n", Fresh: true, LimitsHit: []brig.Limit{brig.LimitProcesses},
			Files: []brig.File{{Path: "plot.png", Bytes: []byte("\x89PNG")}, {Path: "empty.png"}}, FilesOmitted: true,
			Calls: []brig.Call{{Grant: "crm", Method: "GET", Route: "GET /customers/*", Status: 200}, {Grant: "crm", Method: "PUT", Status: 403, Refused: "route", Omitted: 2}},
		}, func(r *receipt.Record) {
			s := &r.Result.Stderr
			s.Returned, s.SHA256, s.Size = s.SHA256, dsse.Sum([]byte("headmiddletail")), 14
		}),
		"command": signedRun(brig.Request{Argv: []string{"cat", strings.Repeat("x", 17<<10)}, StdinBytes: []byte{0, 0xff}},
			brig.Result{Status: "a_later_status", Fresh: true}, nil),
		"cell": signedRun(hello, brig.Result{
			Status: brig.Failed, ExitCode: 1, Warm: true, Value: "2", Exception: &brig.Exception{Name: "IndexError", Traceback: "line 1"},
			Displays: []brig.Display{{MIME: "text/html", Text: "<b>é</b>"}, {MIME: "image/png", Bytes: []byte("\x89PNG")}},
		}, func(r *receipt.Record) { r.Owner, r.Session = "customer-17", &receipt.Link{ID: "S"} }),
		"placed": signedRun(brig.Request{Language: "python", Code: "1", Cwd: "src/门", Interpreter: "second"}, brig.Result{Status: brig.OK},
			func(r *receipt.Record) { r.Session = &receipt.Link{ID: "S"} }),
	}
}

func makeChanges(runs map[string]runVector) (changes []change) {
	add := func(run string, valid bool, pairs ...any) {
		for pair := range slices.Chunk(pairs, 2) {
			changes = append(changes, change{run, pair[0].(string), pair[1], valid})
		}
	}
	plain := runs["plain"].Result.Receipt
	flipped := slices.Clone(plain.Signatures[0].Sig)
	flipped[10] ^= 1
	add("plain", true, "result.a_later_field", 1, "request.stdin", "", "request.env", map[string]string{}, "request.limits", map[string]int{"cpu_ms": 0})
	add("full", true, "request.min_tier", nil, "request.files.0", map[string]string{"path": "data/表.csv", "base64": "YSxiCg=="})
	add("cell", true, "request.owner", "customer-17")
	add("plain", false, "request.code", "print(6 * 8)", "result.stdout", "43\n", "result.tier", "vm", "request.min_tier", "kernel",
		"request.min_tier", "process", "request.nonce", "n", "request.owner", "o", "request.grants", []string{"crm"},
		"request.env", map[string]string{"A": ""}, "result.value", "1", "result.error", brig.Exception{},
		"result.stdout_base64", "NDIK", "result.stderr_base64", "AA==",
		"result.receipt.signatures.0.sig", flipped, "result.receipt.signatures", []string{},
		"result.receipt.payloadType", "application/json", "result.receipt", nil, "result.record_sha256", dsse.Sum(nil),
		"result.receipt.payload", bytes.Replace(plain.Payload, []byte("container"), []byte("kernel"), 1),
		"result.receipt", runs["cell"].Result.Receipt)
	add("full", false, "request.language", "cpp", "request.args", []string{"a", "b,c", ""}, "request.stdin", "in", "request.env.b", "2",
		"request.files.0.text", "a,c\n", "request.files.0.path", "x", "request.files.1.executable", false,
		"request.files.2.after_compile", false, "request.limits.cpu_ms", 2, "request.limits", nil, "request.strict", false,
		"request.cold", false, "request.owner", nil, "request.grants", nil, "request.collect.0", "*", "request.nonce", "n-2",
		"result.status", "ok", "result.exit_code", 0, "result.signal", 9, "result.stdout", "forged", "result.stdout_base64", "vCE=",
		"result.stdout_base64", nil, "result.stderr", "headmiddletail", "result.dropped_bytes", 0, "result.compile_output", nil,
		"result.provider", "gvisor", "result.fresh", false, "result.usage.cpu_ms", 11.8, "result.usage.wall_ms", 1,
		"result.usage.memory_bytes", 1, "result.usage.source", "guest", "result.enforced.memory", "cgroup",
		"result.limits_hit", []string{}, "result.files.0.base64", "AAAA", "result.files.0.text", "forged", "result.files.0.path", "x.png",
		"result.files.0.executable", true, "result.files", []string{}, "result.files_omitted", false, "result.calls.1.status", 200,
		"result.calls.1.omitted", 1, "result.calls", nil)
	add("command", false, "request.argv.1", "x", "request.stdin_base64", "AAA=")
	add("cell", false, "result.value", "3", "result.warm", false, "result.error.message", "m", "result.error", nil,
		"result.displays.0.text", "<script>", "result.displays.1.base64", "AAAA", "result.displays.1.text", "forged",
		"result.displays.1.mime", "text/html", "request.owner", "customer-18")
	add("plain", true, "request.cwd", "", "request.interactive", false)
	add("plain", false, "request.cwd", "/box", "request.interpreter", "python", "request.interactive", true)
	add("placed", false, "request.cwd", "src", "request.cwd", nil, "request.interpreter", "third", "request.interpreter", nil)
	return changes
}

func makeVectors() vectors {
	v := vectors{PublicKey: signer.PublicPEM(), OtherKey: keys.New(bytes.Repeat([]byte{2}, 32)).PublicPEM(), Runs: makeRuns()}
	v.Changes = makeChanges(v.Runs)
	v.Links = []brig.Receipt{*v.Runs["cell"].Result.Receipt}
	link := func(after int, id string, r receipt.Record) {
		r.Owner, r.Session = "customer-17", &receipt.Link{ID: id, Sequence: after + 1, Previous: receipt.Digest(&v.Links[after])}
		v.Links = append(v.Links, *sign(r))
	}
	link(0, "S", receipt.Record{Kind: receipt.Write, File: &receipt.File{Path: "a", SHA256: dsse.Sum([]byte("a")), Size: 1}})
	link(1, "S", receipt.Record{Kind: receipt.Unanswered, Error: "internal", Request: receipt.DescribeRequest(v.Runs["plain"].Request)})
	link(2, "S", receipt.Record{Kind: receipt.Close, Reason: "closed"})
	link(0, "S", receipt.Record{Kind: receipt.Remove, File: &receipt.File{Path: "a"}})
	link(0, "T", receipt.Record{Kind: receipt.Close, Reason: "closed"})
	link(3, "S", receipt.Record{Kind: receipt.Close, Reason: "closed"})
	v.Links = append(v.Links, *v.Runs["plain"].Result.Receipt)
	later := func(r receipt.Record) {
		last := len(v.Links) - 1
		r.Owner, r.Session = "customer-17", &receipt.Link{ID: "S", Sequence: last - 6, Previous: receipt.Digest(&v.Links[last])}
		v.Links = append(v.Links, *sign(r))
	}
	link(0, "S", receipt.Record{Kind: receipt.MakeDir, File: &receipt.File{Path: "/tmp/d"}})
	later(receipt.Record{Kind: receipt.Move, File: &receipt.File{Path: "/tmp/d"}, Detail: json.RawMessage(`{"to":"e"}`)})
	later(receipt.Record{Kind: receipt.Reset, Request: receipt.DescribeRequest(brig.Request{Interpreter: "second", Cwd: "e"})})
	later(receipt.Record{Kind: receipt.Start, Process: 1, Request: receipt.DescribeRequest(brig.Request{Argv: []string{"cat"}, Interactive: true})})
	later(receipt.Record{Kind: receipt.Input, Process: 1, File: &receipt.File{SHA256: dsse.Sum([]byte("a")), Size: 1}})
	later(receipt.Record{Kind: receipt.Calls, Process: 1, Calls: receipt.DescribeResult(new(v.Runs["full"].Result)).Calls})
	later(receipt.Record{Kind: receipt.Close, Reason: "closed"})
	v.Chains = []chainVector{
		{"whole", []int{0, 1, 2, 3}, true, true},
		{"not closed", []int{0, 1, 2}, false, true},
		{"empty", []int{}, false, true},
		{"the first is dropped", []int{1, 2, 3}, false, false},
		{"one is dropped", []int{0, 2, 3}, false, false},
		{"the last call is dropped", []int{0, 1, 3}, false, false},
		{"reordered", []int{0, 2, 1, 3}, false, false},
		{"repeated", []int{0, 1, 1, 2, 3}, false, false},
		{"another call has the same place", []int{0, 4, 2, 3}, false, false},
		{"another session's closing", []int{0, 5}, false, false},
		{"goes on after closing", []int{0, 1, 2, 3, 6}, false, false},
		{"of no session", []int{7}, false, false},
		{"of mkdir, move, reset, start, input and calls", []int{0, 8, 9, 10, 11, 12, 13, 14}, true, true},
		{"the input is dropped", []int{0, 8, 9, 10, 11, 13, 14}, false, false},
	}
	return v
}

// TestFormatHasNotChanged signs the vectors again. Ed25519 is deterministic, so any difference is one of format.
func TestFormatHasNotChanged(t *testing.T) {
	for file, v := range map[string]vectors{vectorFile: makeVectors(), snapshotVectorFile: makeSnapshotVectors()} {
		made, err := json.MarshalIndent(v, "", " ")
		if made = append(made, '\n'); err == nil && *update {
			err = os.WriteFile(file, made, 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
		if stored, err := os.ReadFile(file); err != nil || !bytes.Equal(stored, made) {
			t.Errorf("%s is not what this release writes (%v): a change of format needs a new version", file, err)
		}
	}
}
