package workspace

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/nolink"
)

// Apply makes the changes in dir: all of them, or after an error none.
//
// It skips paths with .git in them and goes through no link. If a file has changed since the sandbox saw it,
// the error is [ErrConflict]. A modified file keeps its owner and its permissions, apart from the executable,
// setuid and setgid bits. Directories that become empty are removed.
//
// If the process is killed midway, the files that it replaced are in a directory named .brig-apply-* in dir.
func Apply(dir string, changes []brig.FileChange) error {
	changes, err := vet(changes)
	if err != nil {
		return fmt.Errorf("nothing was applied: %w", err)
	}
	tree, err := nolink.Open(dir)
	if err != nil {
		return fmt.Errorf("nothing was applied: %w", err)
	}
	defer tree.Close()
	if len(changes) == 0 {
		return nil
	}
	a := &applier{tree: tree, root: tree.Root(), changes: changes, stage: ".brig-apply-" + rand.Text()[:10]}
	for _, step := range []func() error{a.check, a.stageAll, a.moveAside, a.place} {
		if err := step(); err != nil {
			return a.rollBack(err)
		}
	}
	a.prune()
	return a.root.RemoveAll(a.stage)
}

type applier struct {
	tree    *nolink.Tree
	root    *os.Root
	changes []brig.FileChange
	found   []fs.FileInfo // what check saw at each change's path
	stage   string
	undo    []func() error
}

func (a *applier) staged(i int) string { return a.stage + "/" + strconv.Itoa(i) }

func conflict(names ...string) error {
	list := fmt.Sprintf("%q", names[:min(len(names), 10)])
	if list = list[1 : len(list)-1]; len(names) > 10 {
		list += fmt.Sprintf(" and %d more", len(names)-10)
	}
	return fmt.Errorf("%s %w: write a patch instead, and merge it", list, ErrConflict)
}

func (a *applier) check() error {
	var conflicts []string
	for _, c := range a.changes {
		info, expected, err := inspect(a.tree, c)
		if err == nil && expected && info != nil && info.IsDir() {
			err = a.tree.Walk(c.File.Path, func(name string, info fs.FileInfo) error {
				expected = expected && (info.IsDir() || a.deletes(name))
				return nil
			})
		}
		if err != nil {
			return err
		}
		if a.found = append(a.found, info); !expected {
			conflicts = append(conflicts, c.File.Path)
		}
	}
	if conflicts != nil {
		return conflict(conflicts...)
	}
	return nil
}

func (a *applier) deletes(name string) bool {
	i, found := slices.BinarySearchFunc(a.changes, name, func(c brig.FileChange, name string) int { return strings.Compare(c.File.Path, name) })
	return found && a.changes[i].Kind == brig.Deleted
}

func (a *applier) stageAll() error {
	if err := a.root.Mkdir(a.stage, 0o700); err != nil {
		return err
	}
	a.undo = append(a.undo, func() error { return a.root.RemoveAll(a.stage) })
	for i, c := range a.changes {
		if c.Kind == brig.Deleted {
			continue
		}
		if err := a.write(a.staged(i), c, a.found[i]); err != nil {
			return fmt.Errorf("writing %q: %w", c.File.Path, err)
		}
	}
	return nil
}

func (a *applier) write(name string, c brig.FileChange, old fs.FileInfo) error {
	if c.Link {
		target, err := io.ReadAll(content(c.File))
		if err != nil {
			return err
		}
		return a.root.Symlink(filepath.FromSlash(string(target)), name)
	}
	mode := fs.FileMode(0o666)
	if c.File.Executable {
		mode = 0o777
	}
	f, err := a.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content(c.File))
	if err == nil && old != nil && old.Mode().IsRegular() {
		// The old content is about to go, so the new must be on the disk.
		err = errors.Join(f.Chmod(withExecutable(old.Mode().Perm(), c.File.Executable)), f.Sync())
	}
	return errors.Join(err, f.Close())
}

func withExecutable(mode fs.FileMode, executable bool) fs.FileMode {
	switch {
	case executable == (mode&0o100 != 0):
		return mode
	case executable:
		return mode | 0o100 | mode&0o044>>2
	}
	return mode &^ 0o111
}

