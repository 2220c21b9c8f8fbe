package layer

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
)

// A Reader reads a layer stream that anyone may have written. It may read past the stream's end.
type Reader struct {
	tar *tar.Reader
	err error
	buf []byte
	// ahead is the header that was found in place of a further run.
	ahead *tar.Header

	path     string
	at, size int64
	// The file has data from start to end. While inRuns is set, more may follow.
	start, end int64
	inRuns     bool
}

// NewReader reads a stream from r.
func NewReader(r io.Reader) *Reader {
	return &Reader{tar: tar.NewReader(unending{bufio.NewReaderSize(r, 64<<10)})}
}

// unending makes an error of the end of input, which tar would accept between two members.
type unending struct{ io.Reader }

func (u unending) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		if err = nil; n == 0 {
			err = fmt.Errorf("%w: it is cut short: %w", ErrInvalid, io.ErrUnexpectedEOF)
		}
	}
	return n, err
}

// Next returns the next entry, or io.EOF after the last one of a whole stream. That a HardLink's
// target exists is for the caller to find.
func (r *Reader) Next() (Entry, error) {
	for r.inRuns && r.err == nil {
		r.nextRun()
	}
	h := r.header()
	if h == nil {
		return Entry{}, r.err
	}
	e, err := r.begin(h)
	if r.err = err; err != nil {
		return Entry{}, err
	}
	return e, nil
}

func (r *Reader) header() (h *tar.Header) {
	if h, r.ahead = r.ahead, nil; h != nil || r.err != nil {
		return h
	}
	if h, r.err = r.tar.Next(); r.err == nil {
		return h
	}
	if errors.Is(r.err, tar.ErrHeader) || errors.Is(r.err, tar.ErrFieldTooLong) {
		r.err = fmt.Errorf("%w: %w", ErrInvalid, r.err)
	}
	return nil
}

func (r *Reader) begin(h *tar.Header) (Entry, error) {
	e := Entry{Path: h.Name, Type: Type(max(0, bytes.IndexByte(typeFlags[:], h.Typeflag))), Mode: FileMode(uint32(h.Mode)),
		UID: h.Uid, GID: h.Gid, Modified: h.ModTime, Target: h.Linkname, Size: h.Size}
	if e.Type == Whiteout && (h.Devmajor != 0 || h.Devminor != 0) {
		return e, invalid(e.Path, "is a device")
	}
	for key, value := range h.PAXRecords {
		switch key {
		case "path", "linkpath", "size", "uid", "gid", "mtime":
		case opaqueRecord:
			e.Opaque = value == "y"
		case attrsRecord:
			e.Attrs = Attrs(value)
		case sizeRecord:
			size, err := strconv.ParseInt(value, 10, 64)
			if err != nil || h.Size != 0 || e.Type != File {
				return e, invalid(e.Path, "has an impossible size")
			}
			e.Size, r.inRuns = size, true
		default:
			return e, invalid(e.Path, fmt.Sprintf("has the record %.40q", key))
		}
	}
	r.path, r.at, r.size, r.start, r.end = e.Path, 0, e.Size, 0, h.Size
	return e, e.check()
}

func (r *Reader) nextRun() {
	h := r.header()
	if h == nil || h.PAXRecords[offsetRecord] == "" {
		if h != nil || r.err == io.EOF { //nolint:errorlint // only tar's own mark of the end
			r.ahead, r.inRuns, r.start, r.end = h, false, r.size, r.size
		}
		return
	}
	offset, err := strconv.ParseInt(h.PAXRecords[offsetRecord], 10, 64)
	if err != nil || h.Typeflag != tar.TypeReg || len(h.PAXRecords) != 1 || offset < r.end || h.Size <= 0 || h.Size > r.size-offset {
		r.err = invalid(r.path, "has data out of order or past its end")
		return
	}
	r.start, r.end = offset, offset+h.Size
}

// locate makes start and end describe the data at or after the offset.
func (r *Reader) locate() error {
	if r.inRuns && r.at >= r.end {
		r.nextRun()
	}
	if r.err == io.EOF { //nolint:errorlint // as above
		return nil
	}
	return r.err
}

// Read reads the current File's content, with holes as zeros. A hole may be of any size.
func (r *Reader) Read(p []byte) (n int, err error) {
	if r.at >= r.size {
		return 0, io.EOF
	}
	if err := r.locate(); err != nil {
		return 0, err
	}
	if r.at < r.start {
		n = int(min(int64(len(p)), r.start-r.at))
		clear(p[:n])
	} else if n, err = r.tar.Read(p); err == io.EOF {
		err = nil
	} else if err != nil {
		r.err = err
	}
	r.at += int64(n)
	return n, err
}

func (r *Reader) skipHole() (int64, error) {
	if err := r.locate(); err != nil {
		return 0, err
	}
	r.at = max(r.at, r.start-r.start%block)
	return r.at, nil
}

// WriteFile writes the current File's content to f, which must be empty, and keeps its holes.
func (r *Reader) WriteFile(f *os.File) error {
	return r.writeTo(f, func(int64) error { return nil })
}

type sparseFile interface {
	io.WriterAt
	Truncate(size int64) error
}

// writeTo asks spend before each write.
func (r *Reader) writeTo(f sparseFile, spend func(bytes int64) error) error {
	if r.buf == nil {
		r.buf = make([]byte, 256<<10)
	}
	for written := r.at; written < r.size; written = r.at {
		if err := r.locate(); err != nil {
			return err
		}
		if r.at = max(r.at, r.start); r.at == r.size {
			return f.Truncate(r.size)
		}
		at, data := r.at, r.buf[:min(int64(len(r.buf)), r.end-r.at)]
		if err := spend(int64(len(data))); err != nil {
			return err
		}
		if _, err := io.ReadFull(r, data); err != nil {
			return err
		}
		if _, err := f.WriteAt(data, at); err != nil {
			return err
		}
	}
	return nil
}
