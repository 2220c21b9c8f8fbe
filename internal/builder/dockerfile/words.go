package dockerfile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// A Syntax is the way that one file quotes its words.
type Syntax struct{ escape byte }

// Cut returns the first word, with its quotes and variables as they are written, and the rest.
func (s Syntax) Cut(text string) (word, rest string) {
	var quote byte
	braces := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == s.escape && quote != '\'':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case strings.HasPrefix(text[i:], "${"):
			braces++
		case c == '}' && braces > 0:
			braces--
		case braces == 0 && strings.IndexByte(blanks, c) >= 0:
			return text[:i], strings.TrimLeft(text[i:], blanks)
		}
	}
	return text, ""
}

// Split returns all the words that Cut would.
func (s Syntax) Split(text string) (words []string) {
	for text != "" {
		var word string
		word, text = s.Cut(text)
		words = append(words, word)
	}
	return words
}

// Variables give a variable's value, and whether it is set.
type Variables func(name string) (string, bool)

// Expand removes a word's quotes and replaces its variables.
func (s Syntax) Expand(word string, vars Variables) (string, error) {
	return (&expander{Syntax: s, rest: word, vars: vars}).until("")
}

// ExpandText replaces the variables in a here-document, where quotes are ordinary characters.
func (Syntax) ExpandText(text string, vars Variables) (string, error) {
	return (&expander{Syntax: Syntax{'\\'}, rest: text, vars: vars}).quoted("")
}

const (
	maxNesting = 32
	// maxValue stops a file whose variables double each other.
	maxValue = 4 << 20
)

type expander struct {
	Syntax
	rest  string
	vars  Variables
	depth int
}

func (x *expander) take(prefix string) (found bool) {
	x.rest, found = strings.CutPrefix(x.rest, prefix)
	return found
}

func (x *expander) next() (c string) {
	c, x.rest = x.rest[:1], x.rest[1:]
	return c
}

// collect joins pieces up to one of the closing characters, which it leaves, or without any to the end.
func (x *expander) collect(closers string, piece func() (string, error)) (string, error) {
	var out strings.Builder
	for x.rest != "" && strings.IndexByte(closers, x.rest[0]) < 0 {
		text, err := piece()
		if err != nil {
			return "", err
		}
		if out.WriteString(text); out.Len() > maxValue {
			return "", errors.New("a value is longer than 4 MiB")
		}
	}
	if x.rest == "" && closers != "" {
		return "", fmt.Errorf("a closing %s is missing", closers[:1])
	}
	return out.String(), nil
}

func (x *expander) until(closers string) (string, error) {
	return x.collect(closers, func() (text string, err error) {
		switch c := x.next(); {
		case c == "$":
			return x.variable()
		case c == `'`:
			text, err = x.collect(c, func() (string, error) { return x.next(), nil })
			x.take(c)
		case c == `"`:
			text, err = x.quoted(c)
			x.take(c)
		case c[0] != x.escape:
			text = c
		case x.rest != "":
			text = x.next()
		}
		return text, err
	})
}

func (x *expander) quoted(closer string) (string, error) {
	return x.collect(closer, func() (string, error) {
		switch c := x.next(); {
		case c == "$":
			return x.variable()
		case c[0] == x.escape && x.rest != "" && strings.Contains("$"+c+closer, x.rest[:1]):
			return x.next(), nil
		default:
			return c, nil
		}
	})
}

func (x *expander) name() string {
	rest := strings.TrimLeftFunc(x.rest, func(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) })
	name := x.rest[:len(x.rest)-len(rest)]
	x.rest = rest
	return name
}

var operators = []string{":-", ":+", ":?", "-", "+", "?", "##", "#", "%%", "%", "//", "/"}

// variable reads what follows a dollar sign.
func (x *expander) variable() (string, error) {
	braced := x.take("{")
	name := x.name()
	if name == "" && !braced {
		return "$", nil
	}
	value, set := x.vars(name)
	if !braced || name != "" && x.take("}") {
		return value, nil
	}
	i := slices.IndexFunc(operators, x.take)
	if x.depth++; name == "" || i < 0 || x.depth > maxNesting {
		return "", fmt.Errorf("${%s is not followed by } or by one of %s", name, strings.Join(operators, " "))
	}
	defer func() { x.depth-- }()
	op, orEmpty := strings.CutPrefix(operators[i], ":")
	closers := "}"
	if op[0] == '/' {
		closers = "}/"
	}
	word, err := x.until(closers)
	var replacement string
	if err == nil && x.take("/") {
		replacement, err = x.until("}")
	}
	if x.take("}"); err != nil {
		return "", err
	}
	switch present := set && (!orEmpty || value != ""); {
	case op == "-" && !present, op == "+" && present:
		return word, nil
	case op == "?" && !present:
		return "", fmt.Errorf("%s: %s", name, cmp.Or(word, "it must be set"))
	case op == "-", op == "+", op == "?":
		return value, nil
	}
	return edit(value, op, word, replacement)
}

// edit removes or replaces what matches a pattern, in which * and ? are special.
func edit(value, op, pattern, replacement string) (string, error) {
	star := ".*"
	if op == "#" || op == "%" {
		star = ".*?"
	}
	expression := strings.NewReplacer(`\*`, star, `\?`, ".").Replace(regexp.QuoteMeta(pattern))
	switch op {
	case "#", "##":
		expression = "^" + expression
	case "%":
		expression = "^(.*)" + expression + "$"
	case "%%":
		expression += "$"
	}
	matcher, err := regexp.Compile("(?s)" + expression)
	if err != nil {
		return "", fmt.Errorf("the pattern %q is not valid", pattern)
	}
	switch at := matcher.FindStringSubmatchIndex(value); {
	case at == nil || pattern == "":
		return value, nil
	case op == "%":
		return value[:at[3]], nil
	case op != "//":
		return value[:at[0]] + replacement + value[at[1]:], nil
	case len(replacement) > maxValue/(len(value)+1):
		return "", errors.New("a value may grow longer than 4 MiB")
	}
	return matcher.ReplaceAllLiteralString(value, replacement), nil
}
