package provider

import (
	"context"
	"errors"
)

// ErrCannotRestore is in Start's error where this runtime, or a spec with other limits, grants, networks or
// mounts, cannot resume a checkpoint.
var ErrCannotRestore = errors.New("the saved memory cannot be restored here")

// A Restore names what Box.Checkpoint saved and returned. Any number of boxes may start from it at once, and
// none changes Dir or needs it once Start has returned.
type Restore struct{ Dir, Runtime string }

// A Checkpointer is the part of a Box that needs Capabilities.Memory. Without that, its errors are
// errors.ErrUnsupported.
//
// In a restored box the code's processes are stopped. The caller adopts the commands that it wants, and then
// calls Thaw. Connections that led out of the box have been closed.
type Checkpointer interface {
	// Checkpoint saves the box's memory and processes as files in dir, which exists. The box goes on, with its
	// commands, streams and meters undisturbed, also after an error. whileFrozen, if set, runs while none of the
	// code's processes can, and may make calls on the box's files, so that those and the memory are of one
	// moment. By then all output has been written to writers that take it promptly. runtime names what can
	// restore it.
	Checkpoint(ctx context.Context, dir string, whileFrozen func() error) (runtime string, err error)
	// Adopt joins a command that was running at the checkpoint to the Stdin, Stdout, Stderr and Channel of cmd,
	// under its CPU and Wall. Where the command had no such stream, that of cmd is left unused. If the command
	// has ended, the Process reports how. The error wraps fs.ErrNotExist if the box has no such command, or
	// no longer keeps it for adoption.
	Adopt(ctx context.Context, id uint32, cmd Command) (Process, error)
	// Thaw lets a restored box's processes go on, except those that were stopped before the checkpoint. Commands
	// that have not been adopted go on too: their input ends, and their output is thrown away.
	Thaw(ctx context.Context) error
}

// NoCheckpoints is embedded in a box that is no Checkpointer.
type NoCheckpoints struct{}

func (NoCheckpoints) Checkpoint(context.Context, string, func() error) (string, error) {
	return "", errors.ErrUnsupported
}

func (NoCheckpoints) Adopt(context.Context, uint32, Command) (Process, error) {
	return nil, errors.ErrUnsupported
}

func (NoCheckpoints) Thaw(context.Context) error { return errors.ErrUnsupported }
