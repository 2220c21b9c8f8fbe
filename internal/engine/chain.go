package engine

import (
	"crypto/rand"
	"encoding/hex"
	"slices"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/receipt"
)

// maxChainBytes bounds the room that one session's receipts take.
const maxChainBytes = 64 << 20

// A chain is the receipts of one session. It is safe for concurrent use.
type chain struct {
	session, caller, owner string

	mu sync.Mutex
	// older is nil while links has all of them.
	older              *archive
	links              []brig.Receipt
	count, recentBytes int
	last               string // the digest of the last link
	bytes              int
	closed             bool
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
		return fault.Refuse(brig.ErrTooLarge, "the session's %d receipts fill its %d MiB: open another session", c.count, maxChainBytes>>20)
	}
	return nil
}

// freeze keeps anything more from being signed, where the chain goes on elsewhere or nowhere.
func (c *chain) freeze() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.broken = fault.New(brig.ErrNotFound, "the session is no longer here")
}

// resume takes over the receipts of a paused session.
func (c *chain) resume(h home.Home, links []brig.Receipt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range links {
		c.add(h, &links[i])
	}
}

// add needs mu.
func (c *chain) add(h home.Home, signed *brig.Receipt) {
	size := len(signed.Payload) + 256
	c.links, c.last = append(c.links, *copyOf(*signed)), receipt.Digest(signed)
	c.count, c.bytes, c.recentBytes = c.count+1, c.bytes+size, c.recentBytes+size
	c.shelve(h)
}

// size is about the room that the chain holds.
func (c *chain) size() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bytes
}

// receipts returns a copy of the chain so far.
func (c *chain) receipts() ([]brig.Receipt, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	all, err := c.older.read()
	if err != nil {
		return nil, fault.New(brig.ErrInternal, "reading the session's receipts: %w", err)
	}
	for _, link := range c.links {
		all = append(all, *copyOf(link))
	}
	return all, nil
}

// shelve moves an open chain's receipts out of memory. A closed one that is small comes back, so that the many
// which are kept hold no descriptor; a large one's file goes when the chain is collected. It needs mu.
func (c *chain) shelve(h home.Home) {
	const small = 4 << 20
	switch {
	case !c.closed && c.recentBytes > recentChainBytes:
		if c.older == nil {
			c.older = newArchive(h)
		}
		if c.recentBytes = 0; c.older.add(c.links) {
			c.links = nil
		}
	case c.closed && c.older != nil && c.bytes < small:
		if older, err := c.older.read(); err == nil {
			c.older.spool.Close()
			c.older, c.links = nil, append(older, c.links...)
		}
	}
}

func (e *Engine) link(c *chain, record *receipt.Record) (*brig.Receipt, error) {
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
	record.Session = &receipt.Link{ID: c.session, Sequence: c.count, Previous: c.last}
	signed, err := e.sign(record, subjects(record))
	if err != nil {
		c.broken = fault.Hint(fault.After(err), "the session's chain of receipts is broken: open another session")
		return nil, c.broken
	}
	c.closed = record.Kind == receipt.Close
	c.add(e.config.Home, signed)
	return signed, nil
}

func copyOf(r brig.Receipt) *brig.Receipt {
	r.Payload, r.Signatures = slices.Clone(r.Payload), slices.Clone(r.Signatures)
	return &r
}

// note links a call that has no result. It returns the call's own error, or else the chain's.
func (e *Engine) note(c *chain, record *receipt.Record, failure error) (*brig.Receipt, error) {
	if failure != nil {
		record.Error = fault.From(failure).Code
	}
	signed, err := e.link(c, record)
	if failure != nil {
		return nil, failure
	}
	return signed, err
}

// sealUnanswered records a run that may have started and ended with failure, which it returns.
func (e *Engine) sealUnanswered(c *chain, j *job, failure error) error {
	record := describe(receipt.Unanswered, j)
	record.Calls = describeCalls(j.calls)
	j.networks.account(record)
	_, err := e.note(c, record, failure)
	return err
}

func describeCalls(calls []brig.Call) receipt.List[brig.Call] {
	made := &brig.Result{Calls: calls}
	makeText(made)
	return receipt.DescribeResult(made).Calls
}

func describeFile(path string, content digest) *receipt.File {
	return &receipt.File{Path: path, SHA256: hex.EncodeToString(content.sum[:]), Size: content.size}
}

// sealClose ends the chain, once every call in flight has taken its place. Later calls return the same
// receipt. The reason is one word, such as "closed", "idle", "lifetime", "shutdown" or "lost".
func (e *Engine) sealClose(c *chain, reason string, networks *boxNetworks) (*brig.Receipt, error) {
	record := &receipt.Record{Kind: receipt.Close, Reason: reason}
	networks.account(record)
	return e.link(c, record)
}
