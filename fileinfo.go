package brig

import (
	"time"
)

// FileInfo is an entry of a directory in a sandbox.
type FileInfo struct {
	Name string   `json:"name" exact:"name_base64"`
	Type FileType `json:"type"`
	Size int64    `json:"size"`
	// Mode holds the permission bits.
	Mode     uint32    `json:"mode"`
	Modified time.Time `json:"modified"`
	// Owner is "UID:GID", in a session that has Linux.
	Owner string `json:"owner,omitempty"`
	// Target, from Stat, is the absolute path that a link leads to. Nothing need be there.
	Target string `json:"target,omitempty"`
}

// A FileType is the kind of a directory's entry.
type FileType string

// The kinds of entry.
const (
	RegularFile FileType = "file"
	Directory   FileType = "directory"
	Symlink     FileType = "symlink"
	OtherFile   FileType = "other"
)
