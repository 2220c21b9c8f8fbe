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
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/brig-sandbox/brig/internal/store/layer"
)

const (
	whiteout       = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

// addOCILayer adds a tar stream, compressed or not, and returns the digest of the tar.
func (ed *Editor) addOCILayer(ctx context.Context, file io.Reader, maxBytes int64) (string, error) {
	plain, err := decompress(bufio.NewReaderSize(file, 1<<16))
	if err != nil {
		return "", err
	}
	defer plain.Close()
	sum := sha256.New()
	// Zeros cost the store nothing, so the stream has a bound of its own.
	stream := &io.LimitedReader{R: io.TeeReader(cancellable{ctx, plain}, sum), N: maxBytes}
	err = eachMember(stream, func(h *tar.Header, content io.Reader) error {
		if maxBytes -= h.Size; maxBytes < 0 {
			return layer.ErrTooLarge
		}
		dir, base := path.Split(strings.TrimRight(h.Name, "/"))
		if strings.HasPrefix(base, whiteout) {
			return ed.addWhiteout(dir, base)
		}
		return ed.addMember(".", h, content, nil)
	})
	if err == nil { // the digest covers the padding after the last entry
		_, err = io.Copy(io.Discard, stream)
	}
	if stream.N == 0 {
		err = layer.ErrTooLarge
	}
	return fmt.Sprintf("sha256:%x", sum.Sum(nil)), err
}

// IsArchive reports whether a file is a tar archive, compressed or not.
func IsArchive(file io.Reader) (bool, error) {
	plain, err := decompress(bufio.NewReader(file))
	if errors.Is(err, errXZ) {
		return false, err
	} else if err != nil {
		return false, nil
	}
	defer plain.Close()
	_, err = tar.NewReader(plain).Next()
	return err == nil, nil
}

// AddArchive unpacks a tar archive, compressed or not, into a directory. Adjust may change each entry.
func (ed *Editor) AddArchive(dir string, file io.Reader, adjust func(*layer.Entry)) error {
	plain, err := decompress(bufio.NewReaderSize(file, 1<<16))
	if err != nil {
		return err
	}
	defer plain.Close()
	return eachMember(plain, func(h *tar.Header, content io.Reader) error { return ed.addMember(dir, h, content, adjust) })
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
		return nil, errXZ
	}
	return io.NopCloser(r), nil
}

var errXZ = errors.New(`it is compressed with xz: run "unxz" on it first`)

func eachMember(stream io.Reader, visit func(*tar.Header, io.Reader) error) error {
	for archive := tar.NewReader(stream); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("it is not a whole tar archive: %w", err)
		}
		if err := visit(h, archive); err != nil {
			return fmt.Errorf("%q: %w", h.Name, err)
		}
	}
}

// memberPath makes a member's name relative.
func memberPath(name string) (string, error) {
	name = path.Clean(strings.TrimLeft(name, "/"))
	if !fs.ValidPath(strings.ToValidUTF8(name, "?")) {
		return "", errors.New("the path leaves the image")
	}
	return name, nil
}

func (ed *Editor) addWhiteout(dir, base string) error {
	dir, err := memberPath(dir)
	if err == nil {
		dir, err = ed.Resolve(dir)
	}
	if err == nil {
		_, err = ed.makeDirs(dir, nil)
	}
	if err != nil {
		return err
	}
	switch hidden := base[len(whiteout):]; {
	case base == opaqueWhiteout:
		return ed.hideChildren(dir)
	case hidden == "" || hidden == "." || hidden == "..":
		return errors.New("the whiteout names no file")
	default:
		return ed.hide(path.Join(dir, hidden))
	}
}

var memberTypes = map[byte]layer.Type{
	tar.TypeDir: layer.Dir, tar.TypeReg: layer.File, tar.TypeGNUSparse: layer.File, tar.TypeSymlink: layer.Link,
	tar.TypeLink: layer.HardLink, tar.TypeFifo: layer.FIFO,
}

// addMember leaves out devices and extended attributes.
func (ed *Editor) addMember(dir string, h *tar.Header, content io.Reader, adjust func(*layer.Entry)) error {
	name, err := memberPath(h.Name)
	if err != nil || name == "." || h.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	e := layer.Entry{Path: path.Join(dir, name), Type: memberTypes[h.Typeflag], Mode: layer.FileMode(uint32(h.Mode)), UID: h.Uid, GID: h.Gid, Modified: h.ModTime}
	switch e.Type {
	case 0:
		return nil
	case layer.File:
		e.Size = h.Size
	case layer.Link:
		e.Target = h.Linkname
	case layer.HardLink:
		if e.Target, err = memberPath(h.Linkname); err != nil {
			return err
		}
		e.Target = path.Join(dir, e.Target)
	}
	if adjust != nil {
		adjust(&e)
	}
	return ed.Add(e, content)
}

// WriteTar writes Dir as an ordinary tar archive, in which root owns all.
func (i *Image) WriteTar(ctx context.Context, w io.Writer) error {
	dir, err := os.Open(i.Dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return piped(func(stream io.Writer) error {
		out := layer.NewWriter(stream)
		if err := out.Pack(ctx, dir, layer.PackOptions{}); err != nil {
			return err
		}
		return out.Close()
	}, func(stream io.Reader) error {
		flags := map[layer.Type]byte{layer.Dir: tar.TypeDir, layer.File: tar.TypeReg, layer.Link: tar.TypeSymlink, layer.HardLink: tar.TypeLink, layer.FIFO: tar.TypeFifo}
		buffered := bufio.NewWriterSize(w, 1<<16)
		for in, out := layer.NewReader(stream), tar.NewWriter(buffered); ; {
			e, err := in.Next()
			if errors.Is(err, io.EOF) {
				return errors.Join(out.Close(), buffered.Flush())
			}
			if err == nil {
				err = out.WriteHeader(&tar.Header{Typeflag: flags[e.Type], Name: e.Path, Linkname: e.Target, Size: e.Size,
					Mode: int64(e.Mode.Perm()), ModTime: e.Modified.Truncate(time.Second)})
			}
			if err == nil {
				_, err = io.Copy(out, in)
			}
			if err != nil {
				return err
			}
		}
	})
}
