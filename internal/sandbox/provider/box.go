package provider

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/boxpath"
	"github.com/brig-sandbox/brig/internal/jail/meter"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
)

// What every box with Linux inside looks like.
const (
	WorkDir = boxpath.Dir
	Path    = language.SystemPath
	// UID is the user and group id that the code sees.
	UID = 1000
)

// Errors about files in a box.
var (
	ErrNotRegular   = errors.New("not a regular file")
	ErrNotDirectory = errors.New("not a directory")
	ErrDiskFull     = errors.New("the sandbox's disk is full")
)

// A Box is one sandbox. Paths are clean and relative to /box; a box that is kept or has grants also takes
// absolute ones. Errors about files wrap fs.ErrNotExist, ErrNotRegular, ErrNotDirectory or ErrDiskFull.
type Box interface {
	// Read measures the box at any time in its life, also while a command runs. HeldBytes is zero only
	// where the box is on another machine.
	meter.Gauge
	// Source says on whose word that is.
	Source() brig.UsageSource

	// Ready waits until the box is built. No other method needs that to have been called.
	Ready() error
	// Gone is closed once the box has died, as gVisor's does when it runs out of memory.
	Gone() <-chan struct{}

	// WriteFile creates a file and its directories. In a kept box it writes into a file that is there,
	// through links, and adds only mode's executable bits to the file's own.
	WriteFile(ctx context.Context, path string, content io.Reader, mode fs.FileMode) error
	// ReadFile opens a regular file.
	ReadFile(ctx context.Context, path string) (io.ReadCloser, error)
	// List returns a directory's entries, sorted by name, without following links.
	List(ctx context.Context, path string) ([]brig.FileInfo, error)

	// Start starts a command. Its error says NothingRan only where that is certain. A program that
	// cannot be found or executed is no error: it exits with 127 or 126 and says why on stderr.
	Start(ctx context.Context, cmd Command) (Process, error)

	// Close kills everything in the box. It may be called twice, and may finish cleaning up later.
	Close() error

	Exporter

	// Only a kept box has the rest.

	// Yield, while true, gives the box's processes the CPU only as far as other boxes do not want it. It is
	// cheap, and does nothing to a box on another machine or one that has ended.
	Yield(yield bool)
	// SignalAll sends a signal, by its Linux number, to every process of the code. Where the box cannot, the
	// error is errors.ErrUnsupported.
	SignalAll(ctx context.Context, signal int) error
	Stat(ctx context.Context, path string) (brig.FileInfo, error)
	// Resolve returns the absolute path that a path's links lead to. Nothing need be there.
	Resolve(ctx context.Context, path string) (string, error)
	MakeDir(ctx context.Context, path string) error
	Move(ctx context.Context, from, to string) error
	Remove(ctx context.Context, path string) error
	Checkpointer
	Reacher
}

// OneCommand is embedded in a box that is never kept.
type OneCommand struct {
	NoCheckpoints
	NoReach
}

func (OneCommand) Gone() <-chan struct{}                           { return nil }
func (OneCommand) Yield(bool)                                      {}
func (OneCommand) SignalAll(context.Context, int) error            { return errors.ErrUnsupported }
func (OneCommand) MakeDir(context.Context, string) error           { return errors.ErrUnsupported }
func (OneCommand) Move(context.Context, string, string) error      { return errors.ErrUnsupported }
func (OneCommand) Remove(context.Context, string) error            { return errors.ErrUnsupported }
func (OneCommand) Resolve(context.Context, string) (string, error) { return "", errors.ErrUnsupported }

func (OneCommand) Stat(context.Context, string) (brig.FileInfo, error) {
	return brig.FileInfo{}, errors.ErrUnsupported
}
