package receipt

import "github.com/brig-sandbox/brig"

// VerifyLineage follows a fork back to its root. The receipts are those of the root's session up to a snapshot,
// then those of a session that started from that snapshot, and so on. The last session may still be open, or
// may be one run. An upload's receipt can be the root.
func (k *Keys) VerifyLineage(receipts []brig.Receipt) (all []*Record, err error) {
	if len(receipts) == 0 {
		return nil, invalid("there is no receipt")
	}
	for start := 0; start < len(receipts); start = len(all) {
		first, err := k.Open(&receipts[start])
		if err != nil {
			return nil, err
		}
		records := []*Record{first}
		if first.Session != nil {
			if records, err = k.VerifyOpenChain(receipts[start:k.endOfSession(receipts, start, first.Session.ID)]); err != nil {
				return nil, err
			}
		}
		switch from := first.StartedFrom(); {
		case start == 0 && from != nil:
			return nil, invalid("the first receipt starts from snapshot %.80q, whose receipts are missing", from.ID)
		case start > 0 && (from == nil || !from.MadeBy(all[start-1], &receipts[start-1])):
			return nil, invalid("receipt %d does not start from a snapshot that the one before it made", start+1)
		}
		all = append(all, records...)
	}
	return all, nil
}

// endOfSession stops at a receipt that does not open, for the caller to report.
func (k *Keys) endOfSession(receipts []brig.Receipt, end int, session string) int {
	for end++; end < len(receipts); end++ {
		if r, err := k.Open(&receipts[end]); err != nil || r.Session == nil || r.Session.ID != session {
			break
		}
	}
	return end
}

// StartedFrom returns the snapshot that the record's run or session started from, or nil.
func (r *Record) StartedFrom() *SnapshotRef {
	if r.Sandbox == nil {
		return nil
	}
	return r.Sandbox.Snapshot
}

// MadeBy reports whether a receipt, which says record, is the one that made the snapshot.
func (s *SnapshotRef) MadeBy(record *Record, signed *brig.Receipt) bool {
	made := record.Snapshot
	return record.Kind == Snapshot && record.Error == "" && made != nil && made.ID == s.ID && made.SHA256 == s.SHA256 && s.Parent == Digest(signed)
}
