package brig

import (
	"io"

	"github.com/brig-sandbox/brig/internal/base/sealed"
)

// A Process is a background command in a session.
type Process struct {
	ID      int      `json:"id"`
	Argv    []string `json:"argv"`
	Running bool     `json:"running"`
	// Terminal is set where it has one. All of its output is then stdout.
	Terminal bool   `json:"terminal,omitempty"`
	ExitCode int    `json:"exit_code"`
	Signal   int    `json:"signal,omitempty"`
	Stdout   string `json:"stdout"`
	Stderr   string `json:"stderr"`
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
	// Resize changes the size of the command's terminal. On a terminal Close types Ctrl-D, and a later Wait
	// takes the place of an earlier one.
	Resize(size Terminal) error
	// Wait passes on the output that nobody has taken, as it comes, and returns when the command has ended.
	// A nil writer discards.
	Wait(stdout, stderr io.Writer) (*Process, error)

	sealed.Interface
}

// A Terminal is the size of a terminal, in characters. Zero takes 80 by 24.
type Terminal struct {
	Cols int `json:"cols"`
	Rows int `json:"rows"`
}

// Validate refuses a size that no terminal has.
func (t Terminal) Validate() error {
	if min(t.Cols, t.Rows) < 0 || max(t.Cols, t.Rows) > 10_000 {
		return invalid("a terminal has from 1 to 10000 cols and rows")
	}
	return nil
}
