package provider

import (
	"errors"
	"io"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/dialogue"
)

// A Command is a program to start in a box.
type Command struct {
	// Argv[0] is looked up in the PATH of Env.
	Argv []string
	// Resume, for a box whose interpreter is already waiting, is sent to it in place of starting Argv.
	Resume string
	// Builtin runs brig's own executable in the role that Argv[0] names.
	Builtin bool
	// Env is the whole environment.
	Env []string
	// Dir defaults to /box.
	Dir string
	// User, in a writable box, is a name or a number, with a group after a colon if it has one. That user's HOME
	// and name are added to Env where it lacks them.
	User string

	// A nil Stdin is empty. A Read that is blocked when the command ends is abandoned.
	Stdin io.Reader
	// StdinFile says that all of Stdin is at hand, and asks for a regular file. The file is not the
	// code's memory, and making it is not the code's time.
	StdinFile bool
	// Stdout and Stderr are never nil. After a failed Write the rest of that stream is discarded.
	Stdout, Stderr io.Writer
	// Terminal, in a box with the agent, joins all three streams to a new terminal of that size. Its output comes
	// as Stdout, and the end of Stdin is typed as Ctrl-D.
	Terminal *brig.Terminal
	// Channel, in a kept box, is joined to the program's descriptor 3.
	Channel io.ReadWriteCloser
	// Side is set where Stdin and Stdout lead to another program. The provider gives it the box's meter, and
	// either joins it or tells it when the program closes its stdout.
	Side *dialogue.Side
	// Shortcut, if set, may be given a way around Stdin.
	Shortcut func(dialogue.TryWrite)
	// Waits, if set, may be given the Waited of a dialogue.Meter before Start returns.
	Waits func(func() (time.Duration, bool))
	// UntilOutputEnds, in a kept box, makes the command last until its descendants too have closed its
	// stdout and stderr, as a shell's $(...) does, or until it is signalled.
	UntilOutputEnds bool

	// CPU and Wall kill the command, and are reported in Exit.Hit. Zero is no limit.
	CPU, Wall time.Duration
}

// A Process is a started command.
type Process interface {
	// ID names the command to Box.Adopt. It is zero in a box that has no agent.
	ID() uint32
	// Signal sends a signal, by its Linux number, to the command's process group.
	Signal(signal int) error
	// Resize changes the size of the command's Terminal.
	Resize(size brig.Terminal) error
	// Kill ends the command and its descendants. It does not block.
	Kill()
	// Wait returns when the command has ended and its output has been written. Call it exactly once.
	// An error means that the outcome is unknown.
	Wait() (Exit, error)
}

// An Exit is how a command ended.
type Exit struct {
	Code   int
	Signal int
	Usage  brig.Usage
	// Hit lists the limits that were reached, whether or not they ended the command.
	Hit []brig.Limit
}

// NeverStarted is Wait's error where the box turned out, with certainty, not to have started the command.
type NeverStarted struct{ Err error }

func (e NeverStarted) Error() string { return e.Err.Error() }

// NoTerminal is embedded in a process that cannot have one.
type NoTerminal struct{}

func (NoTerminal) Resize(brig.Terminal) error { return errors.ErrUnsupported }
