package language

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// A Toolchain is a language as one kind of box runs it. It is shared: do not change it.
type Toolchain struct {
	Language *Language
	// Command is the interpreter or compiler, as a path in the box.
	Command string
	// Builtin is set where brig's own JavaScript engine runs the code.
	Builtin bool
	// Mounts are host files and directories that must appear, read-only, in the box.
	Mounts []string
	// Path holds directories to put first in PATH.
	Path []string

	// version changes when a toolchain on the host is replaced. It is empty for any other.
	version string
	// judged is set where the code is a contest solution.
	judged bool
}

// systemPath is where a box looks for programs when no toolchain adds to its PATH.
var systemPath = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}

// BuiltIn returns the language as the built-in JavaScript engine runs it, for a provider that has nothing else.
func (l *Language) BuiltIn() (*Toolchain, error) {
	if l.builtin == nil {
		return nil, fault.Hint(fault.Refuse(brig.ErrUnsupported, "%s needs a Linux sandbox, and the built-in engine runs only JavaScript and TypeScript", l.Name),
			`"brig doctor" shows what the other providers need`)
	}
	return &Toolchain{Language: l, Builtin: true}, nil
}

// A LookPath finds a program, by a name or an absolute path, in a root file system other than the host's.
// It returns the program's path there, or an error that wraps fs.ErrNotExist.
type LookPath func(ctx context.Context, program string) (string, error)

// InRoot finds the language's toolchain in another root, which errors call by its description, such as
// `image "alpine"`. It remembers nothing.
func (l *Language) InRoot(ctx context.Context, description string, look LookPath) (*Toolchain, error) {
	for _, program := range l.candidates() {
		command, err := look(ctx, program)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		t := &Toolchain{Language: l, Command: command}
		if dir := path.Dir(command); !slices.Contains(systemPath, dir) {
			t.Path = []string{dir}
		}
		return t, nil
	}
	if l.mayBeBuiltIn() {
		return l.BuiltIn()
	}
	return nil, fault.Hint(fault.Refuse(brig.ErrUnsupported, "%s needs %s, which %s does not have", l.Name, l.wanted(), description),
		"use a root that has it, or set command in [languages.%s]", l.Name)
}

// Programs lists everything that InRoot may look for, so that a provider can find it all in one run.
func (s *Set) Programs() []string {
	var programs []string
	for _, l := range s.all {
		programs = append(programs, l.candidates()...)
	}
	slices.Sort(programs)
	return slices.Compact(programs)
}

// Set returns the set that the language belongs to.
func (l *Language) Set() *Set { return l.set }

// command is the configured one. TypeScript runs on JavaScript's unless it has its own.
func (l *Language) command() string {
	if l.Command == "" && l.builtin != nil {
		return l.set.byName["javascript"].Command
	}
	return l.Command
}

func (l *Language) candidates() []string {
	switch command := l.command(); command {
	case "":
		return l.programs
	case builtinCommand:
		return nil
	default:
		return []string{command}
	}
}

func (l *Language) wanted() string { return strings.Join(l.candidates(), " or ") }

// mayBeBuiltIn is false where the operator named a program: another must not quietly stand in for it.
func (l *Language) mayBeBuiltIn() bool {
	return l.builtin != nil && (l.command() == "" || l.command() == builtinCommand)
}

// SystemPath is the PATH of every sandbox, after its toolchain's own directories.
const SystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
