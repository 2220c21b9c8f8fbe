package problem

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/units"
)

// What a problem may hold.
const (
	maxEntries       = 100_000
	maxDepth         = 32
	maxFileBytes     = 256 << 20
	maxTotalBytes    = 4 << 30
	maxSettingsBytes = 1 << 20
	maxManifestBytes = 32 << 20
)

var errTooMany = fault.New(brig.ErrTooLarge, "the problem has more than %d files, or folders more than %d deep", maxEntries, maxDepth)

func tooLarge(what string, limit int64) error {
	return fault.New(brig.ErrTooLarge, "%s is larger than the limit of %s", what, units.Size(limit))
}

// A tree lists the files of a folder or an archive by their paths.
type tree map[string]entry

// An entry is a file. One that cannot be read says why when it is opened, so that only the files
// which the problem uses can fail it.
type entry struct {
	name       string
	size       int64
	executable bool
	open       func() (io.ReadCloser, error)
}

func unreadable(name string, why error) entry {
	return entry{name: name, open: func() (io.ReadCloser, error) { return nil, why }}
}

func literal(name string, data []byte) entry {
	return entry{name: name, size: int64(len(data)), open: func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }}
}

func (e entry) read(limit int64) ([]byte, error) {
	if e.size < 0 || e.size > limit {
		return nil, tooLarge(e.name, limit)
	}
	r, err := e.open()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", e.name, err)
	}
	defer r.Close()
	// The spare byte takes the read to the end of the file, where a zip checks its CRC.
	data := bytes.NewBuffer(make([]byte, 0, e.size+bytes.MinRead))
	if _, err := data.ReadFrom(io.LimitReader(r, e.size+1)); err != nil {
		return nil, fmt.Errorf("%s: %w", e.name, err)
	}
	if int64(data.Len()) != e.size {
		return nil, fmt.Errorf("%s has changed since the problem was read: read it again", e.name)
	}
	return data.Bytes(), nil
}

func openTree(name string) (tree, io.Closer, error) {
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return nil, nil, err
	case info.Mode().IsRegular():
		return openArchive(name)
	case !info.IsDir():
		return nil, nil, fmt.Errorf("%s is neither a folder nor an archive", name)
	}
	// A problem may come from a stranger, so its links must not lead to the user's other files.
	root, err := os.OpenRoot(name)
	if err != nil {
		return nil, nil, err
	}
	t, room := tree{}, maxEntries
	if err := t.walk(root.FS(), ".", &room); err != nil {
		root.Close()
		return nil, nil, err
	}
	return t, root, nil
}

func (t tree) walk(fsys fs.FS, dir string, room *int) error {
	children, err := fs.ReadDir(fsys, dir)
	if err != nil {
		return err
	}
	if *room -= len(children); *room < 0 || strings.Count(dir, "/") >= maxDepth {
		return errTooMany
	}
	for _, child := range children {
		name := path.Join(dir, child.Name())
		if ignored(name) {
			continue
		}
		if err := t.visit(fsys, name, child, room); err != nil {
			return err
		}
	}
	return nil
}

func (t tree) visit(fsys fs.FS, name string, child fs.DirEntry, room *int) error {
	switch info, err := fs.Stat(fsys, name); {
	case err != nil && child.Type() == fs.ModeSymlink:
		// It may stand for a folder of tests, which must not be lost without a word.
		if path.Ext(name) == "" {
			return fmt.Errorf("%s: %w", name, errBadLink)
		}
		t[name] = unreadable(name, errBadLink)
	case err != nil:
		return err
	case info.IsDir():
		return t.walk(fsys, name, room)
	default:
		t[name] = fileEntry(name, info, func() (io.ReadCloser, error) { return fsys.Open(name) })
	}
	return nil
}

var (
	errBadLink    = errors.New("the link does not lead, by a relative path, to a file inside the problem: copy the file in")
	errNotRegular = errors.New("not a regular file")
)

func fileEntry(name string, info fs.FileInfo, open func() (io.ReadCloser, error)) entry {
	if !info.Mode().IsRegular() {
		return unreadable(name, errNotRegular)
	}
	return entry{name, info.Size(), info.Mode()&0o100 != 0, open}
}

// ignored reports what editors, version control and archivers leave in a folder.
func ignored(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool {
		return slices.Contains([]string{"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini"}, part) || strings.HasPrefix(part, ".") && !hiddenSetting(part)
	})
}

func hiddenSetting(name string) bool {
	name = strings.TrimSuffix(strings.ToLower(name), ".txt")
	return slices.Contains([]string{timeLimitFile, ".time_limit", ".time-limit", ".memorylimit", "." + settingsName}, name)
}

func (t tree) names() []string { return slices.SortedFunc(maps.Keys(t), naturally) }

// under returns what a directory holds.
func (t tree) under(dir string) tree {
	sub := tree{}
	for name, e := range t {
		if rest, ok := strings.CutPrefix(name, dir+"/"); ok {
			sub[rest] = e
		}
	}
	return sub
}

// children splits a tree by the first part of each path. A file becomes a tree of that one file.
func (t tree) children() map[string]tree {
	children := map[string]tree{}
	for name, e := range t {
		first, rest, isDir := strings.Cut(name, "/")
		if !isDir {
			rest = first
		}
		if children[first] == nil {
			children[first] = tree{}
		}
		children[first][rest] = e
	}
	return children
}

// unwrapped steps into a lone directory.
func (t tree) unwrapped() tree {
	for name := range t {
		if first, _, isDir := strings.Cut(name, "/"); isDir {
			if sub := t.under(first); len(sub) == len(t) {
				return sub
			}
		}
		break
	}
	return t
}

// find looks a name up, in any letter case if it must.
func (t tree) find(name string) (entry, bool) {
	if e, ok := t[name]; ok {
		return e, true
	}
	found := ""
	for other := range t {
		if strings.EqualFold(other, name) {
			found = max(found, other)
		}
	}
	e, ok := t[found]
	return e, ok
}
