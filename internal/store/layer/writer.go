package layer

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
)

// chunk bounds a run of data. A file of up to this size with no block of zeros is a plain tar member.
const chunk = 1 << 20

var (
	typeFlags = [...]byte{Dir: tar.TypeDir, File: tar.TypeReg, Link: tar.TypeSymlink, HardLink: tar.TypeLink, FIFO: tar.TypeFifo, Whiteout: tar.TypeChar}
	zeros     [block]byte
)

// A Writer writes a layer stream. The bytes depend on the entries and their content alone, not on where
// a file system had holes.
type Writer struct {
	out *bufio.Writer
	tar *tar.Writer
	buf []byte
}

// NewWriter starts a stream, which Close ends.
func NewWriter(w io.Writer) *Writer {
	out := bufio.NewWriterSize(w, 64<<10)
	return &Writer{out: out, tar: tar.NewWriter(out)}
}

// Close ends the stream, and leaves the underlying writer open. A Reader refuses a stream without its
// end, so do not close one that failed.
func (w *Writer) Close() error {
	if err := w.tar.Close(); err != nil {
		return err
	}
	return w.out.Flush()
}

// Add writes an entry. For a File it reads e.Size bytes of content. The holes of a *Reader, or of a
// regular *os.File that is at its start, are not read.
func (w *Writer) Add(e Entry, content io.Reader) error {
	src := source{Reader: content}
	switch c := content.(type) {
	case *Reader:
		src.skipHole = func(int64) (int64, error) { return c.skipHole() }
	case *os.File:
		if at, err := c.Seek(0, io.SeekCurrent); err == nil && at == 0 {
			src.skipHole = func(at int64) (int64, error) { return seekData(c, at, e.Size) }
		}
	case nil:
		src.Reader = bytes.NewReader(nil)
	}
	return w.add(context.Background(), e, src)
}

type source struct {
	io.Reader
	// skipHole, if set, moves from an offset over whole blocks of a hole, and returns the new offset.
	skipHole func(at int64) (int64, error)
	// mayShrink makes zeros of what is missing at the end.
	mayShrink bool
}

func (s source) fill(p []byte) error {
	n, err := io.ReadFull(s, p)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		if !s.mayShrink {
			return fmt.Errorf("the content is shorter than its size: %w", io.ErrUnexpectedEOF)
		}
		clear(p[n:])
		return nil
	}
	return err
}

func (w *Writer) add(ctx context.Context, e Entry, src source) error {
	if err := e.check(); err != nil {
		return err
	}
	h := &tar.Header{Format: tar.FormatPAX, Typeflag: typeFlags[e.Type], Name: e.Path, Linkname: e.Target,
		Mode: int64(unixMode(e.Mode)), Uid: e.UID, Gid: e.GID, ModTime: e.Modified}
	h.PAXRecords = map[string]string{}
	if e.Opaque {
		h.PAXRecords[opaqueRecord] = "y"
	}
	if e.Attrs != "" {
		h.PAXRecords[attrsRecord] = string(e.Attrs)
	}
	if e.Size == 0 {
		return w.tar.WriteHeader(h)
	}
	if need := int(min(e.Size, chunk)); len(w.buf) < need {
		w.buf = make([]byte, min(2*need, chunk))
	}
	if e.Size > chunk {
		return w.addLarge(ctx, h, e.Size, src)
	}
	data := w.buf[:e.Size]
	if err := src.fill(data); err != nil {
		return err
	}
	if span(data, false) == len(data) {
		return w.member(h, data)
	}
	if err := w.announce(h, e.Size); err != nil {
		return err
	}
	return w.addRuns(0, data)
}

func (w *Writer) addLarge(ctx context.Context, h *tar.Header, size int64, src source) error {
	err := w.announce(h, size)
	for at := int64(0); err == nil && at < size; {
		if src.skipHole != nil {
			if at, err = src.skipHole(at); err != nil || at >= size {
				break
			}
		}
		data := w.buf[:min(size-at, chunk-at%chunk)]
		if err = src.fill(data); err == nil {
			err = errors.Join(w.addRuns(at, data), context.Cause(ctx))
		}
		at += int64(len(data))
	}
	return err
}

// announce writes the header of a file whose data follows in runs.
func (w *Writer) announce(h *tar.Header, size int64) error {
	h.PAXRecords[sizeRecord] = strconv.FormatInt(size, 10)
	return w.tar.WriteHeader(h)
}

func (w *Writer) addRuns(at int64, data []byte) error {
	for i := span(data, true); i < len(data); i += span(data[i:], true) {
		n := span(data[i:], false)
		h := &tar.Header{Format: tar.FormatPAX, Typeflag: tar.TypeReg, Name: "data",
			PAXRecords: map[string]string{offsetRecord: strconv.FormatInt(at+int64(i), 10)}}
		if err := w.member(h, data[i:i+n]); err != nil {
			return err
		}
		i += n
	}
	return nil
}

func (w *Writer) member(h *tar.Header, data []byte) error {
	h.Size = int64(len(data))
	if err := w.tar.WriteHeader(h); err != nil {
		return err
	}
	_, err := w.tar.Write(data)
	return err
}

// span returns the length of the leading blocks that are all zeros, or of those that are not.
func span(data []byte, zero bool) (n int) {
	for n < len(data) {
		b := data[n:min(n+block, len(data))]
		if bytes.Equal(b, zeros[:len(b)]) != zero {
			break
		}
		n += len(b)
	}
	return n
}
