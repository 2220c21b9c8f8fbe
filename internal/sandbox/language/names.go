package language

import (
	"iter"
	"slices"
	"strings"
	"unicode"
)

// nameScript tells Node that code is a module, which it does not see for itself before version 20.19.
func nameScript(code string) (file, class string) {
	var last, beforeLast string
	// awaits is set by an await outside every async function; one of those may be open while inAsync is.
	var awaits, inAsync, commonJS bool
	depth := 0
	for token := range scriptTokens(code) {
		named := beforeLast != "."
		switch word := isScriptWord(token); {
		case last == "import" && named && depth == 0 && (word || strings.Contains(`{*"`, token)),
			last == "export" && named && depth == 0 && (word || token == "{" || token == "*"),
			beforeLast == "import" && last == "." && token == "meta":
			return "main.mjs", "main"
		case last == "await" && named && word && !inAsync && !slices.Contains([]string{"in", "of", "instanceof"}, token):
			awaits = true
		}
		switch token {
		case "(", "[", "{":
			depth++
		case ")", "]", "}":
			depth--
		case "async":
			inAsync = true
		case ";", "const", "let", "var":
			inAsync = inAsync && depth > 0
		case "require", "exports", "__dirname", "__filename":
			commonJS = true
		}
		beforeLast, last = last, token
		if token == "await" && beforeLast == "}" && depth == 0 {
			inAsync = false
		}
	}
	if awaits && !commonJS {
		return "main.mjs", "main"
	}
	return "main.js", "main"
}

func inScriptWord(r rune) bool {
	return r == '_' || r == '$' || r == '#' || unicode.IsLetter(r) || unicode.IsDigit(r)
}

func isScriptWord(token string) bool { return strings.IndexFunc(token, inScriptWord) == 0 }

// scriptTokens yields JavaScript's words and punctuation, without comments. Each literal is one quotation mark.
func scriptTokens(code string) iter.Seq[string] {
	return func(yield func(string) bool) {
		var braces []bool // for each that is open, whether it is a template's
		last := ";"
		for code = strings.TrimSpace(code); code != ""; code = strings.TrimSpace(code) {
			token, endsHole := code[:1], code[0] == '}' && len(braces) > 0 && braces[len(braces)-1]
			if token == "{" {
				braces = append(braces, false)
			} else if token == "}" && len(braces) > 0 {
				braces = braces[:len(braces)-1]
			}
			switch {
			case strings.HasPrefix(code, "//"), strings.HasPrefix(code, "#!"):
				code = strings.TrimLeftFunc(code, func(r rune) bool { return r != '\n' && r != '\r' })
				continue
			case strings.HasPrefix(code, "/*"):
				_, code, _ = strings.Cut(code[2:], "*/")
				continue
			case token == "`" || endsHole:
				var hole bool
				if code, hole = afterTemplateText(code[1:]); hole {
					braces = append(braces, true)
				}
				token = `"`
			case token == `"` || token == "'":
				token, code = `"`, afterLiteral(code, token)
			case token == "/" && precedesValue(last):
				token, code = `"`, afterRegexp(code)
			default:
				size := max(1, len(code)-len(strings.TrimLeftFunc(code, inScriptWord)))
				token, code = code[:size], code[size:]
			}
			if last = token; !yield(token) {
				return
			}
		}
	}
}

// precedesValue reports whether a slash after the token starts a regular expression, and is no division.
func precedesValue(token string) bool {
	if isScriptWord(token) {
		return slices.Contains([]string{"return", "typeof", "case", "in", "of", "await", "yield", "void", "else"}, token)
	}
	return !strings.Contains(`)]"`, token)
}

func afterTemplateText(code string) (rest string, hole bool) {
	for i := 0; i < len(code); i++ {
		switch {
		case code[i] == '\\':
			i++
		case code[i] == '`':
			return code[i+1:], false
		case strings.HasPrefix(code[i:], "${"):
			return code[i+2:], true
		}
	}
	return "", false
}

func afterRegexp(code string) string {
	inClass := false
	for i := 1; i < len(code); i++ {
		switch c := code[i]; {
		case c == '\\':
			i++
		case c == '[' || c == ']':
			inClass = c == '['
		case c == '/' && !inClass, c == '\n':
			return code[i+1:]
		}
	}
	return ""
}
