package brig

import (
	"github.com/brig-sandbox/brig/internal/base/sealed"
)

// A Watcher reports what happens in a directory.
type Watcher interface {
	// Next waits for an event. Once the directory has been removed or renamed, the error is ErrNotFound.
	Next() (FileEvent, error)
	// Close ends the watch, and a Next that is waiting.
	Close() error

	sealed.Interface
}

// A FileEvent is something that happened in a watched directory.
type FileEvent struct {
	Kind FileEventKind `json:"kind"`
	// Path is relative to that directory. An overflow has none.
	Path      string `json:"path" exact:"path_base64"`
	Directory bool   `json:"directory,omitempty"`
}

// A FileEventKind says what happened. Later releases may add kinds.
type FileEventKind string

// The kinds of event.
const (
	FileCreated FileEventKind = "create"
	FileWritten FileEventKind = "write"
	FileRemoved FileEventKind = "remove"
	// FileRenamed has the old name. The new one, if it is watched, follows as FileCreated.
	FileRenamed FileEventKind = "rename"
	// FileChmod is a change of mode, owner or times.
	FileChmod FileEventKind = "chmod"
	// FileOverflow says that events were lost, so that the directory must be listed again.
	FileOverflow FileEventKind = "overflow"
)
