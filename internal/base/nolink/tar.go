package nolink

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
)

// EachEntry describes the directories, files and links beneath dir as a tar would, with no owners.
// Sockets, FIFOs and devices are left out. The content is nil for all but files.
func EachEntry(dir string, take func(h *tar.Header, content io.Reader) error) error {
	t, err := Open(dir)
	if err != nil {
		return err
	}
	defer t.Close()
	return t.Walk(".", func(name string, info fs.FileInfo) (err error) {
		h := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
		if runtime.GOOS == "windows" {
			h.Mode &^= 0o022
		}
		switch {
		case info.Mode().Type() == fs.ModeDir:
			h.Typeflag = tar.TypeDir
			return take(h, nil)
		case IsLink(info):
			h.Typeflag = tar.TypeSymlink
			if h.Linkname, err = t.Target(name); err != nil {
				return err
			}
			return take(h, nil)
		case !info.Mode().IsRegular():
			return nil
		}
		f, err := t.Content(name, info)
		if err != nil {
			return err
		}
		defer f.Close()
		h.Typeflag, h.Size = tar.TypeReg, info.Size()
		return take(h, &exactly{io.LimitedReader{R: f, N: h.Size}, name})
	})
}

type exactly struct {
	rest io.LimitedReader
	name string
}

func (e *exactly) Read(p []byte) (int, error) {
	n, err := e.rest.Read(p)
	if errors.Is(err, io.EOF) && e.rest.N > 0 {
		err = fmt.Errorf("%q shrank while it was being read: try again", e.name)
	}
	return n, err
}
