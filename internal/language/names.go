package language

import (
	"cmp"
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"
)

// nameScript tells Node that code is a module, which it does not see for itself before version 20.19.
func nameScript(code string) (file, class string) {
	if !strings.Contains(code, "require") && !strings.Contains(code, "exports") {
		for line := range strings.Lines(code) {
			imports := strings.HasPrefix(line, "import ") && strings.ContainsAny(line, `"'{`)
			if imports || strings.HasPrefix(line, "await ") || strings.HasPrefix(line, "const ") && strings.Contains(line, " = await ") {
				return "main.mjs", "main"
			}
		}
	}
	return "main.js", "main"
}

// nameJava names the file after its public class, as javac demands, and finds the class that has main.
func nameJava(code string) (file, class string) {
	const longest = 200 // a file's name has room for this and a suffix
	var pkg strings.Builder
	var public, current, main, last, beforeLast string
	depth, isPublic, inPackage := 0, false, false
	for token := range javaTokens(code) {
		switch {
		case token == "{":
			depth++
		case token == "}":
			depth--
		case depth == 1 && token == "(" && last == "main" && beforeLast == "void":
			if main == "" || current == public {
				main = current
			}
		case depth != 0:
		case token == ";":
			inPackage = false
		case inPackage:
			if isJavaWord(token) && pkg.Len() < 4*longest {
				pkg.WriteString(token + ".")
			}
		case token == "package":
			inPackage = true
		case token == "public":
			isPublic = true
		case (last == "class" || last == "record" || last == "enum" || last == "interface") && beforeLast != "." &&
			isJavaWord(token) && len(token) <= longest:
			if current = token; isPublic && public == "" {
				public = token
			}
			isPublic = false
		}
		beforeLast, last = last, token
	}
	return cmp.Or(public, "Main") + ".java", pkg.String() + cmp.Or(main, public, "Main")
}

func inJavaWord(r rune) bool {
	return r == '_' || r == '$' || unicode.IsLetter(r) || unicode.IsDigit(r)
}

func isJavaWord(token string) bool { return strings.IndexFunc(token, inJavaWord) == 0 }

// javaTokens yields words and punctuation, without comments and literals.
func javaTokens(code string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for code != "" {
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
			case unicode.IsSpace(r):
				code = code[size:]
			default:
				size = max(size, len(code)-len(strings.TrimLeftFunc(code, inJavaWord)))
				if !yield(code[:size]) {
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
