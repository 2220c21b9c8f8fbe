package remote

import (
	"context"
	"io"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/api/wire"
	"github.com/brig-sandbox/brig/internal/base/change"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/receipt"
)

const snapshotsPath = "/v1/snapshots"

// aboutSnapshots is a call that any worker with sessions can answer.
func aboutSnapshots(method, tail, owner string) Call {
	return Call{Method: method, Path: snapshotsPath + tail, Owner: owner, Needs: Needs{Session: true}}
}

// Snapshots lists the caller's.
func (r *Runner) Snapshots(ctx context.Context, owner string) ([]brig.Snapshot, error) {
	var list wire.SnapshotList
	err := JSON(ctx, r, aboutSnapshots("GET", "", owner), &list)
	return list.Snapshots, err
}

// RemoveSnapshot deletes one of the caller's.
func (r *Runner) RemoveSnapshot(ctx context.Context, id, owner string) error {
	if id == "" {
		return fault.Refuse(brig.ErrNotFound, "the snapshot's id is empty")
	}
	return JSON(ctx, r, aboutSnapshots("DELETE", "/"+escape(id), owner), &struct{}{})
}

// SnapshotReceipts returns the receipts that lead to a snapshot, and checks that they do.
func (r *Runner) SnapshotReceipts(ctx context.Context, id, owner string) ([]brig.Receipt, error) {
	keys, err := r.Keys(ctx)
	var chain wire.Chain
	if err == nil {
		err = JSON(ctx, r, aboutSnapshots("GET", "/"+escape(id)+"/receipts", owner), &chain)
	}
	if err != nil || r.InFleet {
		return chain.Receipts, err
	}
	records, err := keys.VerifyLineage(chain.Receipts)
	if err == nil && (records[len(records)-1].Snapshot == nil || records[len(records)-1].Snapshot.ID != id) {
		err = mismatch("the receipts lead to another snapshot")
	}
	if err != nil {
		return nil, r.unverified(err)
	}
	return chain.Receipts, nil
}

// Upload makes a snapshot of a tar archive.
func (r *Runner) Upload(ctx context.Context, owner string, tree io.Reader) (*brig.Snapshot, error) {
	keys, err := r.Keys(ctx)
	if err != nil {
		return nil, err
	}
	call := aboutSnapshots("POST", "", owner)
	call.Body, call.ContentType = tree, wire.Bytes
	var made brig.Snapshot
	if err := JSON(ctx, r, call, &made); err != nil || r.InFleet {
		return &made, err
	}
	record, err := keys.Open(made.Receipt)
	if err == nil && (record.Kind != receipt.Snapshot || record.Owner != owner || !describes(record, &made)) {
		err = mismatch("the receipt is not of this upload")
	}
	if err != nil {
		return nil, r.unverified(err)
	}
	return &made, nil
}

func describes(r *receipt.Record, made *brig.Snapshot) bool {
	return r.Snapshot != nil && *r.Snapshot == receipt.SnapshotRef{ID: made.ID, SHA256: made.SHA256, Kept: made.Kept}
}

func (s *session) Snapshot(ctx context.Context, req brig.SnapshotRequest) (*brig.Snapshot, error) {
	if err := req.Validate(); err != nil {
		return nil, err
	}
	earliest := s.length()
	made, err := ask[brig.Snapshot](ctx, s, s.call("POST", "/snapshots", req))
	if err == nil {
		err = s.check(made.Receipt, earliest, receipt.Snapshot, func(r *receipt.Record) bool {
			return describes(r, made) && (req.MinimumKept != brig.KeptMemory || made.Kept == brig.KeptMemory)
		})
	}
	if err != nil {
		return nil, err
	}
	return made, nil
}

func (s *session) Pause(ctx context.Context) error {
	_, err := ask[brig.SessionInfo](ctx, s, s.call("POST", "/pause", nil))
	return err
}

func (s *session) Changes(ctx context.Context) ([]brig.FileChange, error) { return change.List(ctx, s) }
