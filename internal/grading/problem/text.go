package problem

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
)

// A cleaner undoes what an editor did to a file. It may overwrite its argument.
type cleaner func([]byte) ([]byte, error)

func asIs(data []byte) ([]byte, error) { return data, nil }

// unixText gives UTF-8 with no byte-order mark, and an LF after each line. Binary data is left alone.
func unixText(data []byte) ([]byte, error) { return cleanLines(data, "\r") }

// trimmedText is unixText without blanks at the ends of lines.
func trimmedText(data []byte) ([]byte, error) { return cleanLines(data, " \t\r") }

func cleanLines(data []byte, trailing string) (_ []byte, err error) {
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		if data, err = unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Bytes(data); err != nil {
			return nil, err
		}
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return data, nil
	}
	text := bytes.TrimPrefix(data, []byte("\ufeff"))
	if bytes.IndexByte(text, '\n') < 0 {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	out := data[:0]
	for line := range bytes.Lines(text) {
		out = append(append(out, bytes.TrimRight(bytes.TrimSuffix(line, []byte("\n")), trailing)...), '\n')
	}
	return out, nil
}

// lexically orders paths as the package format does: by their bytes, one folder at a time.
func lexically(a, b string) int { return slices.Compare(strings.Split(a, "/"), strings.Split(b, "/")) }

// naturally orders names as people count: 2 before 10, and in any letter case.
func naturally(a, b string) int {
	for x, y := strings.ToLower(a), strings.ToLower(b); x != "" || y != ""; {
		i, j := leadingDigits(x), leadingDigits(y)
		var order int
		if i > 0 && j > 0 {
			m, n := strings.TrimLeft(x[:i], "0"), strings.TrimLeft(y[:j], "0")
			order = cmp.Or(cmp.Compare(len(m), len(n)), strings.Compare(m, n))
		} else {
			i, j = min(1, len(x)), min(1, len(y))
			order = strings.Compare(x[:i], y[:j])
		}
		if order != 0 {
			return order
		}
		x, y = x[i:], y[j:]
	}
	return strings.Compare(a, b)
}

func leadingDigits(s string) (n int) {
	for n < len(s) && '0' <= s[n] && s[n] <= '9' {
		n++
	}
	return n
}

// Cleaned is a copy of a submitted text, as it would have been saved on Linux.
func Cleaned(data []byte) []byte {
	clean, err := unixText(slices.Clone(data))
	if err != nil {
		return data
	}
	return clean
}
