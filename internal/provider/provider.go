// Package provider is the contract between the engine and the things that build walls.
//
// A provider probes, and starts boxes. Validation, the floor, output limits and receipts belong to the
// engine, and no provider repeats them.
package provider

import (
	"context"
	"io"
	"io/fs"
	"net"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/language"
	"github.com/brig-sandbox/brig/internal/meter"
)

// A Provider builds one kind of wall. Making one costs nothing; the work starts with its methods.
type Provider interface {
	Name() string
	Capabilities() Capabilities

	// Probe makes a real throwaway run, and reports what it showed. Its error names the fix.
	// A provider must work without having been probed, because evidence may come from a cache.
	Probe(ctx context.Context) (Evidence, error)
	// Identity changes whenever earlier evidence may have stopped being true, short of a reboot or
	// another brig binary. The empty string forbids caching.
	Identity() string

	// Toolchain says how this provider's boxes run a language, or returns ErrUnsupported with the fix.
	Toolchain(ctx context.Context, lang *language.Language) (*language.Toolchain, error)

	// Start returns a box that nobody has used. The box outlives ctx. With Spec.Kept it is a KeptBox.
	Start(ctx context.Context, spec Spec) (Box, error)

	// Close returns once everything that the provider made is gone. Its boxes are closed first.
	Close() error
}

// Capabilities are what a provider's boxes can carry. The engine refuses the rest as unsupported.
type Capabilities struct {
	Commands bool // Request.Argv
	Linux    bool // a Linux system inside: processes, signals, a shell, loopback
	Sessions bool
	Grants   bool
	// Paid is set where a box costs money, so that none is started ahead.
	Paid bool
}

// Evidence is what a probe established.
type Evidence struct {
	Tier  brig.Tier         `json:"tier"`
	Facts map[string]string `json:"facts"`
	// Enforced covers cpu, memory, processes and disk. The engine adds wall and output.
	Enforced map[brig.Limit]brig.Enforcement `json:"enforced"`
	// Advice names what would make this provider stronger on this machine.
	Advice []string `json:"advice,omitempty"`
}

// A Spec is what is fixed when a box starts.
type Spec struct {
	// Limits has its defaults filled in. The box applies all but the times and the output limits.
	Limits brig.Limits
	// Mounts are the host paths that the toolchains need, to appear read-only at the same paths.
	Mounts []string
	// Kept asks for a KeptBox. Any other box runs one command, and everything in it dies with that command.
	Kept bool
	// Agent asks a provider with Linux inside for a box that is a meter.Meter and has Command.Channel.
	Agent bool
	// Grants are reachable in the box, the i'th at GrantURL(i).
	Grants []string
	// Serve answers HTTP on a connection that the code made to a grant, and closes it.
	Serve func(grant string, conn net.Conn)
}

// A Box is one sandbox. Paths are clean and relative to /box; a box that is kept or has grants also takes
// absolute ones. Errors about files wrap fs.ErrNotExist, ErrNotRegular, ErrNotDirectory or ErrDiskFull.
type Box interface {
	// WriteFile creates or replaces a file, and its directories.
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
}

// A KeptBox runs many commands, also at once.
type KeptBox interface {
	Box
	meter.Meter
	Stat(ctx context.Context, path string) (brig.FileInfo, error)
	MakeDir(ctx context.Context, path string) error
	Move(ctx context.Context, from, to string) error
	Remove(ctx context.Context, path string) error
}

// A Command is a program to start in a box.
type Command struct {
	// Argv[0] is looked up in the PATH of Env.
	Argv []string
	// Builtin runs brig's own executable in the role that Argv[0] names.
	Builtin bool
	// Env is the whole environment.
	Env []string
	// Dir defaults to /box.
	Dir string

	// A nil Stdin is empty. A Read that is blocked when the command ends is abandoned.
	Stdin io.Reader
	// StdinFile says that all of Stdin is at hand, and asks for a regular file where the box can give one.
	StdinFile bool
	// Stdout and Stderr are never nil. After a failed Write the rest of that stream is discarded.
	Stdout, Stderr io.Writer
	// Channel, in a kept box, is joined to the program's descriptor 3.
	Channel io.ReadWriteCloser

	// CPU and Wall kill the command, and are reported in Exit.Hit. Zero is no limit.
	CPU, Wall time.Duration
}

// A Process is a started command.
type Process interface {
	// Signal sends a signal, by its Linux number, to the command's process group.
	Signal(signal int) error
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

// A Forker is a provider that can make boxes by forking one Python interpreter.
type Forker interface {
	// Template starts the interpreter that cmd names, with one more argument: Python source that it must
	// execute once its modules are loaded. That source returns only in a child, which is then confined as
	// any program is, and has its channel on descriptor 3. An error means that this host cannot fork.
	Template(ctx context.Context, spec Spec, cmd Command) (Template, error)
}

// A Template is an interpreter that has never seen a request.
type Template interface {
	// Fork returns a box whose interpreter has written one byte to its channel. The box's Start takes only
	// the streams and limits from its Command, and writes Argv[0] to that channel.
	Fork(ctx context.Context) (Box, error)
	MemoryBytes() int64
	// Close ends the template. Its boxes go on.
	Close()
}
