package engine

import (
	"unicode/utf8"

	"github.com/brig-sandbox/brig/internal/base/spool"
)

// ends keeps the head and the tail of a stream, in room that does not grow with it. The tail is a ring.
type ends struct {
	buffer           *spool.Buffer
	head, ring, seen int64
}

func newEnds(s *spool.Spool, size int64) ends {
	return ends{buffer: s.NewBuffer(), head: size / 2, ring: max(1, size-size/2)}
}

// place returns where the stream's next byte goes.
func (e *ends) place() int64 {
	if e.seen < e.head {
		return e.seen
	}
	return e.head + (e.seen-e.head)%e.ring
}

func (e *ends) add(p []byte) error {
	for len(p) > 0 {
		if laps := int64(len(p))/e.ring - 1; laps > 0 && e.seen >= e.head { // these would only be overwritten
			p, e.seen = p[laps*e.ring:], e.seen+laps*e.ring
		}
		at := e.place()
		n, err := e.buffer.WriteAt(p[:min(int64(len(p)), e.head+e.ring-at)], at)
		if err != nil {
			return err
		}
		p, e.seen = p[n:], e.seen+int64(n)
	}
	return nil
}

// spans returns what is kept. The cut falls between characters, so that text stays text.
func (e *ends) spans() ([]spool.Span, error) {
	if e.seen <= e.head+e.ring {
		return []spool.Span{e.buffer.All()}, nil
	}
	head, older, newer := spool.Span{To: e.head}, spool.Span{From: e.place(), To: e.head + e.ring}, spool.Span{From: e.head, To: e.place()}
	last, err := e.buffer.Bytes(spool.Span{From: max(0, e.head-utf8.UTFMax), To: e.head})
	head.To -= int64(len(last) - spool.WholeCharacters(last))
	for i := int64(1); err == nil && i < utf8.UTFMax && i <= e.ring; i++ {
		front := &older
		if older.From == older.To {
			front = &newer
		}
		var first [1]byte
		if _, err = e.buffer.ReadAt(first[:], front.From); utf8.RuneStart(first[0]) {
			break
		}
		front.From++
	}
	return []spool.Span{head, older, newer}, err
}
