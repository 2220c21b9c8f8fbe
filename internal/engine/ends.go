package engine

import (
	"slices"
	"unicode/utf8"
)

// ends keeps the head and the tail of a stream, size bytes in all, in memory that does not grow with it.
type ends struct {
	size       int
	head, tail []byte
	cut        bool
}

func (e *ends) add(p []byte) {
	n := min(len(p), e.size/2-len(e.head))
	e.head = append(e.head, p[:n]...)
	e.tail = append(e.tail, p[n:]...)
	if len(e.tail) > e.size {
		e.trim()
	}
}

func (e *ends) trim() {
	if extra := len(e.tail) - (e.size - e.size/2); extra > 0 {
		e.tail, e.cut = e.tail[:copy(e.tail, e.tail[extra:])], true
	}
}

// bytes returns what is kept. The cut falls between characters, so that text stays text.
func (e *ends) bytes() []byte {
	e.trim()
	head, tail := e.head, e.tail
	if e.cut {
		for i := len(head) - 1; i >= max(0, len(head)-utf8.UTFMax+1); i-- {
			if utf8.RuneStart(head[i]) {
				if !utf8.FullRune(head[i:]) {
					head = head[:i]
				}
				break
			}
		}
		for i := 1; i < utf8.UTFMax && len(tail) > 0 && !utf8.RuneStart(tail[0]); i++ {
			tail = tail[1:]
		}
	}
	return slices.Concat(head, tail)
}
