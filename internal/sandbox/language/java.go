package language

import (
	"cmp"
	"slices"
	"strings"
)

// A javaScope is what lies between a pair of braces, or the whole file.
type javaScope struct {
	// class is the binary name of the class whose body this is, if the launcher could name it.
	class string
	// header holds the tokens of the declaration that is being read.
	header []string
	// parens counts the open parentheses, between which braces end no declaration.
	parens int
}

// longestJavaName leaves a file's name room for a suffix.
const longestJavaName = 200

// nameJava names the file after its public class, as javac demands, and finds the class that has main.
func nameJava(code string) (file, class string) {
	var pkg, public string
	mains := map[string]int{}
	var order []string
	scopes, skipped := []javaScope{{}}, 0
	for token := range javaTokens(code) {
		s, top := &scopes[len(scopes)-1], len(scopes) == 1
		switch {
		case token == "{" && (skipped > 0 || s.parens > 0):
			skipped++
		case token == "}" && skipped > 0:
			skipped--
		case skipped > 0:
		case token == "{":
			name, rank, header := declaredClass(s.header), rankMain(s.header), s.header
			s.header = nil
			switch {
			case name != "" && len(s.class+name) <= longestJavaName:
				if !top {
					name = s.class + "$" + name
				} else if public == "" && slices.Contains(header, "public") {
					public = name
				}
				scopes = append(scopes, javaScope{class: name})
				continue
			case rank > 0 && top: // a compact source file, whose class is named after it
				return "Main.java", "Main"
			case rank > mains[s.class]:
				mains[s.class], order = rank, append(order, s.class)
			}
			skipped++
		case token == "}" && !top:
			scopes = scopes[:len(scopes)-1]
		case token == ";":
			if at := slices.Index(s.header, "package"); top && at >= 0 {
				pkg = strings.Join(slices.DeleteFunc(s.header[at+1:], func(t string) bool { return !isJavaWord(t) }), ".") + "."
			}
			s.header, s.parens = s.header[:0], 0
		default:
			s.read(token)
		}
	}
	class = cmp.Or(public, "Main")
	for _, other := range slices.Concat([]string{"Main"}, order) {
		if mains[other] > mains[class] {
			class = other
		}
	}
	return cmp.Or(public, "Main") + ".java", pkg + class
}

func (s *javaScope) read(token string) {
	const longestHeader = 4096
	if token == "(" {
		s.parens++
	} else if token == ")" && s.parens > 0 {
		s.parens--
	}
	if len(s.header) < longestHeader {
		s.header = append(s.header, token)
	}
}

// declaredClass returns the name of the class, interface, enum or record that a header declares, if any.
func declaredClass(header []string) string {
	for i, token := range header {
		rest := header[i+1:]
		switch {
		case len(rest) == 0 || !isJavaWord(rest[0]) || i > 0 && header[i-1] == ".":
		case token == "class", token == "interface", token == "enum":
			return rest[0]
		case token == "record" && len(rest) > 1 && (rest[1] == "(" || rest[1] == "<"):
			return rest[0]
		}
	}
	return ""
}

// rankMain is 2 for the header of a main method that every JVM starts, 1 for one that newer JVMs do, and else 0.
func rankMain(header []string) int {
	for i := range header {
		if !slices.Equal(header[i:min(i+3, len(header))], []string{"void", "main", "("}) {
			continue
		}
		modifiers, parameters := header[:i], header[i+3:]
		for len(parameters) > 0 && parameters[len(parameters)-1] != ")" {
			parameters = parameters[:len(parameters)-1]
		}
		text := strings.Join(parameters, "")
		takesArgs := slices.Contains(parameters, "String") && !slices.Contains(parameters, ",") &&
			strings.Count(text, "[")+strings.Count(text, "...") == 1
		switch {
		case takesArgs && slices.Contains(modifiers, "static") && slices.Contains(modifiers, "public"):
			return 2
		case takesArgs, text == ")":
			return 1
		}
		break
	}
	return 0
}
