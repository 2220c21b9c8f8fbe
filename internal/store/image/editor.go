package image

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/brig-sandbox/brig/internal/store/layer"
)

// An Editor writes changes to an image as a layer stream. It follows links among a path's parents as a
// sandbox would, which a layer cannot: there a directory hides a lower layer's link.
type Editor struct {
	lower *View
	out   *layer.Writer
	root  *node
}

// A node is what the new layer has at a name.
type node struct {
	kind     layer.Type
	target   string
	children map[string]*node
	// covers is set where nothing of the lower layers shows at or beneath the name.
	covers bool
}

func editing(on *Image, edit func(*Editor) error) func(io.Writer) error {
	return func(stream io.Writer) error {
		ed := &Editor{on.View(), layer.NewWriter(stream), &node{kind: layer.Dir, children: map[string]*node{}}}
		if err := edit(ed); err != nil {
			return err
		}
		return ed.out.Close()
	}
}

// own returns the new layer's node at a name, if any, and whether the lower layers are hidden there.
func (ed *Editor) own(name string) (n *node, covered bool) {
	if n = ed.root; name == "." {
		return n, false
	}
	for part := range strings.SplitSeq(name, "/") {
		if n = n.children[part]; n == nil {
			break
		}
		covered = covered || n.covers
	}
	return n, covered
}

// Lstat gives the Type and Target of what a resolved name is by now.
func (ed *Editor) Lstat(name string) (layer.Entry, error) {
	switch n, covered := ed.own(name); {
	case n != nil && n.kind != layer.Whiteout:
		return layer.Entry{Path: name, Type: n.kind, Target: n.target}, nil
	case covered:
		return layer.Entry{}, &fs.PathError{Op: "find", Path: "/" + name, Err: fs.ErrNotExist}
	}
	return ed.lower.Lstat(name)
}

// Resolve follows all the links in a path.
func (ed *Editor) Resolve(name string) (string, error) { return Resolve(name, ed.Lstat) }

func (ed *Editor) resolveParents(name string) (string, error) {
	dir, err := ed.Resolve(path.Dir(name))
	return path.Join(dir, path.Base(name)), err
}

// MakeDirs makes a directory and its parents. Those that are missing get like's owner and time.
func (ed *Editor) MakeDirs(dir string, like layer.Entry) error {
	dir, err := ed.Resolve(dir)
	if err == nil {
		_, err = ed.makeDirs(dir, &like)
	}
	return err
}

// makeDirs repeats the lower layers' directories, whose mode and owner the new layer's would hide.
func (ed *Editor) makeDirs(dir string, like *layer.Entry) (*node, error) {
	if n, _ := ed.own(dir); n != nil && n.kind == layer.Dir {
		return n, nil
	}
	parent, err := ed.makeDirs(path.Dir(dir), like)
	if err != nil {
		return nil, err
	}
	e, err := ed.Lstat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if e = (layer.Entry{Path: dir, Type: layer.Dir, Mode: 0o755}); like != nil {
			e.UID, e.GID, e.Modified = like.UID, like.GID, like.Modified
		}
	case err != nil:
		return nil, err
	case e.Type != layer.Dir:
		return nil, fmt.Errorf("/%s is not a directory", dir)
	}
	return ed.put(parent, e), ed.out.Add(e, nil)
}

func (ed *Editor) put(parent *node, e layer.Entry) *node {
	name := path.Base(e.Path)
	old := parent.children[name]
	if old != nil && old.kind == layer.Dir && e.Type == layer.Dir {
		return old
	}
	n := &node{kind: e.Type, covers: old != nil || e.Type != layer.Dir}
	switch e.Type {
	case layer.Dir:
		n.children = map[string]*node{}
	case layer.HardLink:
		n.kind = layer.File
	case layer.Link:
		n.target = e.Target
	}
	parent.children[name] = n
	return n
}

// Add puts an entry in place of what has its name, and makes its parents. A directory is merged with one
// that is there.
func (ed *Editor) Add(e layer.Entry, content io.Reader) (err error) {
	if e.Path, err = ed.resolveParents(e.Path); err != nil {
		return err
	}
	if e.Type == layer.HardLink {
		return ed.addHardLink(e)
	}
	return ed.add(e, content)
}

func (ed *Editor) add(e layer.Entry, content io.Reader) error {
	parent, err := ed.makeDirs(path.Dir(e.Path), nil)
	if err != nil {
		return err
	}
	ed.put(parent, e)
	return ed.out.Add(e, content)
}

// addHardLink copies what is not a file of this layer.
func (ed *Editor) addHardLink(e layer.Entry) (err error) {
	if e.Target, err = ed.resolveParents(e.Target); err != nil {
		return err
	}
	target, err := ed.Lstat(e.Target)
	switch own, _ := ed.own(e.Target); {
	case err != nil || e.Target == e.Path:
		return err
	case target.Type == layer.Dir:
		return errors.New("it is a hard link to a directory")
	case target.Type != layer.File:
		e.Type, e.Target = target.Type, target.Target
		return ed.add(e, nil)
	case own != nil:
		return ed.add(e, nil)
	}
	content, err := ed.lower.Open(e.Target)
	if err != nil {
		return err
	}
	defer content.Close()
	target.Path = e.Path
	return ed.add(target, content)
}

// hide removes what the lower layers have at or under a name, and leaves what this one has.
func (ed *Editor) hide(name string) error {
	if n, covered := ed.own(name); covered {
		return nil
	} else if n != nil {
		return ed.hideChildren(name)
	}
	if _, err := ed.lower.Lstat(name); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return ed.add(layer.Entry{Path: name, Type: layer.Whiteout}, nil)
}

// hideChildren cannot mark the directory opaque, since an archive may have put files in it already.
func (ed *Editor) hideChildren(dir string) error {
	entries, err := ed.lower.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for i := 0; err == nil && i < len(entries); i++ {
		err = ed.hide(path.Join(dir, entries[i].Name()))
	}
	return err
}
