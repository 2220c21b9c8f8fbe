// Package grading is the contract between a Runner and what decides verdicts: packages judge and exam.
package grading

import (
	"context"
	"encoding/json"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/base/sealed"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/receipt"
)

// A Task is a judgement or an exam. A Runner that has the sandboxes calls Here. Any other sends the rest to
// one that has, so that tests and ticks do not cross the network one by one.
type Task struct {
	sealed.Type
	Here func(context.Context, Bench) error
	// Share applies where the task is done Here.
	Share Share

	// Problem is the digest of a judgement's problem, which Archive writes unless it is in the submission.
	// Otherwise Exam names an exam, and Simulator is its module unless that is shipped with brig.
	Problem   string
	Archive   func(io.Writer) error
	Exam      string
	Simulator []byte

	Language string
	Floor    brig.Tier
	// Submission returns the JSON to send, with a floor of at least this.
	Submission func(floor brig.Tier) (json.RawMessage, error)
	// Progress, if set, takes the JSON of each test as it ends.
	Progress func(json.RawMessage)
	// Accept takes the result, if it is of what was sent. Verify then checks its receipt.
	Accept func(json.RawMessage) error
	Verify func(*receipt.Keys) error
}

// Of opens what Runner.Grade was given.
func Of(g brig.Grading) (*Task, error) {
	if t, ok := g.(*Task); ok {
		return t, nil
	}
	return nil, fault.Refuse(brig.ErrInvalidRequest, "call judge.Run or exam.Run, and not Grade")
}

// A Bench is what a Runner lends a task that is done Here.
type Bench struct {
	Languages *language.Set
	Ceilings  brig.Limits
	Home      home.Home
	// Snapshot opens one of the context's caller's.
	Snapshot func(ctx context.Context, id, owner string) (*Snapshot, error)
	// Attest signs a finding in the name of the context's caller.
	Attest func(context.Context, Attestation) (*brig.Receipt, error)
}

// A Snapshot is the files of one, which stay until Release.
type Snapshot struct {
	SHA256  string
	Streams []func() (io.ReadCloser, error)
	Release func()
}

// The kinds of Attestation.
const (
	Judgement receipt.Kind = "judgement"
	Exam      receipt.Kind = "exam"
)

// An Attestation is a finding that rests on runs.
type Attestation struct {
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

// Sendable refuses code that JSON would alter.
func Sendable(code string) error {
	if !utf8.ValidString(code) {
		return fault.Refuse(brig.ErrInvalidRequest, "the code is not UTF-8, which JSON would alter: convert it")
	}
	return nil
}

// OneProblem refuses a judgement that both names a problem and gives one in place, or does neither.
func OneProblem(named, inline bool) error {
	switch {
	case named && inline:
		return fault.Refuse(brig.ErrInvalidRequest, `a named "problem" brings its own tests and settings: leave out either it or those given in place`)
	case !named && !inline:
		return fault.Refuse(brig.ErrInvalidRequest, `there is nothing to judge against: give a "problem", "cases", "test_code" or a "command"`)
	}
	return nil
}

const digestPrefix = "sha256-"

// NameOf returns the name under which a daemon caches a problem.
func NameOf(digest string) string { return digestPrefix + digest }

// DigestOf reverses NameOf.
func DigestOf(name string) (digest string, ok bool) { return strings.CutPrefix(name, digestPrefix) }
