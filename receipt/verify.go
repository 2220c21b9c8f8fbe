package receipt

import (
	"cmp"
	"maps"
	"slices"

	"github.com/brig-sandbox/brig"
)

// VerifyRun checks that res is the signed answer to req. Give each request a Nonce of its own, or an
// earlier answer to the same request passes too.
func (k *Keys) VerifyRun(req brig.Request, res *brig.Result) (*Record, error) {
	record, err := k.VerifyResult(res)
	if err == nil {
		err = record.CheckRequest(req)
	}
	if err != nil {
		return nil, err
	}
	return record, nil
}

// VerifyResult checks every field of res against its receipt. It does not tell which request res answers.
func (k *Keys) VerifyResult(res *brig.Result) (*Record, error) {
	if res == nil {
		return nil, invalid("there is no result")
	}
	record, err := k.Open(res.Receipt)
	if err != nil {
		return nil, err
	}
	if record.Kind != Run || record.Result == nil || record.Sandbox == nil {
		return nil, invalid("the receipt is of kind %.40q, and not of a run", record.Kind)
	}
	want, got, box := record.Result, DescribeResult(res), record.Sandbox
	if err := firstDifference("result", []field{
		{"record_sha256", res.RecordSHA256 == Digest(res.Receipt)},
		{"tier", res.Tier == box.Tier},
		{"provider", res.Provider == box.Provider},
		{"enforced", maps.Equal(res.Enforced, box.Enforced)},
		{"status", got.Status == want.Status},
		{"exit_code", got.ExitCode == want.ExitCode},
		{"signal", got.Signal == want.Signal},
		{"stdout", want.Stdout.returned(got.Stdout)},
		{"stderr", want.Stderr.returned(got.Stderr)},
		{"dropped_bytes", got.DroppedBytes == want.DroppedBytes},
		{"compile_output", got.CompileOutput == want.CompileOutput},
		{"fresh", got.Fresh == want.Fresh},
		{"warm", got.Warm == want.Warm},
		{"usage", got.Usage == want.Usage},
		{"limits_hit", slices.Equal(got.LimitsHit, want.LimitsHit)},
		// Only one of a file's two contents is hashed, so the other must be empty.
		{"files", got.Files.SHA256 == want.Files.SHA256 && !slices.ContainsFunc(res.Files, hasBoth)},
		{"files_omitted", got.FilesOmitted == want.FilesOmitted},
		{"calls", got.Calls.SHA256 == want.Calls.SHA256},
		{"value", got.Value == want.Value},
		{"error", got.Exception == want.Exception},
		{"displays", got.Displays == want.Displays},
		{"connections", got.Connections.SHA256 == want.Connections.SHA256},
		{"packages", got.Packages.SHA256 == want.Packages.SHA256},
		{"hint", got.Hint == want.Hint},
		{"changes", got.Changes == want.Changes && !slices.ContainsFunc(res.Changes, func(c brig.FileChange) bool { return hasBoth(c.File) })},
	}); err != nil {
		return nil, err
	}
	return record, nil
}

func hasBoth(f brig.File) bool { return f.Text != "" && len(f.Bytes) > 0 }

func (s Stream) returned(got Stream) bool {
	return got.SHA256 == cmp.Or(s.Returned, s.SHA256) && got.Text == s.Text
}

// CheckRequest checks that the record is of req, and that its tier meets req's floor. Input that came
// from req.Live.Stdin is not compared.
func (r *Record) CheckRequest(req brig.Request) error {
	if r.Request == nil || r.Sandbox == nil {
		return invalid("the receipt is of kind %.40q, which has no request", r.Kind)
	}
	if r.Sandbox.Tier < req.MinimumIsolation {
		return invalid("the tier is %q and the floor was %q", r.Sandbox.Tier, req.MinimumIsolation)
	}
	want, got := r.Request, DescribeRequest(req)
	// A call in a session need not repeat the session's owner, grants and networks.
	inSession := r.Session != nil
	return firstDifference("request", []field{
		{"nonce", req.Nonce == r.Nonce},
		{"owner", req.Owner == r.Owner || inSession && req.Owner == ""},
		{"language", got.Language == want.Language},
		{"code", got.Code == want.Code},
		{"args", got.Args.SHA256 == want.Args.SHA256},
		{"argv", got.Argv.SHA256 == want.Argv.SHA256},
		{"stdin", got.Stdin == want.Stdin || req.Live.Stdin != nil},
		{"env", got.Env == want.Env},
		{"files", got.Files.SHA256 == want.Files.SHA256 && !slices.ContainsFunc(req.Files, hasBoth)},
		{"limits", got.Limits == want.Limits},
		{"min_tier", got.MinimumIsolation <= want.MinimumIsolation}, // a client may raise it
		{"strict", got.Strict == want.Strict},
		{"cold", got.Cold == want.Cold},
		{"grants", got.Grants.SHA256 == want.Grants.SHA256 || inSession && len(req.Grants) == 0},
		{"collect", got.Collect.SHA256 == want.Collect.SHA256},
		{"cwd", got.Cwd == want.Cwd},
		{"interpreter", got.Interpreter == want.Interpreter},
		{"interactive", got.Interactive == want.Interactive},
		{"shell", got.Shell == want.Shell},
		{"terminal", got.Terminal == want.Terminal || got.Terminal != nil && want.Terminal != nil && *got.Terminal == *want.Terminal},
		{"networks", got.Networks.SHA256 == want.Networks.SHA256 || inSession && len(req.Networks) == 0},
		{"image", got.Image == want.Image},
		{"writable", got.Writable == want.Writable},
		{"user", got.User == want.User},
		{"snapshot", got.Snapshot == want.Snapshot},
		{"workspace", got.Workspace == want.Workspace},
		{"changes", got.Changes == want.Changes},
	})
}

type field struct {
	name string
	same bool
}

func firstDifference(of string, fields []field) error {
	for _, f := range fields {
		if !f.same {
			return invalid("the %s's %s is not what the receipt records", of, f.name)
		}
	}
	return nil
}
