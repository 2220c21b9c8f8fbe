package language

import (
	"iter"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// javaTokens yields words and punctuation, without comments and literals.
func javaTokens(code string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for code := unescapeJava(code); code != ""; {
			r, size := utf8.DecodeRuneInString(code)
			switch {
			case strings.HasPrefix(code, "//"):
				code = strings.TrimLeftFunc(code, func(r rune) bool { return r != '\n' && r != '\r' })
			case strings.HasPrefix(code, "/*"):
				_, code, _ = strings.Cut(code[2:], "*/")
			case strings.HasPrefix(code, `"""`):
				code = afterLiteral(code, `"""`)
			case r == '"' || r == '\'':
				code = afterLiteral(code, code[:1])
			case unicode.IsSpace(r) || ignoredInJavaWord(r):
				code = code[size:]
			default:
				rest := strings.TrimLeftFunc(code, func(r rune) bool { return inJavaWord(r) || ignoredInJavaWord(r) })
				size = max(size, len(code)-len(rest))
				if !yield(strings.Map(dropIgnored, code[:size])) {
					return
				}
				code = code[size:]
			}
		}
	}
}

func afterLiteral(code, quote string) string {
	for i := len(quote); i < len(code); i++ {
		if code[i] == '\\' {
			i++
		} else if strings.HasPrefix(code[i:], quote) {
			return code[i+len(quote):]
		}
	}
	return ""
}

// unescapeJava replaces \uXXXX, as javac does before it looks for comments, literals or words.
func unescapeJava(code string) string {
	var out strings.Builder
	for {
		at := strings.IndexByte(code, '\\')
		if at < 0 {
			return out.String() + code
		}
		out.WriteString(code[:at])
		r, rest, ok := cutJavaEscape(code[at:])
		if !ok { // with the next byte, so that a second backslash starts no escape
			end := min(at+2, len(code))
			out.WriteString(code[at:end])
			code = code[end:]
			continue
		}
		if low, after, ok := cutJavaEscape(rest); ok && utf16.DecodeRune(r, low) != utf8.RuneError {
			r, rest = utf16.DecodeRune(r, low), after
		}
		out.WriteRune(r)
		code = rest
	}
}

func cutJavaEscape(code string) (r rune, rest string, ok bool) {
	if !strings.HasPrefix(code, `\u`) {
		return 0, code, false
	}
	digits := strings.TrimLeft(code[1:], "u")
	if len(digits) < 4 {
		return 0, code, false
	}
	n, err := strconv.ParseUint(digits[:4], 16, 16)
	return rune(n), digits[4:], err == nil
}

func inJavaWord(r rune) bool {
	return unicode.In(r, unicode.L, unicode.Nd, unicode.Nl, unicode.Sc, unicode.Pc, unicode.Mn, unicode.Mc)
}

// ignoredInJavaWord reports the characters that may stand in a name and are no part of it.
func ignoredInJavaWord(r rune) bool {
	return r <= 8 || r >= 0xe && r <= 0x1b || r >= 0x7f && r <= 0x9f || r > 0x9f && unicode.Is(unicode.Cf, r)
}

func dropIgnored(r rune) rune {
	if ignoredInJavaWord(r) {
		return -1
	}
	return r
}

func isJavaWord(token string) bool { return strings.IndexFunc(token, inJavaWord) == 0 }
