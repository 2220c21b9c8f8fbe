package cli

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/workspace"
)

// workspaceFlags name a workspace, and say what becomes of the changes to it.
type workspaceFlags struct {
	dir, patch string
	apply      bool
	ignore     []string
	// given are the files of --file, which are no change of the code's.
	given []brig.File
}

func (w *workspaceFlags) bind(flags *pflag.FlagSet) {
	flags.StringVar(&w.dir, "workspace", "", "show `DIR` at /box, leave it untouched, and list what the code changed")
	flags.StringVar(&w.patch, "changes", "", "write the workspace's changes to `FILE`, as a patch for git apply")
	flags.BoolVar(&w.apply, "apply", false, "make the changes in the workspace at the end")
	flags.StringArrayVar(&w.ignore, "ignore", nil, "leave out the changes to files and folders that match `GLOB` (repeatable)")
}

// check finds now what would cost the changes later.
func (w *workspaceFlags) check(cmd *cobra.Command) error {
	if w.dir == "" {
		if w.patch != "" || w.apply || len(w.ignore) > 0 {
			return misuse(cmd, "--changes, --apply and --ignore need --workspace DIR")
		}
		return nil
	}
	if info, err := os.Stat(w.dir); err != nil || !info.IsDir() {
		return fault.Refuse(brig.ErrInvalidRequest, "--workspace: there is no directory %q", w.dir)
	}
	for _, glob := range w.ignore {
		if !doublestar.ValidatePattern(glob) {
			return misuse(cmd, "--ignore %q is not a glob: check its brackets", glob)
		}
	}
	if w.patch == "-" {
		return misuse(cmd, "--changes needs a file, since stdout has the program's output")
	}
	if w.patch != "" {
		if err := checkWritable(w.patch); err != nil {
			return fault.Refuse(brig.ErrInvalidRequest, "--changes: %s cannot be written: %w", w.patch, withoutPath(err))
		}
	}
	return nil
}

func withoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

// checkWritable leaves nothing behind, since the file may lie in the workspace.
func checkWritable(name string) error {
	switch info, err := os.Stat(name); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case info.IsDir():
		return errors.New("it is a directory")
	case !info.Mode().IsRegular():
		return nil
	default:
		file, err := os.OpenFile(name, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return file.Close()
	}
	file, err := os.CreateTemp(filepath.Dir(name), ".brig-")
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}

// upload gives a daemon the tree. It returns the snapshot, and a function that removes it.
func (w *workspaceFlags) upload(ctx context.Context, runner brig.Runner, owner string) (*brig.Snapshot, func(), error) {
	made, err := workspace.Upload(ctx, runner, owner, w.dir)
	if err != nil {
		return nil, nil, fault.Before(err)
	}
	return made, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
		defer cancel()
		if err := runner.RemoveSnapshot(ctx, made.ID, owner); err != nil {
			say(`the workspace's copy is still on the daemon (%v): "brig snapshot remove %s" deletes it`, err, made.ID)
		}
	}, nil
}

// inside returns a file's path in the workspace, or "" if it lies elsewhere.
func (w *workspaceFlags) inside(name string) string {
	resolve := func(name string) string {
		name, _ = filepath.Abs(name)
		name, _ = filepath.EvalSymlinks(name)
		return name
	}
	if within, err := filepath.Rel(resolve(w.dir), resolve(name)); w.dir != "" && name != "-" && err == nil && filepath.IsLocal(within) {
		return filepath.ToSlash(within)
	}
	return ""
}

// wanted returns the changes that the user is to get, and counts those in .git, which nobody gets.
func (w *workspaceFlags) wanted(changes []brig.FileChange) (kept []brig.FileChange, inGit int) {
	for _, c := range changes {
		switch {
		case strings.Contains("/"+strings.ToLower(c.File.Path)+"/", "/.git/"):
			inGit++
		case w.ignores(c.File.Path):
		case c.Kind != brig.Deleted && slices.ContainsFunc(w.given, func(f brig.File) bool {
			return inBox(f.Path) == c.File.Path && f.Executable == c.File.Executable && bytes.Equal(f.Content(), c.File.Content())
		}):
		default:
			kept = append(kept, c)
		}
	}
	return kept, inGit
}

