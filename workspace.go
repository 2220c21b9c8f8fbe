package brig

// A FileChange is a difference between /box and what the sandbox started with. Like git, it knows files and
// links, and no directories.
type FileChange struct {
	Kind FileChangeKind `json:"kind"`
	// File is the path with its new content, or for a deleted one the path alone.
	File File `json:"file"`
	// Link says that the content is the target of a symbolic link.
	Link bool `json:"link,omitempty"`
	// Before is the SHA-256, in hex, of the content that was modified or deleted.
	Before string `json:"before_sha256,omitempty"`
	// Conflict says that the workspace's own file has changed too, since the sandbox started.
	Conflict bool `json:"conflict,omitempty"`
}

// A FileChangeKind says what became of a path.
type FileChangeKind string

// The kinds of FileChange.
const (
	Added    FileChangeKind = "added"
	Modified FileChangeKind = "modified"
	Deleted  FileChangeKind = "deleted"
)
