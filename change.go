package brig

import (
	"io"
)

// A Change is something done to a session that has a receipt and no result.
type Change struct {
	Kind ChangeKind
	// Path is the file, and To its new name.
	Path, To string
	// Content is what is written. Executable adds those bits to the file's mode.
	Content    io.Reader
	Executable bool
	// Process is the background command that is sent Signal.
	Process, Signal int
}

// A ChangeKind is also the kind of the change's receipt.
type ChangeKind string

// The kinds of change.
const (
	ChangeWrite   ChangeKind = "write"
	ChangeMakeDir ChangeKind = "mkdir"
	ChangeMove    ChangeKind = "move"
	ChangeRemove  ChangeKind = "remove"
	ChangeSignal  ChangeKind = "signal"
)