// moveAside goes backwards, so that a directory that gives way to a file has lost its own files by then.
func (a *applier) moveAside() error {
	for i, c := range slices.Backward(a.changes) {
		name, aside, seen := c.File.Path, a.staged(i)+"-old-"+shorten(path.Base(c.File.Path)), a.found[i]
		if seen == nil {
			continue
		}
		if _, err := a.tree.Dir(path.Dir(name)); err != nil {
			return err
		}
		if err := a.move(name, aside); err != nil {
			return err
		}
		now, err := a.root.Lstat(aside)
		if err != nil {
			return err
		}
		same := now.Mode() == seen.Mode() && (seen.IsDir() || now.Size() == seen.Size() && now.ModTime().Equal(seen.ModTime()))
		if same && seen.IsDir() {
			err = a.tree.Walk(aside, func(_ string, info fs.FileInfo) error {
				same = same && info.IsDir()
				return nil
			})
		}
		if err != nil {
			return err
		}
		if !same {
			return conflict(name)
		}
	}
	return nil
}

func shorten(name string) string { return strings.ToValidUTF8(name[:min(len(name), 100)], "_") }

func (a *applier) move(from, to string) error {
	a.tree.Forget()
	if err := a.root.Rename(from, to); err != nil {
		return err
	}
	a.undo = append(a.undo, func() error { return a.root.Rename(to, from) })
	return nil
}

// place looks at the disk again for each file. Where letter case is ignored, two names in the list may be one.
func (a *applier) place() error {
	for i, c := range a.changes {
		if c.Kind == brig.Deleted {
			continue
		}
		name := c.File.Path
		parent, err := a.makeDir(path.Dir(name))
		if err != nil {
			return err
		}
		if info, err := a.tree.Lstat(name); err != nil {
			return err
		} else if info != nil {
			return conflict(name)
		}
		if c.Kind == brig.Modified {
			if err := ownLike(a.root, a.staged(i), a.found[i]); err != nil {
				return fmt.Errorf("keeping the owner of %q: %w", name, err)
			}
		} else {
			a.adopt(a.staged(i), parent)
		}
		if err := a.move(a.staged(i), name); err != nil {
			return err
		}
	}
	return nil
}

// adopt gives what root adds to the owner of its directory, who could not edit it otherwise.
func (a *applier) adopt(name string, parent fs.FileInfo) {
	if os.Geteuid() == 0 || parent.Mode()&fs.ModeSetgid != 0 {
		_ = ownLike(a.root, name, parent)
	}
}

func (a *applier) makeDir(name string) (fs.FileInfo, error) {
	info, err := a.tree.Lstat(name)
	switch {
	case err != nil:
		return nil, err
	case info != nil && info.Mode().Type() != fs.ModeDir:
		return nil, fmt.Errorf("%q is a link or a file, and nothing is written through it", name)
	case info != nil:
		return info, nil
	}
	parent, err := a.makeDir(path.Dir(name))
	if err != nil {
		return nil, err
	}
	if err := a.root.Mkdir(name, 0o777); err != nil {
		return nil, err
	}
	a.undo = append(a.undo, func() error { return a.root.Remove(name) })
	a.adopt(name, parent)
	return a.root.Lstat(name)
}

func (a *applier) prune() {
	for _, c := range a.changes {
		for dir := path.Dir(c.File.Path); c.Kind == brig.Deleted && dir != "."; dir = path.Dir(dir) {
			info, _ := a.tree.Lstat(dir)
			if info == nil || info.Mode().Type() != fs.ModeDir {
				break
			}
			if a.tree.Forget(); a.root.Remove(dir) != nil {
				break
			}
		}
	}
}

// rollBack stops at a step that fails, so that the stage outlives it.
func (a *applier) rollBack(cause error) error {
	a.tree.Forget()
	for _, undo := range slices.Backward(a.undo) {
		if err := undo(); err != nil {
			return fmt.Errorf("%w; going back failed too (%w), and the replaced files are in %s", cause, err, filepath.Join(a.root.Name(), a.stage))
		}
	}
	return fmt.Errorf("nothing was applied: %w", cause)
}
