// Package brig is the vocabulary of a sandbox for untrusted code.
//
// A [Runner] takes a [Request] and returns a [Result], which names the [Tier] of the wall that stood
// around the code. Package local has a Runner that works inside your process, and package client has one
// that calls a daemon. A [Session] keeps its files and variables between calls. Packages judge and exam
// grade programs on any Runner, and package receipt verifies what a Runner signed.
//
// What the code did is a result, with a [Status]. An error means that brig did not do its job; it is an
// [*Error], and [NothingRan] tells whether the request is safe to send again.
package brig

import (
	"context"
	"io"

	"github.com/brig-sandbox/brig/internal/base/sealed"
)

// A Runner runs untrusted code. It is safe for concurrent use.
//
// Later releases may add methods, so wrap a Runner by embedding it. A wrapper's Run sees the runs of a
// judgement or an exam only where they are local: a client sends the whole of it through Grade.
type Runner interface {
	// Run runs one request in a sandbox that nobody has used, and destroys the sandbox.
	// Cancelling ctx kills everything in it.
	Run(ctx context.Context, req Request) (*Result, error)

	// OpenSession starts a sandbox that keeps its files and interpreters between calls.
	OpenSession(ctx context.Context, req SessionRequest) (Session, error)

	// Session finds a live or paused session. Another caller's or owner's is ErrNotFound.
	Session(ctx context.Context, id, owner string) (Session, error)
	// Sessions lists the caller's live and paused sessions, of every owner, the oldest first. With an admin's
	// token it lists every caller's, and only the admin's own have their labels.
	Sessions(ctx context.Context) ([]SessionInfo, error)

	// Snapshots lists the caller's snapshots that have this owner, the oldest first.
	Snapshots(ctx context.Context, owner string) ([]Snapshot, error)
	// SnapshotReceipts returns the receipts that lead to a snapshot: the chain of each session up to the
	// snapshot that the next one started from, the root's first.
	SnapshotReceipts(ctx context.Context, id, owner string) ([]Receipt, error)
	// RemoveSnapshot deletes a snapshot. What has started from it goes on.
	RemoveSnapshot(ctx context.Context, id, owner string) error
	// Upload makes a snapshot whose /box is a tar archive's tree, such as workspace.Pack writes. It goes with any image.
	Upload(ctx context.Context, owner string, tree io.Reader) (*Snapshot, error)

	// Grade carries out a judgement or an exam beside the sandboxes. Call it through judge.Run and exam.Run.
	Grade(ctx context.Context, g Grading) error

	// Info reports what this Runner can run, and behind which walls.
	Info(ctx context.Context) (*Info, error)

	// Close releases the Runner and destroys the sandboxes that this process holds.
	Close() error

	sealed.Interface
}

// A Grading is a judgement or an exam. Only packages judge and exam make one.
type Grading interface{ sealed.Interface }
