package runtimes

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// SaveTime is how long a runtime may take over a checkpoint.
const SaveTime = 10 * time.Minute

// A Runtime lists all that must be the same where a checkpoint is restored.
type Runtime []string

// checkpointFormat changes whenever a checkpoint's files do.
const checkpointFormat = "1"

// NewRuntime starts the list.
func NewRuntime(provider string) Runtime {
	return Runtime{"provider=" + provider, "format=" + checkpointFormat}
}

// With adds a thing, by a digest of its description.
func (r Runtime) With(name string, description ...any) Runtime {
	return append(r, fmt.Sprintf("%s=%.8x", name, sha256.Sum256(fmt.Appendln(nil, description...))))
}

func (r Runtime) String() string { return strings.Join(r, " ") }

// admit returns an error that names the first difference from the runtime that saved a checkpoint.
func (r Runtime) admit(saved string) error {
	for _, part := range r {
		if !slices.Contains(strings.Fields(saved), part) {
			name, _, _ := strings.Cut(part, "=")
			return fmt.Errorf("%w: it was saved with another %s", provider.ErrCannotRestore, name)
		}
	}
	return nil
}

// A Build is a file as it was when a sandbox started from it. An upgrade may have replaced it since.
type Build struct{ name, stamp string }

// BuildOf looks at a file, without reading it.
func BuildOf(name string) Build { return Build{name, Stamp(name)} }

var digests sync.Map // of each Build, a func() string

// String is equal for equal contents. A file that was replaced before it had been read equals no other.
func (b Build) String() string {
	digest, _ := digests.LoadOrStore(b, sync.OnceValue(func() string {
		f, err := os.Open(b.name)
		if err != nil {
			return b.stamp
		}
		defer f.Close()
		hash := sha256.New()
		if _, err := io.Copy(hash, f); err != nil || Stamp(b.name) != b.stamp {
			return b.stamp
		}
		return fmt.Sprintf("%x", hash.Sum(nil))
	}))
	return digest.(func() string)()
}

// Processor describes the features of this machine's processor, of which running code has chosen what to use.
var Processor = sync.OnceValue(func() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(info)) {
		if strings.HasPrefix(line, "flags") || strings.HasPrefix(line, "Features") {
			return line
		}
	}
	return ""
})

// A Note is what a provider keeps beside its runtime's files.
type Note struct {
	Levels
	// Files describes the host's files that the sandbox had open, which are not in the checkpoint.
	Files map[string]string `json:"files,omitempty"`
}

const noteFile = "note.json"

// Write puts the note in a checkpoint's directory.
func (n Note) Write(dir string) error {
	text, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, noteFile), text, 0o600)
}

// Open returns the note of a checkpoint that this runtime can restore.
func (r Runtime) Open(from provider.Restore) (n Note, err error) {
	if err := r.admit(from.Runtime); err != nil {
		return n, err
	}
	text, err := os.ReadFile(filepath.Join(from.Dir, noteFile))
	if err == nil {
		err = json.Unmarshal(text, &n)
	}
	return n, err
}

// StartError is the error of Provider.Start. A checkpoint that fails to start for any reason of its own cannot
// be restored.
func StartError(ctx context.Context, spec provider.Spec, err error) error {
	switch {
	case spec.Restore.Dir == "" || ctx.Err() != nil:
		return Unready(err)
	case errors.Is(err, provider.ErrCannotRestore):
		return err
	}
	return fmt.Errorf("%w: %w", provider.ErrCannotRestore, err)
}
