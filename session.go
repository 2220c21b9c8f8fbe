package brig

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"time"

	"github.com/brig-sandbox/brig/internal/base/sealed"
)

// A SessionRequest opens a session.
type SessionRequest struct {
	Limits           Limits   `json:"limits,omitzero"`
	MinimumIsolation Tier     `json:"min_tier,omitempty"`
	Strict           bool     `json:"strict,omitempty"`
	Grants           []string `json:"grants,omitempty"`
	Owner            string   `json:"owner,omitempty"`
	// These are as in a Request, and hold for all of the session's calls.
	Networks  []string `json:"networks,omitempty"`
	Image     string   `json:"image,omitempty"`
	Writable  bool     `json:"writable,omitempty"`
	Snapshot  string   `json:"snapshot,omitempty"`
	Workspace string   `json:"workspace,omitempty"`
	// Persist makes an idle session pause instead of ending. Its next call resumes it.
	Persist bool `json:"persist,omitempty"`
	// Idle and Lifetime destroy the session; zero takes the operator's default.
	Idle     time.Duration `json:"idle_ms,omitempty"`
	Lifetime time.Duration `json:"lifetime_ms,omitempty"`
	// Key finds the live session of this caller, owner and key again, if there is one.
	Key string `json:"key,omitempty"`
	// Labels are the caller's own notes, which the code never sees. A pause keeps them.
	Labels map[string]string `json:"labels,omitempty"`
	Pauses PausePolicy       `json:"pauses,omitzero"`

	unknown string // as in Limits
}

type plainSessionRequest SessionRequest

type sessionRequestJSON struct {
	Idle     float64 `json:"idle_ms,omitempty"`
	Lifetime float64 `json:"lifetime_ms,omitempty"`
	plainSessionRequest
}

// MarshalJSON writes times in milliseconds.
func (r SessionRequest) MarshalJSON() ([]byte, error) {
	return json.Marshal(sessionRequestJSON{millis(r.Idle), millis(r.Lifetime), plainSessionRequest(r)})
}

// UnmarshalJSON reads times in milliseconds.
func (r *SessionRequest) UnmarshalJSON(data []byte) error {
	var j sessionRequestJSON
	unknown, err := decodeNotingUnknown(data, &j)
	*r = SessionRequest(j.plainSessionRequest)
	r.Idle, r.Lifetime, r.unknown = duration(j.Idle), duration(j.Lifetime), unknown
	return err
}

// Validate reports what makes the request malformed on any Runner. OpenSession calls it for you.
func (r SessionRequest) Validate() error {
	switch {
	case r.unknown != "":
		return invalid("%s", r.unknown)
	case r.Idle < 0 || r.Lifetime < 0:
		return invalid("idle_ms or lifetime_ms is negative: use zero for the default")
	case len(r.Key) > maxLabelBytes:
		return invalid("a session's key may have %d bytes", maxLabelBytes)
	}
	if err := (SessionUpdate{Labels: r.Labels, Pauses: &r.Pauses}).Validate(); err != nil {
		return err
	}
	return Request{
		Language: "any", Limits: r.Limits, MinimumIsolation: r.MinimumIsolation, Owner: r.Owner,
		Image: r.Image, Snapshot: r.Snapshot, Workspace: r.Workspace,
	}.Validate()
}

