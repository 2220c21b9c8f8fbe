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
	"github.com/brig-sandbox/brig/internal/caller"
	"github.com/brig-sandbox/brig/internal/dsse"
	"github.com/brig-sandbox/brig/internal/fault"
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
	setWhole(&record.Result.Stdout, out.stdout)
	setWhole(&record.Result.Stderr, out.stderr)
	if c == nil {
		res.Receipt, err = e.sign(record, subjects(record))
	} else {
		res.Receipt, err = e.link(context.Background(), c, record)
	}
	if err == nil {
		res.RecordSHA256 = receipt.Digest(res.Receipt)
	}
	return err
}

func describe(kind receipt.Kind, j *job) *receipt.Record {
	return &receipt.Record{
		Kind: kind, ID: j.id, Time: j.started, Caller: j.caller, Owner: j.req.Owner, Nonce: j.req.Nonce,
		Request: receipt.DescribeRequest(j.req),
		Sandbox: &receipt.Sandbox{
			Provider: j.provider.Name(), Tier: j.evidence.Tier, Floor: max(j.floor, j.req.MinimumIsolation),
			Evidence: j.evidence.Facts, Enforced: j.evidence.Enforced, Limits: j.limits,
		},
	}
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
	repair(&res.Value, &res.CompileOutput, &res.Stdout, &res.Stderr)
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
	case r.Session != nil:
		return []dsse.Subject{dsse.NewSubject("session", dsse.Sum([]byte(r.Session.ID)))}
	}
	return []dsse.Subject{dsse.NewSubject("detail", dsse.Sum(r.Detail))}
}

// An Attestation is a finding that rests on runs, such as a judge's.
type Attestation struct {
	// Kind is none of package receipt's own.
	Kind         receipt.Kind
	Owner, Nonce string
	// Started is now, if it is zero.
	Started time.Time
	// Sandbox is the weakest wall among the runs.
	Sandbox *receipt.Sandbox
	// Subjects gives the SHA-256, in hex, of each thing that was examined, by name.
	Subjects map[string]string
	// Detail and Report are marshalled into the record's members of those names.
	Detail, Report any
}

// Attest signs a finding in the name of the context's caller.
func (e *Engine) Attest(ctx context.Context, a Attestation) (*brig.Receipt, error) {
	ctx, leave, err := e.enter(ctx)
	if err != nil {
		return nil, fault.After(err)
	}
	defer leave()
	reserved := []receipt.Kind{"", receipt.Run, receipt.Unanswered, receipt.Start, receipt.Signal, receipt.Write, receipt.Remove, kindMakeDir, kindMove, receipt.Close}
	if slices.Contains(reserved, a.Kind) {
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
