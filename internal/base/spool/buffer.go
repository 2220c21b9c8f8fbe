package spool

import (
	"io"
	"os"
	"sort"
)

// A Buffer holds bytes, in memory or on disk. It may be read concurrently once it has been written.
type Buffer struct {
	spool          *Spool
	extents        []extent
	size, capacity int64
}

// An extent holds a buffer's bytes from start on: in memory, or else at an offset in a file.
type extent struct {
	start, size int64
	memory      []byte
	file        *os.File
	offset      int64
}

// An extent doubles its buffer, within these sizes.
const (
	smallestExtent = 256
	largestExtent  = 1 << 20
)

// NewBuffer returns an empty buffer.
func (s *Spool) NewBuffer() *Buffer { return &Buffer{spool: s} }

// Size counts the bytes that the buffer holds.
func (b *Buffer) Size() int64 { return b.size }

// Write appends.
func (b *Buffer) Write(p []byte) (int, error) { return b.WriteAt(p, b.size) }

// WriteAt overwrites or appends. The offset may not be past the end.
func (b *Buffer) WriteAt(p []byte, offset int64) (int, error) {
	for end := offset + int64(len(p)); b.capacity < end; {
		e, err := b.spool.allocate(min(max(smallestExtent, b.capacity, end-b.capacity), largestExtent))
		if err != nil {
			return 0, err
		}
		e.start, b.capacity = b.capacity, b.capacity+e.size
		b.extents = append(b.extents, e)
	}
	n, err := b.each(p, offset, func(memory, p []byte) { copy(memory, p) }, (*os.File).WriteAt)
	b.size = max(b.size, offset+int64(n))
	return n, err
}

// ReadAt implements io.ReaderAt.
func (b *Buffer) ReadAt(p []byte, offset int64) (int, error) {
	held := p[:max(0, min(int64(len(p)), b.size-offset))]
	n, err := b.each(held, offset, func(memory, p []byte) { copy(p, memory) }, (*os.File).ReadAt)
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// each moves p to or from the extents that cover it.
func (b *Buffer) each(p []byte, offset int64, inMemory func(memory, p []byte), onDisk func(*os.File, []byte, int64) (int, error)) (done int, err error) {
	for i := sort.Search(len(b.extents), func(i int) bool { return b.extents[i].start > offset }) - 1; done < len(p); i++ {
		e := &b.extents[i]
		within := offset + int64(done) - e.start
		part := p[done:min(len(p), done+int(e.size-within))]
		if e.file == nil {
			inMemory(e.memory[within:], part)
		} else if _, err := onDisk(e.file, part, e.offset+within); err == io.EOF { //nolint:errorlint // as ReadAt returns it
			return done, io.ErrUnexpectedEOF
		} else if err != nil {
			return done, err
		}
		done += len(part)
	}
	return done, nil
}

// WriteTo writes all of the buffer. What is in memory it does not copy.
func (b *Buffer) WriteTo(w io.Writer) (written int64, err error) {
	for _, e := range b.extents {
		if e.file != nil {
			n, err := Copy(w, b.Reader(Span{written, b.size}), b.size)
			return written + n, err
		}
		n, err := w.Write(e.memory[:min(e.size, b.size-e.start)])
		if written += int64(n); err != nil || written == b.size {
			return written, err
		}
	}
	return written, nil
}

// A Span is a part of a buffer.
type Span struct{ From, To int64 }

// All spans the whole buffer.
func (b *Buffer) All() Span { return Span{0, b.size} }

// Reader reads the spans, one after another.
func (b *Buffer) Reader(spans ...Span) io.Reader {
	parts := make([]io.Reader, len(spans))
	for i, s := range spans {
		parts[i] = io.NewSectionReader(b, s.From, s.To-s.From)
	}
	return struct{ io.Reader }{io.MultiReader(parts...)} // whose WriteTo would ignore the buffer that it is offered
}

// Bytes returns a copy of the spans in memory, which is the caller's to account for.
func (b *Buffer) Bytes(spans ...Span) ([]byte, error) {
	data := make([]byte, SizeOf(spans))
	rest := data
	for _, s := range spans {
		if _, err := b.ReadAt(rest[:s.To-s.From], s.From); err != nil {
			return nil, err
		}
		rest = rest[s.To-s.From:]
	}
	return data, nil
}

// SizeOf counts the bytes in the spans.
func SizeOf(spans []Span) (size int64) {
	for _, s := range spans {
		size += s.To - s.From
	}
	return size
}

// Copy is io.Copy for about size bytes, in pieces that suit them.
func Copy(w io.Writer, r io.Reader, size int64) (int64, error) {
	return io.CopyBuffer(w, r, make([]byte, min(max(size, 512), 128<<10)))
}
