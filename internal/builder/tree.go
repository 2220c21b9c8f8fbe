package builder

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/brig-sandbox/brig/internal/base/bom"
	"github.com/brig-sandbox/brig/internal/store/image"
	"github.com/brig-sandbox/brig/internal/store/layer"
)

// A tree is what COPY reads. Its methods take resolved paths. Lstat may deny a name that ReadDir lists.
type tree interface {
	Lstat(name string) (layer.Entry, error)
	ReadDir(name string) ([]fs.DirEntry, error)
	Open(name string) (fs.File, error)
}

type imageTree struct{ *image.View }

func (t imageTree) Open(name string) (fs.File, error) { return t.View.Open(name) }

// follow describes what a path leads to. Links resolve as if the tree were the root, so none leads out.
func follow(t interface {
	Lstat(string) (layer.Entry, error)
}, name string) (layer.Entry, error) {
	resolved, err := image.Resolve(name, t.Lstat)
	if err != nil {
		return layer.Entry{}, err
	}
	return t.Lstat(resolved)
}

func hasWildcard(name string) bool { return strings.ContainsAny(name, "*?[") }

// glob returns the paths that match a pattern, in order.
func glob(t tree, pattern string) ([]string, error) {
	if _, err := path.Match(pattern, ""); err != nil {
		return nil, fmt.Errorf("%q: %w", pattern, err)
	}
	found := []string{"."}
	for part := range strings.SplitSeq(path.Join("/", pattern)[1:], "/") {
		var deeper []string
		for _, parent := range found {
			dir, err := follow(t, parent)
			if err != nil || dir.Type != layer.Dir {
				continue
			}
			entries, err := t.ReadDir(dir.Path)
			if err != nil {
				return nil, err
			}
			for _, e := range entries {
				if matches, _ := path.Match(part, e.Name()); matches {
					deeper = append(deeper, path.Join(dir.Path, e.Name()))
				}
			}
		}
		found = deeper
	}
	return slices.DeleteFunc(found, func(name string) bool {
		_, err := t.Lstat(name)
		return errors.Is(err, fs.ErrNotExist)
	}), nil
}

// A buildContext is the user's files, less those that .dockerignore names. Root owns all.
type buildContext struct {
	fs.FS
	ignored *patternmatcher.PatternMatcher
}

func openContext(files fs.FS, ignore []byte) (_ tree, err error) {
	if files == nil {
		return imageTree{(&image.Image{}).View()}, nil
	}
	if ignore == nil {
		if ignore, err = fs.ReadFile(files, ".dockerignore"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	c := &buildContext{FS: files}
	patterns, err := ignorefile.ReadAll(bom.NewReader(bytes.NewReader(ignore)))
	if err == nil {
		c.ignored, err = patternmatcher.New(patterns)
	}
	if err != nil {
		return nil, fmt.Errorf("its .dockerignore is not valid: %w", err)
	}
	return c, nil
}

func (c *buildContext) ReadDir(name string) ([]fs.DirEntry, error) { return fs.ReadDir(c.FS, name) }

func (c *buildContext) Lstat(name string) (layer.Entry, error) {
	absent := &fs.PathError{Op: "find", Path: name, Err: fs.ErrNotExist}
	info, err := fs.Lstat(c.FS, name)
	if errors.Is(err, syscall.ENOTDIR) {
		err = absent
	}
	if err != nil {
		return layer.Entry{}, err
	}
	if hidden, err := c.hides(name, info.IsDir()); hidden || err != nil {
		return layer.Entry{}, cmp.Or(err, error(absent))
	}
	e := layer.Entry{Path: name, Mode: info.Mode() &^ fs.ModeType, Modified: info.ModTime()}
	switch info.Mode().Type() {
	case fs.ModeDir:
		e.Type = layer.Dir
	case fs.ModeSymlink:
		e.Type = layer.Link
		e.Target, err = fs.ReadLink(c.FS, name)
	case 0:
		e.Type, e.Size = layer.File, info.Size()
	default:
		return layer.Entry{}, absent
	}
	return e, err
}

// hides keeps an ignored directory if a pattern with ! brings back something in it.
func (c *buildContext) hides(name string, isDir bool) (bool, error) {
	if name == "." {
		return false, nil
	}
	hidden, err := c.ignored.MatchesOrParentMatches(name)
	if !hidden || !isDir || !c.ignored.Exclusions() {
		return hidden, err
	}
	entries, _ := c.ReadDir(name) // what cannot be read stays ignored
	for i := 0; hidden && err == nil && i < len(entries); i++ {
		hidden, err = c.hides(path.Join(name, entries[i].Name()), entries[i].IsDir())
	}
	return hidden, err
}
