// Package dockerfile reads the syntax of a Dockerfile, and knows no instruction's meaning.
//
// BuildKit's own parser links the protocol buffer runtime, which would add 3 MB to brig and about a
// millisecond to each start.
package dockerfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/brig-sandbox/brig/internal/base/bom"
)

// An Instruction is one logical line, with its here-documents.
type Instruction struct {
	// Line is where it starts, from 1.
	Line int
	// Name is in upper case.
	Name  string
	Flags []Flag
	// Text is what follows the flags, with continued lines joined.
	Text string
	// List is not nil where Text is a JSON array of strings.
	List     []string
	Heredocs []Heredoc
	Syntax
}

// A Flag is --Name or --Name=Value. Value is not expanded yet.
type Flag struct{ Name, Value string }

// A Heredoc is a here-document.
type Heredoc struct {
	// Marker is how Text refers to it, such as <<-"END".
	Marker, Name, Body string
	// Quoted says that variables in the body are left alone.
	Quoted bool
}

// An Error is a mistake at a line.
type Error struct {
	Line int
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

const blanks = " \t\v\f"

type parser struct {
	Syntax
	lines []string
	// read is how many lines have been read.
	read int
}

// Parse takes a Dockerfile with any line endings, with or without a byte order mark.
func Parse(source []byte) (list []Instruction, err error) {
	if source, err = bom.Decode(source); err != nil {
		return nil, err
	}
	text := strings.ReplaceAll(string(source), "\r\n", "\n")
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	if before, _, found := strings.Cut(text, "\x00"); found {
		return nil, &Error{1 + strings.Count(before, "\n"), errors.New("it has a zero byte: save the file as UTF-8")}
	}
	p := &parser{Syntax: Syntax{'\\'}, lines: strings.Split(text, "\n")}
	if err := p.directives(); err != nil {
		return nil, &Error{p.read + 1, err}
	}
	for p.skipComments() {
		in := Instruction{Line: p.read + 1, Syntax: p.Syntax}
		if err := p.instruction(&in); err != nil {
			return nil, &Error{in.Line, err}
		}
		if in.Name != "" {
			list = append(list, in)
		}
	}
	return list, nil
}

// directives reads the comments at the top that say how to read the rest.
func (p *parser) directives() error {
	for ; p.read < len(p.lines); p.read++ {
		comment, isComment := strings.CutPrefix(strings.Trim(p.lines[p.read], blanks), "#")
		key, value, isPair := strings.Cut(comment, "=")
		if !isComment || !isPair {
			return nil
		}
		switch value = strings.Trim(value, blanks); strings.ToLower(strings.Trim(key, blanks)) {
		case "escape":
			if value != `\` && value != "`" {
				return fmt.Errorf("the escape character is %q, and must be \\ or `", value)
			}
			p.escape = value[0]
		case "syntax":
			if !strings.Contains(value, "docker/dockerfile") {
				return fmt.Errorf("brig reads only the standard syntax, and not %q", value)
			}
		case "check":
		default:
			return nil
		}
	}
	return nil
}

// skipComments reports whether a line is left.
func (p *parser) skipComments() bool {
	for ; p.read < len(p.lines); p.read++ {
		if line := strings.TrimLeft(p.lines[p.read], blanks); line != "" && line[0] != '#' {
			return true
		}
	}
	return false
}

func (p *parser) logicalLine() string {
	var joined strings.Builder
	for more := true; more && p.skipComments(); p.read++ {
		line := p.lines[p.read]
		rest, ends := strings.CutSuffix(strings.TrimRight(line, blanks), string(p.escape))
		if more = ends && !strings.HasSuffix(rest, string(p.escape)); more {
			line = rest
		}
		joined.WriteString(line)
	}
	return strings.Trim(joined.String(), blanks)
}

func (p *parser) instruction(in *Instruction) error {
	in.Name, in.Text = p.Cut(p.logicalLine())
	in.Name = strings.ToUpper(in.Name)
	for strings.HasPrefix(in.Text, "--") {
		var flag string
		if flag, in.Text = p.Cut(in.Text); flag == "--" {
			break
		}
		name, value, _ := strings.Cut(flag[2:], "=")
		in.Flags = append(in.Flags, Flag{name, value})
	}
	if strings.HasPrefix(in.Text, "[") && json.Unmarshal([]byte(in.Text), &in.List) == nil {
		return nil
	}
	if in.List = nil; in.Name != "RUN" && in.Name != "COPY" && in.Name != "ADD" {
		return nil
	}
	return p.heredocs(in)
}

func (p *parser) heredocs(in *Instruction) error {
	shell, arithmetic := Syntax{'\\'}, 0
	for rest := in.Text; rest != ""; {
		from := rest
		var word string
		word, rest = shell.Cut(rest)
		name, isMarker := strings.CutPrefix(strings.TrimLeft(word, "0123456789"), "<<")
		if !isMarker || arithmetic > 0 || strings.HasPrefix(name, "<") {
			arithmetic = max(0, arithmetic+strings.Count(word, "((")-strings.Count(word, "))"))
			continue
		}
		name, dropTabs := strings.CutPrefix(name, "-")
		if name == "" {
			name, rest = shell.Cut(rest)
			word = strings.TrimRight(from[:len(from)-len(rest)], blanks)
		}
		if end := strings.IndexAny(name, ";|&>)"); end >= 0 && !strings.ContainsAny(name[:end], `"'`) {
			name = name[:end]
		}
		h := Heredoc{Marker: word, Name: strings.NewReplacer(`"`, "", `'`, "", `\`, "").Replace(name)}
		if h.Quoted = h.Name != name; h.Name == "" {
			return errors.New("<< needs the word that ends its text, as in <<END")
		}
		var closed bool
		if h.Body, closed = p.until(h.Name, dropTabs); !closed {
			return fmt.Errorf("no line %q ends the text that %s starts", h.Name, h.Marker)
		}
		in.Heredocs = append(in.Heredocs, h)
	}
	return nil
}

func (p *parser) until(end string, dropTabs bool) (text string, closed bool) {
	var body strings.Builder
	for p.read < len(p.lines) {
		line := p.lines[p.read]
		if p.read++; dropTabs {
			line = strings.TrimLeft(line, "\t")
		}
		if line == end {
			return body.String(), true
		}
		body.WriteString(line + "\n")
	}
	return "", false
}
