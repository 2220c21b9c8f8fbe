package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/dsse"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/spool"
	"github.com/brig-sandbox/brig/internal/grading"
	"github.com/brig-sandbox/brig/internal/store/image"
	"github.com/brig-sandbox/brig/receipt"
)

// seal signs the outcome, as the next link of c where the job belongs to a session.
func (e *Engine) seal(j *job, out *outcome, c *chain) (err error) {
	res := out.result
	makeText(res)
	record := describe(receipt.Run, j)
	record.Sandbox.Enforced = res.Enforced
	record.Result = receipt.DescribeResult(res)
	if out.stdin != (digest{}) {
		record.Request.Stdin = hex.EncodeToString(out.stdin.sum[:])
	}
	for stream, blob := range map[*receipt.Stream]*spool.Blob{&record.Result.Stdout: res.SpooledStdout, &record.Result.Stderr: res.SpooledStderr} {
		if blob != nil {
			if *stream, err = describeSpooled(blob); err != nil {
				return e.sealFailed(j, c, err)
			}
		}
	}
	setWhole(&record.Result.Stdout, out.stdout)
	setWhole(&record.Result.Stderr, out.stderr)
	if out.joined { // no digest, rather than that of nothing
		record.Request.Stdin, record.Result.Stdout = "", receipt.Stream{}
	}
	if c == nil {
		res.Receipt, err = e.sign(record, subjects(record))
	} else {
		res.Receipt, err = e.link(c, record)
	}
	if err == nil {
		res.RecordSHA256 = receipt.Digest(res.Receipt)
	}
	return err
}

// sealFailed keeps a session's chain whole where a run's result cannot be described.
func (e *Engine) sealFailed(j *job, c *chain, failure error) error {
	if c == nil {
		return failure
	}
	return e.sealUnanswered(c, j, failure)
}

func describe(kind receipt.Kind, j *job) *receipt.Record {
	return &receipt.Record{
		Kind: kind, ID: j.id, Time: j.started, Caller: j.caller, Owner: j.req.Owner, Nonce: j.req.Nonce,
		Request: receipt.DescribeRequest(j.req), Sandbox: describeSandbox(j),
	}
}

func describeSandbox(j *job) *receipt.Sandbox {
	s := &receipt.Sandbox{
		Provider: j.provider.Name(), Tier: j.evidence.Tier, Floor: max(j.floor, j.req.MinimumIsolation),
		Evidence: j.evidence.Facts, Enforced: j.evidence.Enforced, Limits: j.limits, Allowed: j.networks.allowed(),
		Image: describeImage(j.root), Writable: j.writable, Snapshot: j.ground.origin,
	}
	if s.Image != nil && j.root != j.provider.Root() { // the probe ran on the provider's own
		s.Evidence = maps.Clone(s.Evidence)
		s.Evidence["root"] = j.root.String()
	}
	return s
}

func describeImage(root *image.Image) *receipt.ImageRef {
	if root == nil || root.Name == "" {
		return nil
	}
	return &receipt.ImageRef{Name: root.Name, Digest: root.Digest}
}

// setWhole records the stream as the program wrote it, where the result holds something else.
func setWhole(s *receipt.Stream, whole digest) {
	if sum := hex.EncodeToString(whole.sum[:]); whole != (digest{}) && sum != s.SHA256 {
		s.Returned, s.SHA256, s.Size = s.SHA256, sum, whole.size
	}
}

// makeText repairs text that JSON would alter on its way, after it had been hashed.
func makeText(res *brig.Result) {
	repair := func(texts ...*string) {
		for _, text := range texts {
			*text = strings.ToValidUTF8(*text, "\uFFFD")
		}
	}
	repair(&res.Value, &res.CompileOutput, &res.Stdout, &res.Stderr, &res.Hint)
	if e := res.Exception; e != nil {
		repair(&e.Name, &e.Message, &e.Traceback)
	}
	for i := range res.Displays {
		repair(&res.Displays[i].MIME, &res.Displays[i].Text)
	}
	for i := range res.Calls {
		repair(&res.Calls[i].Grant, &res.Calls[i].Method, &res.Calls[i].Route, &res.Calls[i].Refused)
	}
}

// subjects names what a record is about, for tools that look statements up by digest.
func subjects(r *receipt.Record) []dsse.Subject {
	switch {
	case r.Request != nil && r.Request.Argv.Count > 0:
		return []dsse.Subject{dsse.NewSubject("argv", r.Request.Argv.SHA256)}
	case r.Request != nil:
		return []dsse.Subject{dsse.NewSubject("code", r.Request.Code)}
	case r.File != nil && r.File.SHA256 != "":
		return []dsse.Subject{dsse.NewSubject("file", r.File.SHA256)}
	case r.Snapshot != nil:
		return []dsse.Subject{dsse.NewSubject("snapshot", r.Snapshot.SHA256)}
	case r.Session != nil:
		return []dsse.Subject{dsse.NewSubject("session", dsse.Sum([]byte(r.Session.ID)))}
	}
	return []dsse.Subject{dsse.NewSubject("detail", dsse.Sum(r.Detail))}
}

// Grade does a judgement or an exam here.
func (e *Engine) Grade(ctx context.Context, g brig.Grading) error {
	task, err := grading.Of(g)
	if err != nil {
		return err
	}
	return task.Here(ctx, grading.Bench{Languages: e.config.Languages, Ceilings: e.config.Ceilings, Home: e.config.Home, Snapshot: e.lendSnapshot, Attest: e.attest})
}

func (e *Engine) lendSnapshot(ctx context.Context, id, owner string) (*grading.Snapshot, error) {
	held, err := e.openSnapshot(ctx, id, owner)
	if err != nil {
		return nil, err
	}
	return &grading.Snapshot{SHA256: held.SHA256, Streams: held.Streams(), Release: held.Release}, nil
}

func (e *Engine) attest(ctx context.Context, a grading.Attestation) (*brig.Receipt, error) {
	ctx, leave, err := e.enter(ctx)
	if err != nil {
		return nil, fault.After(err)
	}
	defer leave()
	if a.Kind != grading.Judgement && a.Kind != grading.Exam {
		return nil, fault.New(brig.ErrInternal, "only the engine signs receipts of kind %q", a.Kind)
	}
	record := &receipt.Record{
		Kind: a.Kind, ID: rand.Text(), Time: cmp.Or(a.Started, time.Now()), Caller: caller.From(ctx),
		Owner: a.Owner, Nonce: a.Nonce, Sandbox: a.Sandbox,
	}
	for into, value := range map[*json.RawMessage]any{&record.Detail: a.Detail, &record.Report: a.Report} {
		if value == nil {
			continue
		}
		if *into, err = json.Marshal(value); err != nil {
			return nil, fault.After(fmt.Errorf("writing a receipt: %w", err))
		}
	}
	var about []dsse.Subject
	for _, name := range slices.Sorted(maps.Keys(a.Subjects)) {
		about = append(about, dsse.NewSubject(name, a.Subjects[name]))
	}
	if about == nil {
		about = subjects(record)
	}
	return e.sign(record, about)
}

// rehearse has encoding/json study a receipt's types while the first sandbox is built, and not after it has ended.
func rehearse() {
	record := &receipt.Record{Version: signedVersion(), Sandbox: &receipt.Sandbox{}, Result: &receipt.Result{}}
	_, _ = json.Marshal(dsse.Statement[*receipt.Record]{Predicate: record})
}
