package image

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/brig-sandbox/brig/internal/store/layer"
)

// A View reads an image's layers as overlayfs would show them, with no mount, for one goroutine. Its
// methods take clean relative paths and follow no link: Resolve does that.
type View struct {
	// dirs holds for each directory the layers that have a part in it, from the top down.
	dirs map[string][]string
}

// View returns a view of Layers.
func (i *Image) View() *View {
	layers := slices.Clone(i.Layers)
	slices.Reverse(layers)
	return &View{map[string][]string{".": layers}}
}

// find returns where a name lies on the host. No part of that path is a link, and layers do not change.
func (v *View) find(name string) (file string, info fs.FileInfo, err error) {
	parents, err := v.layersOf(path.Dir(name))
	if err != nil {
		return "", nil, err
	}
	merged, known := v.dirs[name]
	for _, root := range parents {
		at := filepath.Join(root, name)
		found, err := os.Lstat(at)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return "", nil, err
		}
		if info == nil && found.Mode()&fs.ModeCharDevice == 0 {
			file, info = at, found
		}
		if known || !found.IsDir() {
			break
		}
		if merged = append(merged, root); isOpaque(at) {
			break
		}
	}
	if info == nil {
		return "", nil, &fs.PathError{Op: "find", Path: "/" + name, Err: fs.ErrNotExist}
	}
	if info.IsDir() {
		v.dirs[name] = merged
	}
	return file, info, nil
}

func (v *View) layersOf(dir string) ([]string, error) {
	if layers, ok := v.dirs[dir]; ok {
		return layers, nil
	}
	_, info, err := v.find(dir)
	if err == nil && !info.IsDir() {
		err = &fs.PathError{Op: "find", Path: "/" + dir, Err: fs.ErrNotExist}
	}
	return v.dirs[dir], err
}

// Lstat describes a name. Where the store has no true owners, root owns all.
func (v *View) Lstat(name string) (layer.Entry, error) {
	if name == "." {
		return layer.Entry{Path: name, Type: layer.Dir, Mode: 0o755}, nil
	}
	file, info, err := v.find(name)
	if err != nil {
		return layer.Entry{}, err
	}
	e := layer.Entry{Path: name, Mode: info.Mode() &^ fs.ModeType, Modified: info.ModTime()}
	if os.Geteuid() == 0 {
		e.UID, e.GID = ownerOf(info)
	}
	switch info.Mode().Type() {
	case fs.ModeDir:
		e.Type = layer.Dir
	case fs.ModeSymlink:
		e.Type = layer.Link
		e.Target, err = os.Readlink(file)
	case 0:
		e.Type, e.Size = layer.File, info.Size()
	default:
		e.Type = layer.FIFO
	}
	return e, err
}

// Open opens a regular file.
func (v *View) Open(name string) (*os.File, error) {
	file, info, err := v.find(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "open", Path: "/" + name, Err: errors.New("not a regular file")}
	}
	return os.Open(file)
}

// ReadDir lists a directory in the order of its names.
func (v *View) ReadDir(dir string) (list []fs.DirEntry, err error) {
	layers, err := v.layersOf(dir)
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, root := range layers {
		entries, err := os.ReadDir(filepath.Join(root, dir))
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if !seen[e.Name()] && e.Type()&fs.ModeCharDevice == 0 {
				list = append(list, e)
			}
			seen[e.Name()] = true
		}
	}
	slices.SortFunc(list, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return list, nil
}

// Resolve follows the links in a path as a process whose root the tree is would, and returns a clean
// relative path. What is missing is taken as it is written.
func Resolve(name string, lstat func(string) (layer.Entry, error)) (string, error) {
	const maxLinks = 40
	at, links := ".", 0
	for rest := name; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		next := path.Join(at, part)
		if next == ".." {
			continue
		}
		e, err := lstat(next)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		if e.Type != layer.Link {
			at = next
			continue
		}
		if links++; links > maxLinks {
			return "", &fs.PathError{Op: "resolve", Path: name, Err: syscall.ELOOP}
		}
		if rest = e.Target + "/" + rest; path.IsAbs(e.Target) {
			at = "."
		}
	}
	return at, nil
}
