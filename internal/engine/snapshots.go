package engine

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/caller"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/store/changes"
	"github.com/brig-sandbox/brig/internal/store/layer"
	"github.com/brig-sandbox/brig/internal/store/snapshot"
	"github.com/brig-sandbox/brig/receipt"
)

// What the engine attaches to a snapshot, each as JSON. With savedState they are part of its format.
const (
	// ownReceipts is the session's chain, and earlierReceipts are those that lead to the snapshot that it started from.
	ownReceipts, earlierReceipts = "receipts.json", "lineage.json"
	// programsFile holds savedPrograms.
	programsFile = "programs.json"
)

// A savedState is in a snapshot's record.
type savedState struct {
	Limits brig.Limits `json:"limits,omitzero"`
	// Receipt is the digest of the one that made the snapshot.
	Receipt string       `json:"receipt"`
	Pause   *savedTenure `json:"pause,omitempty"`
}

// hold makes a snapshot the files that the ground starts with.
func (g *ground) hold(held *snapshot.Held) error {
	g.held, g.writable, g.releases = held, g.writable || held.Writable, append(g.releases, held.Release)
	return readState(&held.Record, &g.saved)
}

func readState(r *snapshot.Record, into *savedState) error {
	if err := json.Unmarshal(r.State, into); err != nil {
		return fault.Refuse(brig.ErrInternal, "snapshot %s is damaged: %w", r.ID, err)
	}
	return nil
}

// openSnapshot does not open a pause, which only its own session may resume.
func (e *Engine) openSnapshot(ctx context.Context, id, owner string) (*snapshot.Held, error) {
	held, err := e.config.Snapshots.Open(ctx, caller.Who(ctx), owner, id)
	if err == nil && held.Session != "" {
		held.Release()
		return nil, fault.Refuse(brig.ErrNotFound, "no snapshot %.80q", id)
	}
	return held, err
}

// attached leaves into as it is where there is no such attachment.
func attached(held *snapshot.Held, name string, into any) error {
	content, err := held.Attachment(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer content.Close()
	return json.NewDecoder(content).Decode(into)
}

func attach(draft *snapshot.Draft, name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return draft.Attach(name, bytes.NewReader(data))
}

// lineage returns the receipts that lead to a snapshot. Those of a pause lead to its session's start.
func lineage(held *snapshot.Held) (earlier []brig.Receipt, err error) {
	if held == nil {
		return nil, nil
	}
	var own []brig.Receipt
	if err = attached(held, earlierReceipts, &earlier); err == nil && held.Session == "" {
		err = attached(held, ownReceipts, &own)
	}
	return append(earlier, own...), err
}

// SweepSnapshots begins to remove what has expired and what dead processes left. Close waits for it.
func (e *Engine) SweepSnapshots() { e.config.Snapshots.Wake() }

// Snapshots lists the caller's.
func (e *Engine) Snapshots(ctx context.Context, owner string) ([]brig.Snapshot, error) {
	return e.config.Snapshots.List(ctx, caller.Who(ctx), owner)
}

// SnapshotReceipts returns the receipts that lead to a snapshot.
func (e *Engine) SnapshotReceipts(ctx context.Context, id, owner string) ([]brig.Receipt, error) {
	held, err := e.openSnapshot(ctx, id, owner)
	if err != nil {
		return nil, err
	}
	defer held.Release()
	return lineage(held)
}

// RemoveSnapshot deletes one of the caller's.
func (e *Engine) RemoveSnapshot(ctx context.Context, id, owner string) error {
	return e.config.Snapshots.Remove(ctx, caller.Who(ctx), owner, id)
}

// Upload makes a snapshot of a tar archive. It names no provider, which is what lets it go with any image.
func (e *Engine) Upload(ctx context.Context, owner string, tree io.Reader) (*brig.Snapshot, error) {
	ctx, leave, err := e.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	if err := (brig.SessionRequest{Owner: owner}).Validate(); err != nil {
		return nil, err
	}
	draft, err := e.config.Snapshots.Begin(ctx, caller.Who(ctx), nil)
	if err != nil {
		return nil, fault.Before(err)
	}
	defer draft.Abort()
	var made snapshot.Sealed
	var signed *brig.Receipt
	err = writeLayer(draft.Layer(), func(w *layer.Writer) error { return changes.FromTar(ctx, w, tree, e.config.Ceilings.DiskBytes) })
	if err == nil {
		made, err = draft.Seal()
	}
	if err == nil {
		record := &receipt.Record{Kind: receipt.Snapshot, ID: rand.Text(), Time: time.Now(), Caller: caller.From(ctx), Owner: owner, Snapshot: describeSealed(made)}
		signed, err = e.sign(record, subjects(record))
	}
	if err == nil {
		err = attach(draft, ownReceipts, []*brig.Receipt{signed})
	}
	if err != nil {
		return nil, fault.Before(err)
	}
	return commit(ctx, draft, snapshot.Record{Snapshot: brig.Snapshot{Owner: owner}}, savedState{}, signed)
}

func describeSealed(s snapshot.Sealed) *receipt.SnapshotRef {
	return &receipt.SnapshotRef{ID: s.ID, SHA256: s.SHA256, Kept: s.Kept}
}

func commit(ctx context.Context, draft *snapshot.Draft, record snapshot.Record, state savedState, signed *brig.Receipt) (_ *brig.Snapshot, err error) {
	state.Receipt = receipt.Digest(signed)
	if record.State, err = json.Marshal(state); err != nil {
		return nil, err
	}
	held, err := draft.Commit(ctx, record)
	if err != nil {
		return nil, fault.From(err)
	}
	defer held.Release()
	made := held.Snapshot
	made.Receipt = signed
	return &made, nil
}
