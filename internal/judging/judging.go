// Package judging is the seam between package judge and a Runner whose sandboxes are elsewhere.
package judging

import (
	"context"
	"encoding/json"
	"io"
	"strings"
)

// A Forwarder is a Runner that hands a whole judgement to another machine, so that tests and an
// interactor's dialogue do not cross the network one by one. judge.Run uses it where it finds it.
type Forwarder interface {
	// ForwardJudgement returns the JSON of a judge.Result. The far side loads the problem's archive with
	// judge.Load, and calls judge.Run.
	ForwardJudgement(ctx context.Context, j Judgement) (json.RawMessage, error)
}

// A Judgement is the work to hand over.
type Judgement struct {
	// Problem is the problem's digest, under which the far side may keep what WriteArchive writes.
	Problem      string
	WriteArchive func(io.Writer) error
	// Submission is the JSON of a judge.Submission.
	Submission json.RawMessage
	// Progress, if set, takes the JSON of each judge.Test as it ends. Call it from one goroutine at a time.
	Progress func(json.RawMessage)
}

const digestPrefix = "sha256-"

// NameOf returns the name under which a daemon caches a problem.
func NameOf(digest string) string { return digestPrefix + digest }

// DigestOf reverses NameOf.
func DigestOf(name string) (digest string, ok bool) { return strings.CutPrefix(name, digestPrefix) }

type slotsKey struct{}

// WithSlots makes the judgements under ctx take turns: each test holds a place in slots while it runs.
// Without it, judgements that overlap would crowd the cores, and the clock would fail sound solutions.
func WithSlots(ctx context.Context, slots chan struct{}) context.Context {
	return context.WithValue(ctx, slotsKey{}, slots)
}

// Turn waits for one of the context's slots, if it has any.
func Turn(ctx context.Context) (done func(), err error) {
	slots, ok := ctx.Value(slotsKey{}).(chan struct{})
	if !ok {
		return func() {}, context.Cause(ctx)
	}
	select {
	case slots <- struct{}{}:
		return func() { <-slots }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
