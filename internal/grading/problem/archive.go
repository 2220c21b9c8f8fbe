package problem

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// An index gathers an archive's entries. Nothing is ever written to disk under a name that the archive chose.
type index struct {
	tree    tree
	links   map[string]string
	entries int
	bytes   int64
}

func openArchive(name string) (tree, io.Closer, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, nil, err
	}
	x := &index{tree: tree{}, links: map[string]string{}}
	var closer io.Closer = f
	r := bufio.NewReader(f)
	const tarMagicAt = 257
	switch head, _ := r.Peek(tarMagicAt + 5); {
	case bytes.HasPrefix(head, []byte("PK\x03\x04")), bytes.HasPrefix(head, []byte("PK\x05\x06")):
		err = x.readZip(f)
	case bytes.HasPrefix(head, []byte("\x1f\x8b")), len(head) > tarMagicAt && string(head[tarMagicAt:]) == "ustar":
		defer f.Close()
		var s spool
		if s.File, err = os.CreateTemp("", "brig-problem-"); err != nil {
			return nil, nil, fault.New(brig.ErrInternal, "unpacking the problem: %w", err)
		}
		// Where the system allows it, the spool goes at once and so cannot outlive a crash.
		s.removed = os.Remove(s.Name()) == nil
		closer, err = s, x.readTar(r, head[0] == 0x1f, s.File)
	default:
		err = errors.New("it is not a folder, nor a zip, tar or tar.gz archive of one")
	}
	if err == nil {
		err = x.resolveLinks()
	}
	if err != nil {
		closer.Close()
		return nil, nil, err
	}
	return x.tree, closer, nil
}

// A spool holds the content of a tar's files, end to end.
type spool struct {
	*os.File
	removed bool
}

func (s spool) Close() error {
	if !s.removed {
		defer os.Remove(s.Name())
	}
	return s.File.Close()
}

// admit counts an entry, and returns its path; or "" for one to pass over.
func (x *index) admit(raw string, info fs.FileInfo) (string, error) {
	name := path.Clean(strings.ReplaceAll(raw, `\`, "/"))
	x.entries++
	switch {
	case x.entries > maxEntries || strings.Count(name, "/") > maxDepth:
		return "", errTooMany
	case info.Size() < 0 || info.Size() > maxTotalBytes-x.bytes:
		return "", tooLarge("the unpacked archive", maxTotalBytes)
	case !fs.ValidPath(name) || len(name) > 1024:
		return "", fmt.Errorf("the archive holds %.80q, which is not a plain relative path in UTF-8", raw)
	}
	x.bytes += info.Size()
	if info.IsDir() || strings.HasSuffix(raw, `\`) || ignored(name) {
		return "", nil
	}
	if _, ok := x.tree[name]; ok {
		return "", fmt.Errorf("the archive holds %s twice", name)
	}
	return name, nil
}

func (x *index) link(name, dir, target string) {
	x.tree[name] = unreadable(name, errBadLink)
	x.links[name] = "/" // no entry's name
	if !path.IsAbs(target) && len(target) <= 1024 {
		x.links[name] = path.Join(dir, target)
	}
}

// rationed bounds what the zip package reads of a central directory, all of which it keeps in memory.
type rationed struct {
	io.ReaderAt
	left   int
	lifted bool
}

func (r *rationed) ReadAt(p []byte, at int64) (int, error) {
	if !r.lifted {
		if r.left -= len(p); r.left < 0 {
			return 0, errTooMany
		}
	}
	return r.ReaderAt.ReadAt(p, at)
}

func (x *index) readZip(f *os.File) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	r := &rationed{ReaderAt: f, left: maxEntries * 200}
	z, err := zip.NewReader(r, info.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return err
	}
	r.lifted = true
	for _, file := range z.File {
		name, err := x.admit(file.Name, file.FileInfo())
		switch {
		case err != nil:
			return err
		case name == "":
		case file.Mode()&fs.ModeSymlink != 0:
			target, err := entry{name: name, size: file.FileInfo().Size(), open: file.Open}.read(1024)
			if err != nil {
				return err
			}
			x.link(name, path.Dir(name), string(target))
		default:
			x.tree[name] = fileEntry(name, file.FileInfo(), file.Open)
		}
	}
	return nil
}

func (x *index) readTar(r io.Reader, compressed bool, spool *os.File) (err error) {
	if compressed {
		if r, err = gzip.NewReader(r); err != nil {
			return err
		}
	}
	r = io.LimitReader(r, maxTotalBytes+maxEntries*2048) // headers are content too
	archive := tar.NewReader(r)
	for end := int64(0); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, r) // gzip's checksum comes last
			return err
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return fmt.Errorf("the archive is damaged or cut short: %w", err)
		}
		name, err := x.admit(h.Name, h.FileInfo())
		switch {
		case err != nil:
			return err
		case name == "" || h.Typeflag == tar.TypeXGlobalHeader:
		case h.Typeflag == tar.TypeSymlink:
			x.link(name, path.Dir(name), h.Linkname)
		case h.Typeflag == tar.TypeLink:
			x.link(name, ".", h.Linkname)
		case h.Size > maxFileBytes:
			return tooLarge(name, maxFileBytes)
		default:
			n, err := io.Copy(spool, archive)
			if err != nil {
				return fmt.Errorf("unpacking %s: %w", name, err)
			}
			start := end
			end += n
			x.tree[name] = fileEntry(name, h.FileInfo(), func() (io.ReadCloser, error) {
				return io.NopCloser(io.NewSectionReader(spool, start, n)), nil
			})
		}
	}
}

// resolveLinks gives each link the content of the entry that it leads to. A link that is or may be
// to a directory is refused: to pass over it would lose its tests.
func (x *index) resolveLinks() error {
	dirs := map[string]bool{}
	for name := range x.tree {
		for dir := path.Dir(name); !dirs[dir]; dir = path.Dir(dir) {
			dirs[dir] = true
		}
	}
	for name, target := range x.links {
		for hops := 0; hops < maxDepth && x.links[target] != ""; hops++ {
			target = x.links[target]
		}
		if dirs[target] {
			return fmt.Errorf("%s is a link to a directory: make the archive with links followed (zip -r, or tar -h)", name)
		}
		if e, ok := x.tree[target]; ok && x.links[target] == "" {
			e.name = name
			x.tree[name] = e
		} else if path.Ext(name) == "" {
			return fmt.Errorf("%s: %w", name, errBadLink)
		}
	}
	return nil
}
