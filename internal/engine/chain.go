package engine

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"slices"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/tap"
	"github.com/brig-sandbox/brig/receipt"
)

// maxChainBytes bounds the memory that one session's receipts take.
const maxChainBytes = 64 << 20

// A chain is the receipts of one session. It is safe for concurrent use.
type chain struct {
	session, caller, owner string

	mu     sync.Mutex
	links  []brig.Receipt
	last   string // the digest of the last link
	bytes  int
	closed bool
	// broken is set when something happened that the chain could not record. Closing it would then
	// sign a count that is false.
	broken error
}

// newChain starts a session's chain, or refuses because nothing could be signed.
func (e *Engine) newChain(session, caller, owner string) (*chain, error) {
	return &chain{session: session, caller: caller, owner: owner}, e.ReadyToSign()
}

// room refuses a call that the chain has no place for. Ask before the call has any effect.
func (c *chain) room() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.broken != nil:
		return fault.Before(c.broken)
	case c.bytes > maxChainBytes:
		return fault.Refuse(brig.ErrTooLarge, "the session's %d receipts fill its %d MiB: open another session", len(c.links), maxChainBytes>>20)
	}
	return nil
}

// size is about the memory that the chain holds.
func (c *chain) size() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bytes
}

// receipts returns the chain so far. The payloads are shared, and must not be changed.
func (c *chain) receipts() []brig.Receipt {
	c.mu.Lock()
	defer c.mu.Unlock()
	return append([]brig.Receipt{}, c.links...)
}

func (e *Engine) link(ctx context.Context, c *chain, record *receipt.Record) (*brig.Receipt, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.broken != nil:
		return nil, c.broken
	case c.closed && record.Kind == receipt.Close:
		return copyOf(c.links[len(c.links)-1]), nil
	case c.closed:
		return nil, fault.New(brig.ErrNotFound, "the session ended during the call")
	}
	if record.ID == "" {
		record.ID, record.Time = rand.Text(), time.Now()
	}
	record.Caller, record.Owner = c.caller, c.owner
	record.Session = &receipt.Link{ID: c.session, Sequence: len(c.links), Previous: c.last}
	signed, err := e.sign(record, subjects(record))
	if err != nil {
		c.broken = fault.Hint(fault.After(err), "the session's chain of receipts is broken: open another session")
		return nil, c.broken
	}
	c.links, c.last, c.closed = append(c.links, *copyOf(*signed)), receipt.Digest(signed), record.Kind == receipt.Close
	c.bytes += len(signed.Payload) + 256
	tap.Put(ctx, signed)
	return signed, nil
}

func copyOf(r brig.Receipt) *brig.Receipt {
	r.Payload, r.Signatures = slices.Clone(r.Payload), slices.Clone(r.Signatures)
	return &r
}

// note links a call that has no result. It returns the call's own error, or else the chain's.
func (e *Engine) note(ctx context.Context, c *chain, record *receipt.Record, failure error) error {
	if failure != nil {
		record.Error = fault.From(failure).Code
	}
	if _, err := e.link(ctx, c, record); failure == nil {
		return err
	}
	return failure
}

// sealUnanswered records a run that may have started and ended with failure, which it returns.
func (e *Engine) sealUnanswered(ctx context.Context, c *chain, j *job, failure error) error {
	record := describe(receipt.Unanswered, j)
	made := &brig.Result{Calls: j.calls}
	makeText(made)
	record.Calls = receipt.DescribeResult(made).Calls
	return e.note(ctx, c, record, failure)
}

// sealStart records the start of a background command.
func (e *Engine) sealStart(ctx context.Context, c *chain, j *job, process int, failure error) error {
	record := describe(receipt.Start, j)
	record.Process = process
	return e.note(ctx, c, record, failure)
}

// sealSignal records a signal to a background command.
func (e *Engine) sealSignal(ctx context.Context, c *chain, process, signal int, failure error) error {
	return e.note(ctx, c, &receipt.Record{Kind: receipt.Signal, Process: process, Signal: signal}, failure)
}

// sealWrite records a file, with what the sandbox was sent of it.
func (e *Engine) sealWrite(ctx context.Context, c *chain, path string, content digest, failure error) error {
	file := &receipt.File{Path: path, SHA256: hex.EncodeToString(content.sum[:]), Size: content.size}
	return e.note(ctx, c, &receipt.Record{Kind: receipt.Write, File: file}, failure)
}

// sealRemove records the removal of a file or directory.
func (e *Engine) sealRemove(ctx context.Context, c *chain, path string, failure error) error {
	return e.note(ctx, c, &receipt.Record{Kind: receipt.Remove, File: &receipt.File{Path: path}}, failure)
}

// sealClose ends the chain, once every call in flight has taken its place. Later calls return the same
// receipt. The reason is one word, such as "closed", "idle", "lifetime", "shutdown" or "lost".
func (e *Engine) sealClose(c *chain, reason string) (*brig.Receipt, error) {
	return e.link(context.Background(), c, &receipt.Record{Kind: receipt.Close, Reason: reason})
}
