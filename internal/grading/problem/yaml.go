package problem

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// words are a list, or one string of them. They are nil only where the key is absent.
type words []string

func (w *words) UnmarshalYAML(node *yaml.Node) error {
	*w = words{}
	switch node.Kind {
	case yaml.ScalarNode:
		*w = append(*w, strings.Fields(node.Value)...)
		return nil
	case yaml.MappingNode:
		var named struct {
			Flags string
			Other map[string]yaml.Node `yaml:",inline"`
		}
		err := node.Decode(&named)
		if unknown := unknownKeys(named.Other, "name"); len(unknown) > 0 {
			return fmt.Errorf("line %d: %.40q is written as a key: write a list of words", node.Line, unknown[0])
		}
		*w = append(*w, strings.Fields(named.Flags)...)
		return err
	}
	return node.Decode((*[]string)(w))
}

// unknownKeys returns a map's keys that are not among the words of known.
func unknownKeys(m map[string]yaml.Node, known string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(key string) bool { return slices.Contains(strings.Fields(known), key) })
}

// readYAML decodes a file, if there is one.
func (l *loader) readYAML(e entry, into any) error {
	if e.open == nil {
		return nil
	}
	text, err := l.settingsText(e)
	if err != nil {
		return err
	}
	if l.hashed += int64(len(text)) * yamlCost; l.hashed > maxTotalBytes {
		return tooLarge("the problem's YAML", maxTotalBytes/yamlCost)
	}
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err = decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil
	}
	if err == nil {
		err = l.vetYAML(&document, 0)
	}
	if err == nil {
		if err = decoder.Decode(&second); errors.Is(err, io.EOF) || err == nil && second.Content[0].Tag == "!!null" {
			err = nil
		} else if err == nil {
			err = fmt.Errorf("line %d: a second document begins: remove the ---", second.Line)
		}
	}
	if err == nil {
		err = document.Decode(into)
	}
	if err != nil {
		return fmt.Errorf("%s: %.1000s", e.name, strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: ")), " "))
	}
	return nil
}

// yamlCost is how much slower YAML is to read than to hash.
const yamlCost = 100

// vetYAML bounds the work of decoding. The decoder compares every pair of a map's keys, again for each
// alias, and keeps a message for each pair that is equal.
func (l *loader) vetYAML(node *yaml.Node, depth int) error {
	const maxKeys = 1000
	if l.hashed += yamlCost; l.hashed > maxTotalBytes || depth > maxDepth {
		return fmt.Errorf("line %d: too much is nested or repeated", node.Line)
	}
	if node.Alias != nil {
		return l.vetYAML(node.Alias, depth+1)
	}
	if node.Kind == yaml.MappingNode {
		seen := map[string]bool{}
		for pair := range slices.Chunk(node.Content, 2) {
			key := pair[0]
			if seen[key.Value] {
				return fmt.Errorf("line %d: the key %.40q is given twice", key.Line, key.Value)
			}
			if seen[key.Value] = true; len(seen) > maxKeys {
				return fmt.Errorf("line %d: a map may have %d keys", key.Line, maxKeys)
			}
		}
		l.hashed += int64(len(seen) * len(seen))
	}
	for _, child := range node.Content {
		if err := l.vetYAML(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}
