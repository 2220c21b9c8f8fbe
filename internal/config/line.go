package config

import (
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// Line returns the line where a key is set, or else where its nearest parent is.
// An array's items have their indexes for keys.
func (f *File) Line(key ...string) int {
	s := search{wanted: key, line: 1}
	s.parser.Reset(f.Text)
	var table []string
	for s.parser.NextExpression() {
		if node := s.parser.Expression(); node.Kind == unstable.KeyValue {
			s.value(s.key(table, node), node.Value())
		} else {
			table = s.key(nil, node)
		}
	}
	return s.line
}

type search struct {
	parser      unstable.Parser
	wanted      []string
	depth, line int
}

func (s *search) key(path []string, node *unstable.Node) []string {
	for parts := node.Key(); parts.Next(); {
		path = append(slices.Clip(path), string(parts.Node().Data))
		s.visit(path, parts.Node())
	}
	return path
}

func (s *search) value(path []string, node *unstable.Node) {
	children := node.Children()
	for i := 0; children.Next(); i++ {
		if child := children.Node(); child.Kind == unstable.KeyValue {
			s.value(s.key(path, child), child.Value())
		} else {
			s.visit(append(slices.Clip(path), strconv.Itoa(i)), child)
		}
	}
}

func (s *search) visit(path []string, node *unstable.Node) {
	if len(path) <= s.depth || len(path) > len(s.wanted) {
		return
	}
	for i, part := range path {
		// The decoder ignores the letter case of every key but the grant's name.
		if part != s.wanted[i] && (i == 1 || !strings.EqualFold(part, s.wanted[i])) {
			return
		}
	}
	s.depth, s.line = len(path), s.parser.Shape(node.Raw).Start.Line
}
