package brig

import (
	"time"
	"unicode/utf8"
)

// A Kept says how much of a session a snapshot holds.
type Kept string

// What a snapshot may keep, the lesser first.
const (
	KeptFiles  Kept = "files"  // all that the code wrote, with modes and links
	KeptMemory Kept = "memory" // its variables and background processes too
)

// A SnapshotRequest asks for a snapshot.
type SnapshotRequest struct {
	// MinimumKept is a floor: where less can be kept, nothing is made. The default is KeptFiles.
	MinimumKept Kept `json:"min_kept,omitempty"`
	// Name is a label. It need not be unique.
	Name string `json:"name,omitempty"`
	// Labels are the caller's own notes.
	Labels map[string]string `json:"labels,omitempty"`
	// FilesOnly leaves the memory out.
	FilesOnly bool `json:"files_only,omitempty"`
}

// A Snapshot is a state that runs and sessions can start from. It never changes.
type Snapshot struct {
	ID    string `json:"id"`
	Name  string `json:"name,omitempty"`
	Owner string `json:"owner,omitempty"`
	Kept  Kept   `json:"kept"`
	// Bytes is what it adds to the snapshot that its session started from, and counts against the quota.
	Bytes int64 `json:"bytes"`
	// SHA256 covers all that it holds. Receipts name it by this too.
	SHA256 string `json:"sha256"`
	// Image and Writable are those of its session, and of whatever starts from it.
	Image    string    `json:"image,omitempty"`
	Writable bool      `json:"writable,omitempty"`
	Created  time.Time `json:"created"`
	Expires  time.Time `json:"expires"`
	// Labels are those of its request.
	Labels map[string]string `json:"labels,omitempty"`
	// Receipt is a link in its session's chain. A listing leaves it out.
	Receipt *Receipt `json:"receipt,omitempty"`
}

// Validate reports what makes the request malformed on any Runner. Session.Snapshot calls it for you.
func (r SnapshotRequest) Validate() error {
	switch {
	case r.MinimumKept != "" && r.MinimumKept != KeptFiles && r.MinimumKept != KeptMemory:
		return invalid("min_kept is %.80q: use %q or %q", r.MinimumKept, KeptFiles, KeptMemory)
	case len(r.Name) > maxLabelBytes || !utf8.ValidString(r.Name):
		return invalid("a snapshot's name must be UTF-8 of at most %d bytes", maxLabelBytes)
	case r.FilesOnly && r.MinimumKept == KeptMemory:
		return invalid("files_only leaves out the memory that min_kept asks for")
	}
	return validateLabels(r.Labels)
}
