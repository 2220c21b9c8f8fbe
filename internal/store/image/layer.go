package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/zstd"
)

const (
	whiteout       = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
	// entryBytes is what each entry costs against the size limit, so that empty files are bounded too.
	entryBytes = 4096
)

// A tree is a directory that layers are unpacked into. Nobody else can write to it.
//
// It ends up with directories, regular files and links alone, all readable and owned by the importer:
// no devices, FIFOs, set-id bits or extended attributes.
type tree struct {
	root            *os.Root
	bytes, maxBytes int64
	// added holds what the current layer made, and its parents. Whiteouts apply only to the rest.
	added map[string]bool
}

func newTree(dir string, maxBytes int64) (*tree, error) {
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755)); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	return &tree{root: root, maxBytes: maxBytes}, err
}

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// applyFrom unpacks a tar stream, compressed or not, and returns the digest of the tar.
func (t *tree) applyFrom(ctx context.Context, open func() (io.ReadCloser, error)) (string, error) {
	file, err := open()
	if err != nil {
		return "", err
	}
	defer file.Close()
	plain, err := decompress(bufio.NewReaderSize(file, 1<<16))
	if err != nil {
		return "", err
	}
	defer plain.Close()
	sum := sha256.New()
	stream := io.TeeReader(cancellable{ctx, plain}, sum)
	if err := t.apply(tar.NewReader(stream)); err != nil {
		return "", err
	}
	// The digest covers the padding after the last entry.
	if _, err := io.Copy(io.Discard, io.LimitReader(stream, t.maxBytes)); err != nil {
		return "", err
	}
	return fmt.Sprintf("sha256:%x", sum.Sum(nil)), nil
}

type cancellable struct {
	ctx context.Context
	io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := context.Cause(c.ctx); err != nil {
		return 0, err
	}
	return c.Reader.Read(p)
}

func decompress(r *bufio.Reader) (io.ReadCloser, error) {
	magic, _ := r.Peek(10)
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(r)
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")):
		d, err := zstd.NewReader(r)
		if err != nil {
			return nil, err
		}
		return d.IOReadCloser(), nil
	case bytes.HasPrefix(magic, []byte("BZh")) && bytes.HasSuffix(magic, []byte("1AY&SY")):
		return io.NopCloser(bzip2.NewReader(r)), nil
	case bytes.HasPrefix(magic, []byte("\xfd7zXZ\x00")):
		return nil, errors.New(`it is compressed with xz: run "unxz" on it first`)
	}
	return io.NopCloser(r), nil
}

func (t *tree) apply(layer *tar.Reader) error {
	t.added = map[string]bool{}
	for {
		h, err := layer.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("it is not a whole tar archive: %w", err)
		}
		if h.Size < 0 || h.Size > t.maxBytes-t.bytes-entryBytes {
			return fmt.Errorf("it unpacks to more than %s: raise --max-size", humanize.IBytes(uint64(t.maxBytes)))
		}
		t.bytes += h.Size + entryBytes
		if err := t.add(h, layer); err != nil {
			return fmt.Errorf("%q: %w", h.Name, err)
		}
	}
}

// resolve returns where a name lands, following the links among its parents as the sandbox would.
// os.Root checks the outcome once more, but alone it would refuse every absolute link.
func (t *tree) resolve(name string) (string, error) {
	name = path.Clean(strings.TrimLeft(name, "/"))
	if !fs.ValidPath(strings.ToValidUTF8(name, "?")) {
		return "", errors.New("the path leaves the image")
	}
	parent, err := securejoin.SecureJoin(t.root.Name(), path.Dir(name))
	if err != nil {
		return "", err
	}
	return filepath.Rel(t.root.Name(), filepath.Join(parent, path.Base(name)))
}

func (t *tree) add(h *tar.Header, content io.Reader) error {
	name, err := t.resolve(h.Name)
	if err != nil || name == "." || h.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	dir, base := filepath.Dir(name), filepath.Base(name)
	if err := t.makeDirs(dir); err != nil {
		return err
	}
	if base == opaqueWhiteout {
		return t.hideChildren(dir)
	}
	if hidden, ok := strings.CutPrefix(base, whiteout); ok {
		if hidden == "" || hidden == "." || hidden == ".." {
			return errors.New("the whiteout names no file")
		}
		return t.hide(filepath.Join(dir, hidden))
	}
	if old, err := t.root.Lstat(name); err == nil && (!old.IsDir() || h.Typeflag != tar.TypeDir) {
		if err := t.root.RemoveAll(name); err != nil {
			return err
		}
	}
	t.added[name] = true
	switch h.Typeflag {
	case tar.TypeDir:
		return t.makeDirs(name)
	case tar.TypeReg, tar.TypeGNUSparse:
		return t.writeFile(name, h, content)
	case tar.TypeSymlink:
		return t.root.Symlink(h.Linkname, name)
	case tar.TypeLink:
		target, err := t.resolve(h.Linkname)
		if err != nil {
			return err
		}
		return t.root.Link(target, name)
	}
	return nil
}

// makeDirs is MkdirAll, whatever the umask.
func (t *tree) makeDirs(dir string) error {
	if info, err := t.root.Lstat(dir); err == nil && info.IsDir() {
		for ; dir != "."; dir = filepath.Dir(dir) {
			t.added[dir] = true
		}
		return nil
	}
	if err := t.makeDirs(filepath.Dir(dir)); err != nil {
		return err
	}
	t.bytes += entryBytes
	t.added[dir] = true
	if err := t.root.Mkdir(dir, 0o755); err != nil {
		return err
	}
	return t.root.Chmod(dir, 0o755)
}

func (t *tree) writeFile(name string, h *tar.Header, content io.Reader) error {
	mode := fs.FileMode(0o644)
	if h.Mode&0o111 != 0 {
		mode = 0o755
	}
	f, err := t.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	// Python's byte code is valid only beside a source with the time that it recorded.
	return errors.Join(err, f.Chmod(mode), f.Close(), t.root.Chtimes(name, h.ModTime, h.ModTime))
}

// hide removes what lower layers put at or under a name.
func (t *tree) hide(name string) error {
	if !t.added[name] {
		return t.root.RemoveAll(name)
	}
	if info, err := t.root.Lstat(name); err != nil || !info.IsDir() {
		return nil
	}
	return t.hideChildren(name)
}

func (t *tree) hideChildren(dir string) error {
	f, err := t.root.Open(dir)
	if err != nil {
		return err
	}
	names, err := f.Readdirnames(0)
	err = errors.Join(err, f.Close())
	for _, name := range names {
		err = errors.Join(err, t.hide(filepath.Join(dir, name)))
	}
	return err
}
