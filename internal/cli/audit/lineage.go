package audit

import (
	"slices"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/receipt"
)

// A link is a receipt with what it says.
type link struct {
	signed *brig.Receipt
	*receipt.Record
	// file numbers the file that it came from.
	file int
}

func (l link) digest() string { return receipt.Digest(l.signed) }

// An Origin is a snapshot that something started from.
type Origin struct {
	receipt.SnapshotRef
	// Followed says that the receipt which made it is here, and matches.
	Followed bool `json:"followed"`
}

// isParent reports whether something here started from the snapshot that l made.
func (a *audit) isParent(l link) bool {
	return l.Snapshot != nil && slices.ContainsFunc(a.Origins, func(o Origin) bool { return o.MadeBy(l.Record, l.signed) })
}

// note remembers the snapshot that a receipt made, or started from.
func (a *audit) note(l link) {
	if l.Kind == receipt.Snapshot && l.Snapshot != nil && l.Error == "" {
		a.made[l.Snapshot.ID] = append(a.made[l.Snapshot.ID], l)
	}
	if from := l.StartedFrom(); from != nil && !slices.ContainsFunc(a.Origins, func(o Origin) bool {
		return o.ID == from.ID && o.SHA256 == from.SHA256 && o.Parent == from.Parent
	}) {
		a.Origins = append(a.Origins, Origin{SnapshotRef: *from})
	}
}

// follow finds the receipt that made each origin. That receipt's own origin is among them, and so on to the root.
func (a *audit) follow(required bool) error {
	for i := range a.Origins {
		o := &a.Origins[i]
		for _, l := range a.made[o.ID] {
			if o.Followed = o.MadeBy(l.Record, l.signed); !o.Followed {
				return invalid("a sandbox started from snapshot %.80q, and the receipt here that made it is another than the one that it names", o.ID)
			}
		}
		if required && !o.Followed {
			return invalid("a sandbox started from snapshot %.80q, whose receipts are missing", o.ID)
		}
	}
	return nil
}

// checkResumes requires that a session went on from the very state in which it was paused.
func (a *audit) checkResumes(chain []*receipt.Record) error {
	var paused *receipt.SnapshotRef
	for n, r := range chain {
		switch r.Kind {
		case receipt.Pause:
			paused = r.Snapshot
		case receipt.Resume:
			if paused == nil || r.Snapshot == nil || r.Snapshot.ID != paused.ID || r.Snapshot.SHA256 != paused.SHA256 {
				return invalid("the session resumes, at sequence number %d, from another state than it was paused in", n)
			}
			paused = nil
			a.Resumes++
		}
	}
	return nil
}
