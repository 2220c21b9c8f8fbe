package brig

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/brig-sandbox/brig/internal/base/boxpath"
)

// What one request may hold, whatever the operator allows.
const (
	maxFiles        = 10_000
	maxPathBytes    = 1024
	maxNameBytes    = 255
	maxCommandBytes = 96 << 10 // arguments and environment together
	maxLabelBytes   = 1024     // the owner, and the nonce
	maxPatterns     = 100
)

// Validate reports what makes the request malformed on any Runner. Run calls it for you.
func (r Request) Validate() error {
	for _, check := range []func() error{r.checkProgram, r.checkCommand, r.checkFiles, r.checkLabels, r.Limits.check} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (r Request) checkProgram() error {
	switch {
	case len(r.Argv) > 0 && (r.Language != "" || r.Code != "" || len(r.Args) > 0):
		return invalid("argv cannot be combined with language, code or args")
	case len(r.Argv) > 0 && r.Argv[0] == "":
		return invalid("argv[0] is empty: name a program")
	case r.Shell && (r.Language == "" || r.Cold || r.Terminal != nil):
		return invalid("shell is for bash code, and cannot be combined with argv, cold or terminal")
	case r.Snapshot != "" && r.Workspace != "":
		return invalid("snapshot and workspace both say what /box holds: use one")
	case len(r.Argv) == 0 && r.Language == "" && (!r.Changes || r.Code != ""):
		return invalid("there is nothing to run: give language and code, or argv")
	case several(r.Stdin != "", len(r.StdinBytes) > 0, r.SpooledStdin != nil, r.Live.Stdin != nil):
		return invalid("stdin is given twice: use one of stdin, stdin_base64 and a live stream")
	case r.MinimumIsolation < TierNone || r.MinimumIsolation > TierVM:
		return invalid("unknown tier %d: use process, container, kernel or vm", int(r.MinimumIsolation))
	}
	return nil
}

func several(given ...bool) bool {
	return slices.Contains(given[slices.Index(given, true)+1:], true)
}

func (r Request) checkCommand() error {
	if r.Terminal != nil {
		if err := r.Terminal.Validate(); err != nil {
			return err
		}
	}
	words := slices.Concat(r.Argv, r.Args)
	for name, value := range r.Env {
		if name == "" || strings.Contains(name, "=") {
			return invalid("%.80q is not the name of an environment variable", name)
		}
		words = append(words, name+"="+value)
	}
	const overhead = 9 // a terminator and a pointer
	size := 0
	for _, word := range words {
		if strings.ContainsRune(word, 0) || !utf8.ValidString(word) {
			return invalid("the argument or variable %.80q holds a NUL byte or is not UTF-8: pass it in a file", word)
		}
		size += len(word) + overhead
	}
	if size > maxCommandBytes {
		return tooLarge("arguments and environment take %d bytes and the limit is %d: pass data in a file", size, maxCommandBytes)
	}
	return nil
}

func (r Request) checkFiles() error {
	if len(r.Files) > maxFiles {
		return tooLarge("there are %d files and the limit is %d: send an archive", len(r.Files), maxFiles)
	}
	seen := make(map[string]bool, len(r.Files))
	for _, f := range r.Files {
		if err := checkPath("file", f.Path); err != nil {
			return err
		}
		if several(f.Text != "", len(f.Bytes) > 0, f.Spooled != nil) {
			return invalid("file %q has both text and base64: use one", f.Path)
		}
		name := path.Clean(boxpath.Relative(f.Path))
		if seen[name] {
			return invalid("file %q is given twice", f.Path)
		}
		seen[name] = true
	}
	for _, f := range r.Files {
		for dir := path.Dir(boxpath.Relative(f.Path)); dir != "."; dir = path.Dir(dir) {
			if seen[dir] {
				return invalid("%q is both a file and the directory of %q", dir, f.Path)
			}
		}
	}
	if len(r.Collect) > maxPatterns {
		return tooLarge("there are %d patterns to collect and the limit is %d", len(r.Collect), maxPatterns)
	}
	for _, pattern := range r.Collect {
		if err := checkPath("pattern", boxpath.UnescapeGlob(pattern)); err != nil {
			return err
		}
		if _, err := path.Match(boxpath.Matchable(pattern), ""); err != nil {
			return invalid("pattern %q is not a glob: check its brackets", pattern)
		}
	}
	return nil
}

func checkPath(kind, name string) error {
	parts := strings.Split(name, "/")
	clean := path.Clean(boxpath.Relative(name))
	switch {
	case len(name) > maxPathBytes || slices.ContainsFunc(parts, func(p string) bool { return len(p) > maxNameBytes }):
		return invalid("%s %.80q is too long: a path may have %d bytes, and each part %d", kind, name, maxPathBytes, maxNameBytes)
	case path.IsAbs(clean) || slices.Contains(parts, ".."):
		return invalid(`%s %q leaves /box: use a relative path without ".."`, kind, name)
	case clean == "." || strings.HasSuffix(name, "/") || strings.ContainsRune(name, 0):
		return invalid("%s %q does not name a file", kind, name)
	}
	return nil
}

func (r Request) checkLabels() error {
	for name, text := range map[string]string{"cwd": r.Cwd, "workspace": r.Workspace, "image": r.Image, "snapshot": r.Snapshot, "user": r.User} {
		if len(text) > maxPathBytes || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
			return invalid("%s must be UTF-8 of at most %d bytes, with no NUL", name, maxPathBytes)
		}
	}
	for _, label := range []string{r.Owner, r.Nonce, r.Interpreter} {
		if len(label) > maxLabelBytes || !utf8.ValidString(label) {
			return invalid("owner, nonce and interpreter must each be UTF-8 of at most %d bytes", maxLabelBytes)
		}
	}
	return nil
}

func (l Limits) check() error {
	if l.unknown != "" {
		return invalid("limits: %s", l.unknown)
	}
	if min(l.CPU, l.ExtraCPU, l.Wall) < 0 || min(l.MemoryBytes, l.Processes, l.DiskBytes, l.OutputBytes,
		l.KeepBytes, l.StackBytes, l.OpenFiles, l.FileBytes) < 0 {
		return invalid("a limit is negative: use zero for the default")
	}
	return nil
}

func invalid(format string, args ...any) error {
	return &Error{Code: ErrInvalidRequest.Code, Detail: fmt.Sprintf(format, args...), NothingRan: true}
}

func tooLarge(format string, args ...any) error {
	return &Error{Code: ErrTooLarge.Code, Detail: fmt.Sprintf(format, args...), NothingRan: true}
}
