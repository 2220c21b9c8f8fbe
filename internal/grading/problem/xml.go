package problem

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
)

// An element is one of an XML file's. It knows its place, so that a fault in it can be found.
type element struct {
	name     string
	attrs    map[string]string
	text     []byte
	children []*element
	file     string
	line     int
}

// readXML returns an element whose child is the file's root.
func (l *loader) readXML(e entry) (*element, error) {
	text, err := l.settingsText(e)
	if err != nil {
		return nil, err
	}
	// The text is UTF-8 by now, whatever it declares. Only titles are ever in an older encoding.
	decoder := xml.NewDecoder(bytes.NewReader(bytes.ToValidUTF8(text, []byte("?"))))
	decoder.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
	open := []*element{{file: e.name, line: 1}}
	for {
		line, _ := decoder.InputPos()
		token, err := decoder.Token()
		if bad, ok := errors.AsType[*xml.SyntaxError](err); ok {
			return nil, fmt.Errorf("%s:%d: %.200s", e.name, bad.Line, bad.Msg)
		} else if errors.Is(err, io.EOF) {
			return open[0], nil
		} else if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", e.name, line, err)
		}
		parent := open[len(open)-1]
		switch token := token.(type) {
		case xml.StartElement:
			child := &element{name: token.Name.Local, attrs: map[string]string{}, file: e.name, line: line}
			for _, a := range token.Attr {
				child.attrs[a.Name.Local] = strings.TrimSpace(a.Value)
			}
			parent.children, open = append(parent.children, child), append(open, child)
		case xml.EndElement:
			open = open[:len(open)-1]
		case xml.CharData:
			parent.text = append(parent.text, token...)
		}
	}
}

// all returns the elements at a path such as tests/test.
func (e *element) all(path string) (found []*element) {
	first, rest, deeper := strings.Cut(path, "/")
	for _, child := range e.children {
		if child.name == first && deeper {
			found = append(found, child.all(rest)...)
		} else if child.name == first {
			found = append(found, child)
		}
	}
	return found
}

// first returns the first of them, or else an element that has no name and nothing in it.
func (e *element) first(path string) *element {
	if found := e.all(path); len(found) > 0 {
		return found[0]
	}
	return &element{file: e.file, line: e.line}
}

func (e *element) value() string { return string(bytes.TrimSpace(e.text)) }

func (e *element) errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", e.file, e.line, fmt.Errorf(format, args...))
}

// amount reads a number that is not negative. An absent one is 0.
func (e *element) amount(what, text string) (float64, error) {
	n, err := strconv.ParseFloat(text, 64)
	if text != "" && (err != nil || !isAmount(n) || n > math.MaxInt64/1e6) {
		return 0, e.errorf("%s is %.40q: write a number, 0 or more", what, text)
	}
	return n, nil
}
