// Package provider is the contract between the engine and the things that build walls.
//
// A provider probes, and starts boxes. Validation, the floor, output limits and receipts belong to the
// engine, and no provider repeats them.
package provider

import (
	"context"
	"errors"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/store/image"
)

// A Provider builds one kind of wall. Making one costs nothing; the work starts with its methods.
type Provider interface {
	Name() string
	Capabilities() Capabilities

	// Probe makes a real throwaway run, and reports what it showed. Its error names the fix.
	// A provider must work without having been probed, because evidence may come from a cache.
	Probe(ctx context.Context) (Evidence, error)
	// ProbeWritable does so for a writable box, given what Probe showed.
	ProbeWritable(ctx context.Context, plain Evidence) (Evidence, error)
	// Identity changes whenever earlier evidence may have stopped being true, short of a reboot or
	// another brig binary. The empty string forbids caching.
	Identity() string

	// Root is the image that the operator has made this provider's default, and that Probe tries. Nil stands
	// for the provider's own root.
	Root() *image.Image
	// Toolchain says how a language runs in the provider's own root, or returns ErrUnsupported with the fix.
	Toolchain(ctx context.Context, lang *language.Language) (*language.Toolchain, error)

	// Start returns a box that nobody has used. The box outlives ctx.
	Start(ctx context.Context, spec Spec) (Box, error)

	// Template starts the Python that cmd names, with the files, and copies it. It adds one file at the path source,
	// which the interpreter must execute before it loads its modules, and whose fork() it calls after. That returns
	// None only in a copy, which is confined as any program is, and has its channel on descriptor 3. With no source
	// nothing is copied, and each box starts the command anew. An error means that there can be no such template here.
	Template(ctx context.Context, spec Spec, cmd Command, files []brig.File, source string) (Template, error)

	// Close returns once everything that the provider made is gone. Its boxes are closed first.
	Close() error
}

// Plain is embedded in a provider for what it may lack: another root, a writable one, and templates.
type Plain struct{}

func (Plain) Root() *image.Image { return nil }

func (Plain) ProbeWritable(context.Context, Evidence) (Evidence, error) {
	return Evidence{}, errors.ErrUnsupported
}

func (Plain) Template(context.Context, Spec, Command, []brig.File, string) (Template, error) {
	return nil, errors.ErrUnsupported
}

// A Template is an interpreter that has never seen a request.
type Template interface {
	// Fork returns a box whose interpreter has written one byte to its channel, and waits for Command.Resume.
	Fork(ctx context.Context) (Box, error)
	// Host starts a box of the template's spec with grants or a network added. Its one command, whatever that
	// names, is a copy of the interpreter, and needs a Channel.
	Host(ctx context.Context, spec Spec) (Box, error)
	MemoryBytes() int64
	// Close ends the template. Its boxes go on.
	Close()
}

// Capabilities are what a provider's boxes can carry. The engine refuses the rest as unsupported.
type Capabilities struct {
	Commands bool // Request.Argv
	Linux    bool // a Linux system inside: processes, signals, a shell, loopback
	Sessions bool
	Grants   bool
	Images   bool // any Spec.Root
	Writable bool
	HostRoot bool // its own root is the host's /usr
	Forks    bool // Provider.Template
	Memory   bool // Box.Checkpoint of a kept box, and Spec.Restore
	// Paid is set where a box costs money, so that none is started ahead.
	Paid bool
	// RuntimeBytes is how much of this host's memory the runtime around a box may hold beyond the memory limit.
	RuntimeBytes int64
	// DiskBesideMemory is set where a box's files are in this host's memory, and outside the memory limit.
	DiskBesideMemory bool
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
