package brig

import (
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/brig-sandbox/brig/internal/sealed"
)

// A SessionRequest opens a session.
type SessionRequest struct {
	Limits           Limits   `json:"limits,omitzero"`
	MinimumIsolation Tier     `json:"min_tier,omitempty"`
	Strict           bool     `json:"strict,omitempty"`
	Grants           []string `json:"grants,omitempty"`
	Owner            string   `json:"owner,omitempty"`
	// Idle and Lifetime destroy the session; zero takes the operator's default.
	Idle     time.Duration `json:"idle_ms,omitempty"`
	Lifetime time.Duration `json:"lifetime_ms,omitempty"`
	// Key finds the live session of this caller, owner and key again, if there is one.
	Key string `json:"key,omitempty"`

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
		return invalid("%s: use limits, min_tier, strict, grants, owner, idle_ms, lifetime_ms or key", r.unknown)
	case r.Idle < 0 || r.Lifetime < 0:
		return invalid("idle_ms or lifetime_ms is negative: use zero for the default")
	case len(r.Key) > maxLabelBytes:
		return invalid("a session's key may have %d bytes", maxLabelBytes)
	}
	return Request{Language: "any", Limits: r.Limits, MinimumIsolation: r.MinimumIsolation, Owner: r.Owner}.Validate()
}

// A Session is a sandbox that keeps its files and interpreters between calls. Its runs execute one at a
// time, and earlier code can affect later code. Paths are relative to /box. Once it has ended, every method
// but Receipts and Close returns ErrNotFound.
//
// Later releases may add methods, so wrap a Session by embedding it.
type Session interface {
	ID() string
	Tier() Tier

	// Run runs Python, JavaScript or TypeScript as a cell in a kept interpreter, and anything else, or code
	// with Request.Cold, as a program beside it. Cancelling ctx interrupts a cell and keeps its variables.
	Run(ctx context.Context, req Request) (*Result, error)

	// WriteFile creates or replaces a file, and its directories. A Read that is blocked when ctx or the
	// session ends is abandoned.
	WriteFile(ctx context.Context, path string, content io.Reader) error
	// ReadFile opens a regular file. For a directory the error is ErrInvalidRequest.
	ReadFile(ctx context.Context, path string) (io.ReadCloser, error)
	// List returns a directory's entries. For anything else the error is ErrInvalidRequest.
	List(ctx context.Context, path string) ([]FileInfo, error)
	// Remove deletes a file, or a directory with all that it holds.
	Remove(ctx context.Context, path string) error

	// Start starts a program in the background. It has only the time limits that the request names.
	Start(ctx context.Context, req Request) (*Process, error)
	// Processes lists the background commands, without their output.
	Processes(ctx context.Context) ([]Process, error)
	// ReadProcess returns a background command's state, and its output since the last such call.
	ReadProcess(ctx context.Context, id int) (*Process, error)
	// Signal sends a signal, by its Linux number, to a background command's process group.
	Signal(ctx context.Context, id, signal int) error

	// Receipts returns the chain so far. It works for a while after the session's end.
	Receipts(ctx context.Context) ([]Receipt, error)
	// Close destroys the sandbox, and returns the receipt that ends the chain.
	Close(ctx context.Context) (*Receipt, error)

	sealed.Interface
}

// FileInfo is an entry of a directory in a sandbox.
type FileInfo struct {
	Name string   `json:"name"`
	Type FileType `json:"type"`
	Size int64    `json:"size"`
	// Mode holds the permission bits.
	Mode     uint32    `json:"mode"`
	Modified time.Time `json:"modified"`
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

// A Process is a background command in a session.
type Process struct {
	ID       int      `json:"id"`
	Argv     []string `json:"argv"`
	Running  bool     `json:"running"`
	ExitCode int      `json:"exit_code"`
	Signal   int      `json:"signal,omitempty"`
	Stdout   string   `json:"stdout"`
	Stderr   string   `json:"stderr"`
	// DroppedBytes counts output that was lost because nobody read it in time.
	DroppedBytes int64 `json:"dropped_bytes"`
}
