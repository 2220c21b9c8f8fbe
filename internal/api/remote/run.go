package remote

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/boxpath"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/receipt"
)

// Run runs one request in a fresh sandbox.
func (r *Runner) Run(ctx context.Context, req brig.Request) (*brig.Result, error) {
	req.MinimumIsolation = max(req.MinimumIsolation, r.Floor)
	res, record, err := r.run(ctx, Call{Path: "/v1/runs", Needs: NeedsOf(req)}, req)
	if record != nil && record.Session != nil {
		return nil, r.unverified(mismatch("the receipt is of a call in a session, not of a fresh sandbox"))
	}
	return res, err
}

// NeedsOf says which workers can run a request.
func NeedsOf(req brig.Request) Needs {
	return Needs{Floor: req.MinimumIsolation, Language: req.Language}
}

func mismatch(what string) error { return fmt.Errorf("%w: %s", receipt.ErrInvalid, what) }

// run returns no record in a fleet.
func (r *Runner) run(ctx context.Context, call Call, req brig.Request) (*brig.Result, *receipt.Record, error) {
	req, err := forWire(req)
	if err != nil {
		return nil, nil, err
	}
	keys, err := r.Keys(ctx)
	if err != nil {
		return nil, nil, err
	}
	call.Method, call.In, call.Stdin = "POST", req, req.Live.Stdin
	var res brig.Result
	var live *liveOutput
	if l := req.Live; l.Stdin == nil && l.Stdout == nil && l.Stderr == nil && l.Display == nil {
		err = JSON(ctx, r, call, &res)
	} else {
		live = &liveOutput{stdout: stream{l.Stdout, sha256.New()}, stderr: stream{l.Stderr, sha256.New()}, display: l.Display}
		err = Events(ctx, r, call, live.event, &res)
	}
	if err != nil {
		return nil, nil, err
	}
	if err := checkTier(res.Tier, req.MinimumIsolation); err != nil {
		return nil, nil, err
	}
	if r.InFleet {
		return &res, nil, nil
	}
	record, err := keys.VerifyRun(req, &res)
	if err == nil && live != nil {
		err = live.check(record.Result, res.Displays)
	}
	if err != nil {
		return nil, nil, r.unverified(err)
	}
	return &res, record, nil
}

// checkTier makes no claim that nothing ran: a daemon that ignored the floor may have run anything.
func checkTier(tier, floor brig.Tier) error {
	if tier < floor {
		return fault.New(brig.ErrInsufficientIsolation, "the daemon answered with the tier %q, below the floor %q", tier, floor)
	}
	return nil
}

// forWire moves what is not UTF-8 into the fields for bytes, because JSON would alter it.
func forWire(req brig.Request) (brig.Request, error) {
	if err := req.Validate(); err != nil {
		return req, err
	}
	switch {
	case !utf8.ValidString(req.Code):
		return req, fault.Refuse(brig.ErrUnsupported, "a daemon takes code only in UTF-8: convert it, or send it as a file")
	case !utf8.ValidString(req.Stdin):
		req.Stdin, req.StdinBytes = "", []byte(req.Stdin)
	}
	req.Files, req.Collect = slices.Clone(req.Files), slices.Clone(req.Collect)
	for i, glob := range req.Collect {
		req.Collect[i] = boxpath.EscapeGlob(glob)
	}
	for i, f := range req.Files {
		if !utf8.ValidString(f.Text) {
			req.Files[i].Text, req.Files[i].Bytes = "", []byte(f.Text)
		}
	}
	return req, nil
}

type liveOutput struct {
	stdout, stderr stream
	display        func(brig.Display)
	// shown holds the digest of each display that was passed on.
	shown []string
}

type stream struct {
	to   io.Writer
	seen hash.Hash
}

// event passes over the kinds that a later daemon may add.
func (l *liveOutput) event(name string, data []byte) error {
	switch {
	case name == "stdout":
		return l.stdout.pass(data)
	case name == "stderr":
		return l.stderr.pass(data)
	case name == "display" && l.display != nil:
		var d brig.Display
		if err := json.Unmarshal(data, &d); err != nil {
			return fmt.Errorf("reading a display event: %w", err)
		}
		l.shown = append(l.shown, displayDigest(d))
		l.display(d)
	}
	return nil
}

func (s stream) pass(data []byte) error {
	if s.to == nil {
		return nil
	}
	var chunk wire.Chunk
	if err := json.Unmarshal(data, &chunk); err != nil {
		return fmt.Errorf("reading an output event: %w", err)
	}
	p := brig.File{Text: chunk.Text, Bytes: chunk.Bytes}.Content()
	if s.seen != nil {
		s.seen.Write(p)
	}
	if _, err := s.to.Write(p); err != nil {
		return fmt.Errorf("passing on the program's output: %w", err)
	}
	return nil
}

func displayDigest(d brig.Display) string {
	return receipt.DescribeResult(&brig.Result{Displays: []brig.Display{d}}).Displays
}

// check compares what was passed on with a verified result.
func (l *liveOutput) check(signed *receipt.Result, displays []brig.Display) error {
	if l.display != nil && !slices.EqualFunc(l.shown, displays, func(digest string, d brig.Display) bool { return digest == displayDigest(d) }) {
		return mismatch("the streamed displays are not what the receipt records")
	}
	// A compiler's complaints are in the result, and need not have been streamed.
	unstreamed := signed.Status == brig.CompileError && l.stderr.is(hex.EncodeToString(sha256.New().Sum(nil)))
	if !l.stdout.is(signed.Stdout.SHA256) || !unstreamed && !l.stderr.is(signed.Stderr.SHA256) {
		return mismatch("the streamed output is not what the receipt records")
	}
	return nil
}

func (s stream) is(digest string) bool {
	return s.to == nil || hex.EncodeToString(s.seen.Sum(nil)) == digest
}
