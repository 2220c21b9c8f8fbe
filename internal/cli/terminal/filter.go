// Package terminal keeps what untrusted code wrote from giving orders to the user's terminal.
package terminal

import (
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

const (
	esc         = '\x1b'
	resetColour = "\x1b[0m"
	hideCursor  = "\x1b[?25l"
	showCursor  = "\x1b[?25h"
	// maxSequence is several times the longest colour that programs write.
	maxSequence = 256
)

// Is reports whether a file is a terminal.
func Is(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// A Filter passes on text, colours and what redraws a progress bar, and drops every other sequence.
// It writes only whole characters and whole sequences, so two Filters can share a terminal.
type Filter struct {
	to       io.Writer
	state    state
	partial  []byte // the start of a character
	sequence []byte
	out      []byte

	coloured, cursorHidden bool
}

type state int

const (
	inText state = iota
	inSequence
	inString // of a title, a clipboard, a link or an image
)

// NewFilter returns a Filter that writes to a terminal.
func NewFilter(to io.Writer) *Filter { return &Filter{to: to} }

func (f *Filter) Write(p []byte) (int, error) {
	rest := p
	if len(f.partial) > 0 {
		rest = append(f.partial, p...)
	}
	for utf8.FullRune(rest) {
		r, size := utf8.DecodeRune(rest)
		f.take(r)
		rest = rest[size:]
	}
	f.partial = append(f.partial[:0], rest...)
	if err := f.flush(); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Finish ends the output, and undoes whatever could hide the text that follows. The Filter can be used again.
func (f *Filter) Finish() error {
	if len(f.partial) > 0 {
		f.take(utf8.RuneError)
	}
	if f.coloured {
		f.out = append(f.out, resetColour...)
	}
	if f.cursorHidden {
		f.out = append(f.out, showCursor...)
	}
	*f = Filter{to: f.to, out: f.out}
	return f.flush()
}

func (f *Filter) flush() (err error) {
	if len(f.out) > 0 {
		_, err = f.to.Write(f.out)
		f.out = f.out[:0]
	}
	return err
}

func (f *Filter) take(r rune) {
	switch {
	case r == esc:
		f.state, f.sequence = inSequence, append(f.sequence[:0], esc)
	case f.state == inString && r != '\n': // a string that nobody ends costs one line at most
		if r == '\a' || r == '\u009c' {
			f.state = inText
		}
	case f.state == inSequence && r >= ' ' && r <= '~':
		f.extend(byte(r))
	default:
		f.state = inText
		if !unicode.IsControl(r) || strings.ContainsRune("\a\b\t\n\v\f\r", r) {
			f.out = utf8.AppendRune(f.out, r)
		} else if r >= utf8.RuneSelf {
			// A C1 control is most often text in the wrong encoding, so what follows it stays.
			f.out = utf8.AppendRune(f.out, utf8.RuneError)
		}
	}
}

// extend follows the grammar of ECMA-48, and passes a complete sequence if it is harmless.
func (f *Filter) extend(b byte) {
	if len(f.sequence) <= maxSequence {
		f.sequence = append(f.sequence, b)
	}
	switch opening := len(f.sequence) == 2; {
	case opening && strings.IndexByte("]PX^_k", b) >= 0: // k sets a title in screen and tmux
		f.state = inString
	case opening && b == '[', b < '0', b < '@' && f.sequence[1] == '[':
	default:
		f.state = inText
		s := string(f.sequence)
		if len(s) > maxSequence || !isColour(s) && !redraws(s) {
			return
		}
		f.out = append(f.out, s...)
		switch {
		case isColour(s):
			f.coloured = s != resetColour && s != "\x1b[m"
		case s == "\x1b8" || s == "\x1b[u": // the saved colours come back with the cursor
			f.coloured = true
		case s == hideCursor || s == showCursor:
			f.cursorHidden = s == hideCursor
		}
	}
}

// isColour takes only numbers as parameters: after ? or >, the same letter asks about the keyboard or changes it.
func isColour(sequence string) bool { return isControl(sequence, "0123456789;:", "m") }

// redraws reports whether a sequence only moves the cursor or erases what is on the screen.
func redraws(sequence string) bool {
	switch sequence {
	case hideCursor, showCursor, "\x1b7", "\x1b8", "\x1b[s", "\x1b[u",
		"\x1b(B",                                  // part of terminfo's way to reset colours
		"\x1b[J", "\x1b[0J", "\x1b[1J", "\x1b[2J": // 3 would erase the scrollback
		return true
	}
	return isControl(sequence, "0123456789;", "ABCDEFGHKf")
}

func isControl(sequence, parameters, finals string) bool {
	rest, ok := strings.CutPrefix(sequence, "\x1b[")
	rest = strings.TrimLeft(rest, parameters)
	return ok && len(rest) == 1 && strings.Contains(finals, rest)
}
