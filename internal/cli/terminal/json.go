package terminal

import (
	"fmt"
	"io"
	"os"
	"unicode"
	"unicode/utf8"
)

// JSON returns where to write whole JSON values that are meant for a file. JSON lets a string hold C1
// controls as they are, so for a terminal they are escaped, which leaves the value the same.
func JSON(file *os.File) io.Writer {
	if Is(file) {
		return jsonEscaper{file}
	}
	return file
}

type jsonEscaper struct{ to io.Writer }

func (e jsonEscaper) Write(p []byte) (int, error) {
	out := make([]byte, 0, len(p))
	for _, r := range string(p) {
		if r > '~' && unicode.IsControl(r) {
			out = fmt.Appendf(out, `\u%04x`, r)
		} else {
			out = utf8.AppendRune(out, r)
		}
	}
	if _, err := e.to.Write(out); err != nil {
		return 0, err
	}
	return len(p), nil
}
