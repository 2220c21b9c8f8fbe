package spool

import (
	"crypto/sha256"
	"io"
	"strings"
	"sync"
	"unicode/utf8"
)

// A Blob is content that no longer changes. It can be read until its Spool is closed.
type Blob struct {
	buffer *Buffer
	spans  []Span
	sum    [sha256.Size]byte
}

// Blob joins the spans. Write nothing more to them.
func (b *Buffer) Blob(spans ...Span) (*Blob, error) {
	h := sha256.New()
	if _, err := Copy(h, b.Reader(spans...), SizeOf(spans)); err != nil {
		return nil, err
	}
	return &Blob{b, spans, [sha256.Size]byte(h.Sum(nil))}, nil
}

// Size counts the content's bytes.
func (b *Blob) Size() int64 { return SizeOf(b.spans) }

// SHA256 returns the content's digest.
func (b *Blob) SHA256() [sha256.Size]byte { return b.sum }

// Reader reads the content from its start.
func (b *Blob) Reader() io.Reader { return b.buffer.Reader(b.spans...) }

// Bytes returns a copy in memory, which is the caller's to account for.
func (b *Blob) Bytes() ([]byte, error) { return b.buffer.Bytes(b.spans...) }

// Open is Reader for one who outlives the call. The Spool keeps its buffers until done is called.
func (b *Blob) Open() (_ io.Reader, done func()) {
	s := b.buffer.spool
	s.use(+1)
	return b.Reader(), sync.OnceFunc(func() { s.use(-1) })
}

// EachText hands over what strings.ToValidUTF8 would make of r, in pieces of whole characters. It reports
// whether that differs from the bytes.
func EachText(r io.Reader, take func(string) error) (altered bool, err error) {
	const replacement = "\uFFFD"
	buf, carried, inStray := make([]byte, 32<<10), 0, false
	for more := true; more; {
		n, err := r.Read(buf[carried:])
		if more = err == nil; !more && err != io.EOF { // an error that only wraps io.EOF is a cut stream
			return altered, err
		}
		data := buf[:carried+n]
		piece := data
		if more {
			piece = data[:WholeCharacters(data)]
		}
		if len(piece) > 0 {
			text := string(piece)
			if !utf8.ValidString(text) {
				text, altered = strings.ToValidUTF8(text, replacement), true
			}
			if inStray && isStray(utf8.DecodeRune(piece)) { // a run of such bytes becomes one character
				text = text[len(replacement):]
			}
			inStray = isStray(utf8.DecodeLastRune(piece))
			if err := take(text); err != nil {
				return altered, err
			}
		}
		carried = copy(buf, data[len(piece):])
	}
	return altered, nil
}

func isStray(r rune, size int) bool { return r == utf8.RuneError && size == 1 }

// WholeCharacters returns the length of p without a last character that has only begun.
func WholeCharacters(p []byte) int {
	for i := len(p) - 1; i >= 0 && i > len(p)-utf8.UTFMax; i-- {
		if utf8.RuneStart(p[i]) {
			if !utf8.FullRune(p[i:]) {
				return i
			}
			break
		}
	}
	return len(p)
}
