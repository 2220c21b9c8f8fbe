package builder

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/brig-sandbox/brig/internal/builder/dockerfile"
	"github.com/brig-sandbox/brig/internal/store/image"
	"github.com/brig-sandbox/brig/internal/store/layer"
)

// operands returns the sources that are not here-documents, and the destination.
func operands(in dockerfile.Instruction, vars dockerfile.Variables) (sources []string, dest string, err error) {
	words := slices.Clone(in.List)
	if in.List == nil {
		text := in.Text
		for _, doc := range in.Heredocs {
			text = strings.Replace(text, doc.Marker, "", 1)
		}
		words = in.Split(strings.TrimSpace(text))
	}
	if len(words) == 0 || len(words)+len(in.Heredocs) < 2 {
		return nil, "", fmt.Errorf("write %s SOURCE... DESTINATION", in.Name)
	}
	for i := range words {
		if words[i], err = in.Expand(words[i], vars); err != nil {
			return nil, "", err
		}
	}
	sources, dest = words[:len(words)-1], words[len(words)-1]
	for _, source := range sources {
		if strings.Contains(source, "://") || strings.HasPrefix(source, "git@") {
			return nil, "", fmt.Errorf("brig's %s takes only local files: fetch %s in a RUN, with a network that allows it", in.Name, source)
		}
	}
	return sources, dest, nil
}

func checkCopy(in dockerfile.Instruction) error {
	for _, flag := range in.Flags {
		if flag.Name == "chmod" && !strings.Contains(flag.Value, "$") {
			value, _ := in.Expand(flag.Value, anyValue)
			if _, err := parseMode(value); err != nil {
				return err
			}
		}
	}
	_, _, err := operands(in, anyValue)
	return err
}

func parseMode(octal string) (fs.FileMode, error) {
	mode, err := strconv.ParseUint(octal, 8, 12)
	if err != nil {
		return 0, fmt.Errorf("--chmod=%s is not an octal mode such as 755", octal)
	}
	return layer.FileMode(uint32(mode)), nil
}

// A copier is a COPY or an ADD with its variables replaced.
type copier struct {
	*step
	tree tree
	// origin is the identity of the image that tree shows, or "" for the context.
	origin  string
	sources []source
	dest    string
	// intoDir says that dest is written as a directory.
	intoDir bool
	// owner and mode count only where their flags are given.
	chown, chmod string
	owner        owner
	mode         fs.FileMode

	// ed is nil while the files are only hashed.
	ed  *image.Editor
	sum hash.Hash
}

// A source is what an operand leads to, under the operand's own last name.
type source struct {
	layer.Entry
	name string
	// text is a here-document's.
	text *string
}

func (s *step) copy() error {
	c := &copier{step: s, tree: s.context}
	if err := c.readFlags(); err != nil {
		return err
	}
	if err := c.readOperands(); err != nil {
		return err
	}
	key, err := c.pass(nil)
	if err != nil || s.reuse(key) {
		return err
	}
	// The files may change between the passes, so the key that is kept is of what was copied.
	img, err := s.work.Edit(s.ctx, &s.image, func(ed *image.Editor) (err error) {
		key, err = c.pass(ed)
		return err
	})
	if err != nil {
		return err
	}
	return s.keep(key, img)
}

func (c *copier) readFlags() error {
	from, fromErr := c.flag("from")
	chown, chownErr := c.flag("chown")
	chmod, chmodErr := c.flag("chmod")
	c.chown, c.chmod = chown, chmod
	err := cmp.Or(fromErr, chownErr, chmodErr)
	if err == nil && chown != "" {
		c.owner, err = findOwner(c.image.View(), chown)
	}
	if err == nil && chmod != "" {
		c.mode, err = parseMode(chmod)
	}
	if err != nil || from == "" {
		return err
	}
	other, err := c.other(from)
	if err == nil {
		c.tree, c.origin = imageTree{other.image.View()}, other.image.Identity()
	}
	return err
}

// other returns what --from names.
func (c *copier) other(name string) (*state, error) {
	own := slices.Index(c.stages, c.within)
	index, isIndex := number(name)
	if isIndex && index >= own || named(c.stages[own:], name) != nil {
		return nil, fmt.Errorf("--from=%s is not an earlier stage", name)
	}
	if isIndex {
		return c.stage(c.stages[index])
	}
	return c.base(name, c.within)
}

func (c *copier) readOperands() error {
	patterns, dest, err := operands(c.in, c.lookup)
	if err != nil {
		return err
	}
	c.dest, c.intoDir = c.absolute(dest), strings.HasSuffix(dest, "/") || path.Base(dest) == "."
	for _, pattern := range patterns {
		names := []string{pattern}
		if hasWildcard(pattern) {
			if names, err = glob(c.tree, pattern); err != nil {
				return err
			}
		}
		if len(names) == 0 {
			fmt.Fprintf(c.Progress, "  warning: nothing matches %q\n", pattern)
		}
		for _, name := range names {
			e, err := follow(c.tree, name)
			switch missing := errors.Is(err, fs.ErrNotExist); {
			case missing && c.origin != "":
				return fmt.Errorf("what --from names has no %q", name)
			case missing:
				return fmt.Errorf("the context has no %q: it is missing, or .dockerignore names it, or it leads out of the context", name)
			case err != nil:
				return err
			}
			c.sources = append(c.sources, source{Entry: e, name: path.Base(name)})
		}
	}
	for _, doc := range c.in.Heredocs {
		if !doc.Quoted {
			if doc.Body, err = c.in.ExpandText(doc.Body, c.lookup); err != nil {
				return err
			}
		}
		c.sources = append(c.sources, source{layer.Entry{Type: layer.File, Mode: 0o644, Size: int64(len(doc.Body)), Modified: time.Now()}, path.Base(doc.Name), &doc.Body})
	}
	return nil
}