// ignores reads a glob as .gitignore does: one without a slash matches at any depth.
func (w *workspaceFlags) ignores(name string) bool {
	return slices.ContainsFunc(w.ignore, func(glob string) bool {
		if glob = strings.TrimSuffix(glob, "/"); !strings.Contains(glob, "/") {
			glob = "**/" + glob
		}
		glob = strings.TrimPrefix(path.Clean(glob), "/")
		return doublestar.MatchUnvalidated(glob, name) || doublestar.MatchUnvalidated(glob+"/**", name)
	})
}

// list describes changes for a person.
func (w *workspaceFlags) list(changes []brig.FileChange) string {
	const most = 50
	changes, inGit := w.wanted(changes)
	text := "no file changed in the workspace"
	if len(changes) > 0 {
		text = english.Plural(len(changes), "file", "") + " changed in the workspace:"
	}
	for _, c := range changes[:min(len(changes), most)] {
		name := c.File.Path
		if quoted := strconv.Quote(name); len(quoted) != len(name)+2 {
			name = quoted
		}
		if text += fmt.Sprintf("\n  %-8s  %s", c.Kind, name); c.Conflict {
			text += " (changed outside too)"
		}
	}
	if len(changes) > most {
		text += fmt.Sprintf("\n  and %d more", len(changes)-most)
	}
	if inGit > 0 {
		text += fmt.Sprintf("\n  left out: %s in .git, whose hooks and settings would run here", english.Plural(inGit, "file", ""))
	}
	return text
}

// settle writes the patch and applies the changes, as the flags ask. What cannot go where it should goes to a
// patch of brig's own, which the error names. Where the code was cut short nothing is applied, since a file may be half written.
func (w *workspaceFlags) settle(changes []brig.FileChange, cutShort bool) (notes []string, err error) {
	changes, _ = w.wanted(changes)
	var saved string
	if w.patch != "" {
		if err = w.writePatch(w.patch, changes); err != nil {
			err = fmt.Errorf("--changes: %w", err)
		} else if saved = w.patch; len(changes) > 0 {
			notes = append(notes, "wrote the patch to "+saved)
		}
	}
	switch {
	case len(changes) == 0:
		return notes, err
	case !w.apply && err == nil:
		return notes, nil
	case w.apply && !cutShort:
		refusal := workspace.Apply(w.dir, changes)
		if refusal == nil {
			return append(notes, "applied the changes to "+w.dir), err
		}
		err = errors.Join(err, refusal)
	}
	if saved == "" {
		var failure error
		if saved, failure = w.rescue(changes); failure != nil {
			return notes, errors.Join(err, failure)
		}
	}
	if err == nil {
		return append(notes, "nothing was applied, since the code was stopped midway: the patch is in "+saved), nil
	}
	return notes, fault.Hint(fault.New(brig.ErrInvalidRequest, "%w", err), `the changes are in %s, for "git apply"`, saved)
}

// writePatch replaces a regular file only with a whole patch.
func (w *workspaceFlags) writePatch(name string, changes []brig.FileChange) error {
	write := func(file *os.File, err error) error {
		if err != nil {
			return err
		}
		return errors.Join(workspace.Patch(file, w.dir, changes), file.Close())
	}
	if info, err := os.Lstat(name); err == nil && !info.Mode().IsRegular() {
		return write(os.Create(name))
	}
	temporary := filepath.Join(filepath.Dir(name), ".brig-"+rand.Text())
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return write(os.Create(name))
	}
	defer os.Remove(temporary)
	if err := write(file, nil); err != nil {
		return err
	}
	return os.Rename(temporary, name)
}

// rescue writes a patch under a new name, and returns that.
func (w *workspaceFlags) rescue(changes []brig.FileChange) (string, error) {
	return keepAside(func(file *os.File) error { return workspace.Patch(file, w.dir, changes) })
}

// keepAside writes a new file in brig's home, or failing that among the temporary files.
func keepAside(write func(*os.File) error) (name string, err error) {
	own, _ := home.Home("").State("changes")
	_ = os.MkdirAll(own, 0o700) // creating the file reports it
	for _, dir := range []string{own, os.TempDir()} {
		var file *os.File
		if file, err = os.CreateTemp(dir, time.Now().Format("2006-01-02-")+"*.patch"); err != nil {
			continue
		}
		if err = errors.Join(write(file), file.Close()); err == nil {
			return file.Name(), nil
		}
		os.Remove(file.Name())
	}
	return "", fmt.Errorf("the changes could not be saved: %w", err)
}