// A Session is a sandbox that keeps its files and interpreters between calls. Its runs execute one at a
// time, and earlier code can affect later code. A path is relative to /box, or absolute. Once the session has
// ended, every method but Info, Receipts and Close returns ErrNotFound.
//
// Later releases may add methods, so wrap a Session by embedding it.
type Session interface {
	ID() string
	Tier() Tier
	// Info describes the session as it is now.
	Info(ctx context.Context) (*SessionInfo, error)
	// SetLifetime makes the session end so long from now, within the operator's ceiling.
	SetLifetime(ctx context.Context, left time.Duration) error
	// Update changes its labels, or how it pauses.
	Update(ctx context.Context, u SessionUpdate) error

	// Run runs Python, JavaScript or TypeScript as a cell in a kept interpreter, as it does Bash with
	// Request.Shell. Anything else, or code with Request.Cold, runs as a program beside it. Cancelling ctx
	// interrupts a cell and keeps its variables.
	Run(ctx context.Context, req Request) (*Result, error)
	// Reset ends an interpreter, even in the middle of a cell, and says how the next of its name starts.
	Reset(ctx context.Context, next Interpreter) (*Receipt, error)

	// ReadFile opens a regular file. For a directory the error is ErrInvalidRequest.
	ReadFile(ctx context.Context, path string) (io.ReadCloser, error)
	// List returns a directory's entries. For anything else the error is ErrInvalidRequest.
	List(ctx context.Context, path string) ([]FileInfo, error)
	// Stat describes a file, or a link itself.
	Stat(ctx context.Context, path string) (*FileInfo, error)
	// Watch reports what happens in a directory from its return until ctx ends, and if recursive, in all beneath it.
	Watch(ctx context.Context, path string, recursive bool) (Watcher, error)

	// Apply makes a change, and returns its receipt. The next five methods are its short forms.
	Apply(ctx context.Context, c Change) (*Receipt, error)
	// WriteFile creates a file and its directories, or writes into the file that is there. A Read that is
	// blocked when ctx or the session ends is abandoned.
	WriteFile(ctx context.Context, path string, content io.Reader) error
	// MakeDir makes a directory, and its parents.
	MakeDir(ctx context.Context, path string) error
	// Move renames a file or a directory, and makes the new name's parents.
	Move(ctx context.Context, from, to string) error
	// Remove deletes a file, or a directory with all that it holds.
	Remove(ctx context.Context, path string) error
	// Signal sends a signal, by its Linux number, to a background command's process group.
	Signal(ctx context.Context, id, signal int) error

	// Start starts a program in the background. It has only the time limits that the request names.
	Start(ctx context.Context, req Request) (*Process, error)
	// Attach returns a handle on a background command. Ending ctx lets go of the command, which runs on.
	Attach(ctx context.Context, id int) Handle
	// Processes lists the background commands, without their output.
	Processes(ctx context.Context) ([]Process, error)
	// ReadProcess returns a background command's state, and the output that nobody has taken yet.
	ReadProcess(ctx context.Context, id int) (*Process, error)

	// Dial connects to a TCP port on the sandbox's loopback, or returns ErrPortClosed. As with a net.Dialer, ctx
	// does not bound the connection, which has a CloseWrite method. The session is not idle until that is closed.
	Dial(ctx context.Context, port int) (net.Conn, error)
	// Link returns a URL by which anyone can reach the HTTP server on a port for so long; zero is an hour. It needs
	// a daemon that listens for ports.
	Link(ctx context.Context, port int, lifetime time.Duration) (*PortLink, error)

	// Changes says how /box differs from the workspace or snapshot that the session started with. It is short
	// for a Run that asks for Changes and names no program.
	Changes(ctx context.Context) ([]FileChange, error)
	// Snapshot saves the session between two runs, and keeps as much as its provider can. The session goes on.
	Snapshot(ctx context.Context, req SnapshotRequest) (*Snapshot, error)
	// Pause saves the session and destroys its sandbox. Any call but Info, Receipts and Close resumes it.
	Pause(ctx context.Context) error

	// Receipts returns the chain so far. It works for a while after the session's end.
	Receipts(ctx context.Context) ([]Receipt, error)
	// Close destroys the sandbox, and returns the receipt that ends the chain.
	Close(ctx context.Context) (*Receipt, error)

	sealed.Interface
}

// SessionInfo describes a session.
type SessionInfo struct {
	ID     string       `json:"id"`
	Caller string       `json:"caller"`
	Tier   Tier         `json:"tier"`
	State  SessionState `json:"state"`
	Limits Limits       `json:"limits"`
	// Deadline is the end of its lifetime.
	Opened   time.Time `json:"opened"`
	Deadline time.Time `json:"deadline"`
	// These are as it was opened. A fork that names the same grants and networks can have its memory.
	Grants   []string `json:"grants,omitempty"`
	Networks []string `json:"networks,omitempty"`
	Image    string   `json:"image,omitempty"`
	Writable bool     `json:"writable,omitempty"`
	Persist  bool     `json:"persist,omitempty"`
	// Restored is what it got back when it started from a snapshot or last resumed, or if it is paused, what is saved.
	Restored Kept `json:"restored,omitempty"`
	// Keeps is the most that its snapshots and pauses can hold.
	Keeps Kept `json:"keeps,omitempty"`
	// Usage is set while it has a sandbox that is measured from outside: that sandbox's CPU time so far, and its memory now.
	Usage *Usage `json:"usage,omitempty"`

	Owner  string            `json:"owner,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	Pauses PausePolicy       `json:"pauses,omitzero"`
	// RetainedUntil is set while it is paused past its deadline, and is when it will be deleted.
	RetainedUntil time.Time `json:"retained_until,omitzero"`
	// Reason says in a word why it is paused or has ended, and Detail in a clause. The words are "requested", "closed",
	// "killed", "idle", "lifetime", "shutdown" and "revoked", and later releases may add more.
	Reason string    `json:"reason,omitempty"`
	Detail string    `json:"detail,omitempty"`
	Ended  time.Time `json:"ended,omitzero"`
}

// A SessionState says whether a session takes calls. Later releases may add states.
type SessionState string

// The states.
const (
	Running SessionState = "running"
	Paused  SessionState = "paused"
	Ended   SessionState = "ended"
)

// An Interpreter is one set of variables in a session. It starts with its first cell.
type Interpreter struct {
	// Name is what Request.Interpreter gives. Cells that name none use "python", "javascript" and "bash".
	Name string `json:"name"`
	// Cwd and Env are where it starts, and with which variables.
	Cwd string            `json:"cwd,omitempty"`
	Env map[string]string `json:"env,omitempty"`
	// Secrets names those of Env that a snapshot or a pause leaves out, unless it keeps the memory that holds them anyway.
	// After one, the cell that starts the interpreter gives them again, in its own Env.
	Secrets []string `json:"secrets,omitempty"`
}
