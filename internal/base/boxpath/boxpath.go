// Package boxpath reads the names of files in a sandbox. A name is bytes, and need not be UTF-8.
package boxpath

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Dir is where a request's files are, and where its program starts.
const Dir = "/box"

// Relative turns "/box/a" into "a", and "/box" into ".". It changes no other name.
func Relative(name string) string {
	rest, inside := strings.CutPrefix(name, Dir)
	if !inside || rest != "" && rest[0] != '/' {
		return name
	}
	if rest = strings.TrimLeft(rest, "/"); rest == "" {
		return "."
	}
	return rest
}

// ToJSON returns a name as text, and also as it is if that lost anything.
func ToJSON(name string) (text string, exact []byte) {
	if utf8.ValidString(name) {
		return name, nil
	}
	return strings.ToValidUTF8(name, "\uFFFD"), []byte(name)
}

// FromJSON reverses ToJSON. The text may be left out, but may not name another file.
func FromJSON(text string, exact []byte) (string, error) {
	if len(exact) == 0 {
		return text, nil
	}
	if same, _ := ToJSON(string(exact)); text != "" && text != same {
		return "", errors.New("a file's name differs from its base64 form: give one of them")
	}
	return string(exact), nil
}

// EscapeGlob writes each byte that is not UTF-8 as \xNN, so that JSON can carry the glob.
func EscapeGlob(glob string) string {
	return replaceStray(glob, func(b byte) string { return fmt.Sprintf(`\x%02x`, b) })
}

// UnescapeGlob reads \x80 to \xff as bytes, and leaves other escapes to the matcher.
func UnescapeGlob(glob string) string {
	var out strings.Builder
	for i := 0; i < len(glob); i++ {
		if strings.HasPrefix(glob[i:], `\x`) && i+4 <= len(glob) {
			if b, err := strconv.ParseUint(glob[i+2:i+4], 16, 8); err == nil && b >= utf8.RuneSelf {
				out.WriteByte(byte(b))
				i += 3
				continue
			}
		}
		if out.WriteByte(glob[i]); glob[i] == '\\' && i+1 < len(glob) {
			i++
			out.WriteByte(glob[i])
		}
	}
	return out.String()
}

// Matchable gives each byte that is not UTF-8 a private character of its own. A matcher would take all of
// them for one character, or the glob for malformed.
func Matchable(name string) string {
	return replaceStray(name, func(b byte) string { return string(0x10FE00 + rune(b)) })
}

func replaceStray(s string, with func(byte) string) string {
	if utf8.ValidString(s) {
		return s
	}
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError && size == 1 {
			out.WriteString(with(s[0]))
		} else {
			out.WriteString(s[:size])
		}
		s = s[size:]
	}
	return out.String()
}
