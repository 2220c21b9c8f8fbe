package compare

import (
	"bytes"
	"fmt"
	"strconv"
	"unicode/utf8"
)

// A Comparer is the writer that an output goes to. It holds one piece of the output at a time: a line,
// or a token.
type Comparer struct {
	rules   Rules
	answer  []byte // the part that has not been matched
	partial []byte // a piece whose end has not arrived
	// line and token place the last piece in the output.
	line, token int
	difference  string
}

// New returns a Comparer for one output.
func New(rules Rules, answer []byte) *Comparer {
	return &Comparer{rules: rules, answer: answer, line: 1}
}

// Write never fails, so that a program with a wrong answer still shows whether it would crash or overrun.
func (c *Comparer) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && c.difference == ""; {
		first := rest[0]
		if len(c.partial) > 0 {
			first = c.partial[0]
		}
		n, whole := c.cut(first, rest)
		piece := rest[:n]
		if len(c.partial) > 0 || !whole {
			c.partial = append(c.partial, piece...)
			piece = c.partial
		}
		if whole {
			c.match(piece)
			c.partial = c.partial[:0]
		}
		rest = rest[n:]
	}
	return len(p), nil
}

// Difference ends the output, and describes its first difference from the answer: "" if there is none.
func (c *Comparer) Difference() string {
	if n := len(c.partial); c.rules.OpenEnd && n > 0 && c.partial[n-1] != '\n' {
		_, _ = c.Write([]byte{'\n'})
	}
	if len(c.partial) > 0 && c.difference == "" {
		c.match(c.partial)
		c.partial = nil
	}
	for len(c.answer) > 0 && c.difference == "" {
		if want := c.next(); len(want) > 0 {
			c.difference = fmt.Sprintf("line %d: expected %s, got the end of the output", c.line, excerpt(want, 0))
		}
	}
	return c.difference
}

func (c *Comparer) byLine() bool {
	return c.rules.Unit == Lines || c.rules.Unit == Words || c.rules.Unit == Bytes
}

func isSpace(b byte) bool { return b == ' ' || '\t' <= b && b <= '\r' }

// cut returns how much of p belongs to the piece that began with first, and whether the piece ends there.
func (c *Comparer) cut(first byte, p []byte) (n int, whole bool) {
	if c.byLine() {
		if i := bytes.IndexByte(p, '\n'); i >= 0 {
			return i + 1, true
		}
		return len(p), false
	}
	for space := isSpace(first); n < len(p) && isSpace(p[n]) == space; {
		n++
	}
	return n, n < len(p)
}

// significant returns the part of a piece that counts.
func (c *Comparer) significant(piece []byte) []byte {
	switch {
	case c.rules.Unit == Lines:
		return bytes.TrimRight(piece, " \t\r\n")
	case c.rules.Unit == Words:
		var line []byte
		for word := range bytes.FieldsFuncSeq(piece, func(r rune) bool { return r < utf8.RuneSelf && isSpace(byte(r)) }) {
			line = append(append(line, word...), ' ')
		}
		return bytes.TrimSuffix(line, []byte{' '})
	case c.rules.Unit == Tokens && isSpace(piece[0]):
		return nil
	}
	return piece
}

// next takes the answer's next piece that counts. A blank line does.
func (c *Comparer) next() (want []byte) {
	for len(c.answer) > 0 {
		n, _ := c.cut(c.answer[0], c.answer)
		want, c.answer = c.significant(c.answer[:n]), c.answer[n:]
		if len(want) > 0 || c.byLine() {
			break
		}
	}
	return want
}

func (c *Comparer) match(piece []byte) {
	if got := c.significant(piece); len(got) > 0 || c.byLine() {
		if !c.byLine() && !isSpace(got[0]) {
			c.token++
		}
		if want := c.next(); !c.rules.equal(want, got) {
			c.difference = c.describe(want, got)
		}
	}
	if n := bytes.Count(piece, []byte{'\n'}); n > 0 {
		c.line, c.token = c.line+n, 0
	}
}

func (c *Comparer) describe(want, got []byte) string {
	place := "line " + strconv.Itoa(c.line)
	if c.token > 1 {
		place += ", token " + strconv.Itoa(c.token)
	}
	if len(want) == 0 && len(c.answer) == 0 {
		return fmt.Sprintf("%s: expected the end of the output, got %s", place, excerpt(got, 0))
	}
	at := 0
	for at < min(len(want), len(got)) && c.rules.equal(want[at:at+1], got[at:at+1]) {
		at++
	}
	return fmt.Sprintf("%s: expected %s, got %s", place, excerpt(want, at), excerpt(got, at))
}

// excerpt quotes the part of a piece around an offset.
func excerpt(piece []byte, at int) string {
	const reach = 30
	start, end := max(0, at-reach), min(len(piece), max(at, reach)+reach)
	for i := 1; i < utf8.UTFMax; i++ {
		if start > 0 && !utf8.RuneStart(piece[start]) {
			start--
		}
		if end < len(piece) && !utf8.RuneStart(piece[end]) {
			end++
		}
	}
	text := strconv.Quote(string(piece[start:end]))
	if start > 0 {
		text = "..." + text
	}
	if end < len(piece) {
		text += "..."
	}
	return text
}
