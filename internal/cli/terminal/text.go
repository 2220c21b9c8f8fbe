package terminal

import (
	"bytes"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Printable escapes whatever a terminal would obey rather than show, newlines and tabs aside.
func Printable(text string) string { return escape(text, false) }

// Report is Printable for a report that quotes a program in indented lines. Colours pass, and end with the
// quotation, so that they cannot hide or tint the report's own words.
func Report(text string) string { return escape(text, true) }

func escape(text string, colours bool) string {
	var b strings.Builder
	coloured := false
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if coloured && r == '\n' && !strings.HasPrefix(text, "\n ") {
			b.WriteString(resetColour)
			coloured = false
		}
		switch sequence := leadingControl(text); {
		case colours && isColour(sequence):
			b.WriteString(sequence)
			size, coloured = len(sequence), true
		case colours && sequence == "\x1b[K": // GCC ends each colour so
			size = len(sequence)
		case r == '\n' || r == '\t' || unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	if coloured {
		b.WriteString(resetColour)
	}
	return b.String()
}

// leadingControl returns the control sequence that text begins with, or "".
func leadingControl(text string) string {
	if !strings.HasPrefix(text, "\x1b[") {
		return ""
	}
	for i := 2; i < min(len(text), maxSequence); i++ {
		if text[i] < ' ' || text[i] > '?' {
			return text[:i+1]
		}
	}
	return ""
}

// TrimColours cuts from the end of some output the sequences that leave the cursor where it is.
func TrimColours(p []byte) []byte {
	for {
		from := max(0, len(p)-maxSequence)
		i := bytes.LastIndexByte(p[from:], esc)
		if i < 0 {
			return p
		}
		if last := string(p[from+i:]); !isColour(last) && last != showCursor && last != "\x1b[K" {
			return p
		}
		p = p[:from+i]
	}
}
