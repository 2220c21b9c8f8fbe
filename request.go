package brig

import (
	"io"

	"github.com/brig-sandbox/brig/internal/base/dialogue"
	"github.com/brig-sandbox/brig/internal/base/spool"
)

// A Request is a program and everything that it may see. Set either Language and Code, or Argv.
type Request struct {
	// Language is a name or alias in any letter case, such as "python" or "C++".
	Language string `json:"language,omitempty"`
	Code     string `json:"code,omitempty"`
	// Args are the arguments that Code is run with.
	Args []string `json:"args,omitempty"`

	// Argv is a command. Argv[0] is looked up in the sandbox's PATH.
	Argv []string `json:"argv,omitempty"`

	// Cwd is the working directory, relative to /box or absolute. The default is /box.
	Cwd string `json:"cwd,omitempty"`
	// User, in a writable sandbox, is who runs the code: "root", another name, or as Docker writes it "33:33".
	User string `json:"user,omitempty"`

	// Image names an imported or built image. The default is the provider's own root.
	Image string `json:"image,omitempty"`
	// Writable lets the whole root take writes, in a private layer on disk.
	Writable bool `json:"writable,omitempty"`
	// Snapshot is the id of a snapshot to start from. It brings its own Image and Writable.
	Snapshot string `json:"snapshot,omitempty"`
	// Workspace is a directory of this machine that the code sees at /box. The code may change anything
	// there, and the directory stays untouched. A daemon takes one only if it is private.
	Workspace string `json:"workspace,omitempty"`
	// Changes asks for Result.Changes. A run's Workspace implies it. In a session it needs no program.
	Changes bool `json:"changes,omitempty"`

	// Files are written to /box.
	Files []File `json:"files,omitempty"`
	// Stdin is text input and StdinBytes is binary input. Set at most one of them and Live.Stdin.
	Stdin      string            `json:"stdin,omitempty"`
	StdinBytes []byte            `json:"stdin_base64,omitempty"`
	Env        map[string]string `json:"env,omitempty"`
	Limits     Limits            `json:"limits,omitzero"`

	// MinimumIsolation is the floor: behind a weaker wall nothing runs.
	MinimumIsolation Tier `json:"min_tier,omitempty"`
	// Strict refuses the request where a limit could only be sampled, or not enforced.
	Strict bool `json:"strict,omitempty"`
	// Cold forbids a warm interpreter, so that the usage includes the program's whole start.
	Cold bool `json:"cold,omitempty"`

	// Interpreter, for a cell, names a further set of variables in its session.
	Interpreter string `json:"interpreter,omitempty"`
	// Shell runs Bash code as a cell in a session's kept shell, which remembers its directory, variables and functions.
	Shell bool `json:"shell,omitempty"`
	// Interactive, for Session.Start, keeps stdin open for a Handle, makes the program wait while its output
	// is unread, and lets it call the session's grants.
	Interactive bool `json:"interactive,omitempty"`
	// Terminal runs a program on a terminal of the sandbox's own, which takes its input and all of its output.
	// For Session.Start it implies Interactive, but output that nobody waits for is dropped, the oldest first.
	Terminal *Terminal `json:"terminal,omitempty"`

	// Owner is the caller's own customer. It scopes sessions and templates, is the subject of
	// credentials, and fills {owner} in a grant's routes.
	Owner string `json:"owner,omitempty"`
	// Grants names the operator's grants that the code may call.
	Grants []string `json:"grants,omitempty"`
	// Networks names the operator's networks that the code may use. Without any it has only its own loopback.
	Networks []string `json:"networks,omitempty"`
	// Collect lists the files to return, as globs relative to /box; ** crosses directories, and
	// \x80 to \xff stand for those bytes.
	Collect []string `json:"collect,omitempty"`
	// Nonce is copied into the receipt.
	Nonce string `json:"nonce,omitempty"`

	Live Live `json:"-"`
	// SpooledStdin stands in for Stdin inside brig's daemon; see Live.Spool.
	SpooledStdin *spool.Blob `json:"-"`
}

// Live connects a run to streams while it goes on. The Result still holds the output.
// Stdout, Stderr and Display are never called at the same time, nor after the run has returned.
// One that blocks holds up the program, and a write that fails ends the run with an error.
type Live struct {
	// Stdin is read as the program runs. A Read that is blocked when the run ends is abandoned.
	Stdin   io.Reader
	Stdout  io.Writer
	Stderr  io.Writer
	Display func(Display)

	// Peer is how packages judge and exam talk to a program. A wrapper passes it on.
	Peer dialogue.Peer
	// Spool is how brig's daemon keeps large content out of its memory, in the fields named Spooled.
	// For every other program it is nil, and so are they.
	Spool *spool.Spool
}

// A File goes into a sandbox or comes out of one.
type File struct {
	// Path is relative to /box, with forward slashes and no "..". It need not be UTF-8. A request may
	// also write "a" as "/box/a".
	Path string `json:"path" exact:"path_base64"`
	// Text or Bytes is the content. A Result always uses Bytes.
	Text       string `json:"text,omitempty"`
	Bytes      []byte `json:"base64,omitempty"`
	Executable bool   `json:"executable,omitempty"`
	// AfterCompile hides the file from the compiler, so that runs which differ only in such files
	// share one compilation.
	AfterCompile bool `json:"after_compile,omitempty"`
	// Spooled stands in for Text and Bytes inside brig's daemon; see Live.Spool.
	Spooled *spool.Blob `json:"-"`
}

// Content returns the file's bytes, whichever field holds them.
func (f File) Content() []byte { return either(f.Bytes, f.Text) }

func either(exact []byte, text string) []byte {
	if len(exact) > 0 {
		return exact
	}
	return []byte(text)
}