// pass goes through the sources, and returns the step's key. Files' times are no part of it.
func (c *copier) pass(ed *image.Editor) (key string, err error) {
	c.ed, c.sum = ed, sha256.New()
	for _, s := range c.sources {
		fmt.Fprintf(c.sum, "%q %q %d\n", s.name, s.Path, s.Type)
		// An image does not change, so its identity stands for its files.
		if ed != nil || c.origin == "" || s.text != nil {
			if err := c.source(s); err != nil {
				return "", err
			}
		}
	}
	return c.key(c.origin, c.dest, strconv.FormatBool(c.intoDir), c.chown, c.chmod, c.sum.Sum(nil)), nil
}

// record returns the content of an entry, and adds both to the key.
func (c *copier) record(e layer.Entry, content io.Reader, inImage bool) io.Reader {
	if inImage {
		return content
	}
	fmt.Fprintf(c.sum, "%q %d %o %q %d\n", e.Path, e.Type, e.Mode, e.Target, e.Size)
	return io.TeeReader(io.LimitReader(content, e.Size), c.sum)
}

func (c *copier) adjust(e *layer.Entry) {
	if c.chown != "" {
		e.UID, e.GID = c.owner.uid, c.owner.gid
	}
	if c.chmod != "" && e.Type != layer.Link {
		e.Mode = c.mode
	}
}

func (c *copier) makeDirs(dir string) error {
	if c.ed == nil {
		return nil
	}
	like := layer.Entry{Modified: time.Now()}
	c.adjust(&like)
	return c.ed.MakeDirs(dir, like)
}

func (c *copier) source(s source) error {
	if s.Type == layer.Dir {
		if err := c.makeDirs(c.dest); err != nil {
			return err
		}
		return c.children(s.Path, c.dest)
	}
	if c.in.Name == "ADD" && s.text == nil && c.ed != nil {
		if isArchive, err := c.unpack(s.Entry); isArchive || err != nil {
			return err
		}
	}
	to, err := c.placeOf(s)
	if err != nil {
		return err
	}
	if s.text != nil {
		return c.put(s.Entry, to, c.record(s.Entry, strings.NewReader(*s.text), false))
	}
	return c.entry(s.Entry, to)
}

// placeOf returns where a source that is no directory goes, and makes the directories on the way.
func (c *copier) placeOf(s source) (string, error) {
	if c.ed == nil {
		return "", nil
	}
	to, err := c.ed.Resolve(c.dest)
	if err != nil {
		return "", err
	}
	if there, _ := c.ed.Lstat(to); c.intoDir || there.Type == layer.Dir {
		to = path.Join(to, s.name)
	} else if len(c.sources) > 1 {
		return "", errors.New("several sources need a directory to go to: end the destination with /")
	}
	return to, c.makeDirs(path.Dir(to))
}

func (c *copier) children(dir, to string) error {
	entries, err := c.tree.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, child := range entries {
		e, err := c.tree.Lstat(path.Join(dir, child.Name()))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = c.entry(e, path.Join(to, child.Name()))
		}
		if err == nil && e.Type == layer.Dir {
			err = c.children(e.Path, path.Join(to, child.Name()))
		}
		if err = cmp.Or(err, context.Cause(c.ctx)); err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) entry(e layer.Entry, to string) error {
	var content io.Reader = strings.NewReader("")
	if e.Type == layer.File {
		f, err := c.tree.Open(e.Path)
		if err != nil {
			return err
		}
		defer f.Close()
		content = f
	}
	if err := c.put(e, to, c.record(e, content, c.origin != "")); err != nil {
		return fmt.Errorf("copying %s: %w", e.Path, err)
	}
	return nil
}

func (c *copier) put(e layer.Entry, to string, content io.Reader) error {
	if c.ed == nil {
		_, err := io.Copy(io.Discard, content)
		return err
	}
	parent, err := c.ed.Resolve(path.Dir(to))
	if err != nil {
		return err
	}
	e.Path = path.Join(parent, path.Base(to))
	switch there, _ := c.ed.Lstat(e.Path); {
	case there.Type == layer.Dir && e.Type != layer.Dir:
		return fmt.Errorf("/%s is a directory", e.Path)
	case there.Type == layer.Link && e.Type == layer.Dir: // as /bin often is
		return c.makeDirs(e.Path)
	}
	c.adjust(&e)
	return c.ed.Add(e, content)
}

// unpack does what ADD does with a tar archive.
func (c *copier) unpack(e layer.Entry) (isArchive bool, err error) {
	read := func(use func(io.Reader) error) error {
		f, err := c.tree.Open(e.Path)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := use(f); err != nil {
			return fmt.Errorf("unpacking %s: %w", e.Path, err)
		}
		return nil
	}
	if err := read(func(f io.Reader) (err error) { isArchive, err = image.IsArchive(f); return err }); err != nil || !isArchive {
		return false, err
	}
	if err := c.makeDirs(c.dest); err != nil {
		return true, err
	}
	return true, read(func(f io.Reader) error {
		content := c.record(e, f, false)
		if err := c.ed.AddArchive(c.dest, content, c.adjust); err != nil {
			return err
		}
		_, err := io.Copy(io.Discard, content)
		return err
	})
}
