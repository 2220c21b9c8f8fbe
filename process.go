package brig

import (
	"io"

	"github.com/brig-sandbox/brig/internal/base/sealed"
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
	// Receipt is that of its start. Only Session.Start sets it.
	Receipt *Receipt `json:"receipt,omitempty"`
}

// A Handle is both ends of a background command. One goroutine may write while another waits.
type Handle interface {
	// Write sends input to a command that was started with Request.Interactive, and Close ends its input.
	io.WriteCloser
	// Signal sends a signal, by its Linux number, to the command's process group.
	Signal(signal int) error
	// Wait passes on the output that nobody has taken, as it comes, and returns when the command has ended.
	// A nil writer discards.
	Wait(stdout, stderr io.Writer) (*Process, error)

	sealed.Interface
}
