// Package openapi drafts a grant from an API's description: OpenAPI 3 or Swagger 2, in JSON or YAML.
//
// It reads the few fields that it needs from the decoded document. A full OpenAPI library would add to
// the start of every brig command, and would refuse descriptions for faults that do not matter here.
package openapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/brig-sandbox/brig/internal/base/bom"
)

// A node is a value in the document. What is absent, or of another type, reads as empty.
type node struct{ value any }

func parse(data []byte) (node, error) {
	data, err := bom.Decode(data)
	if err != nil {
		return node{}, err
	}
	var root node
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		err = json.Unmarshal(data, &root.value)
		if bad, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("line %d: %w", 1+bytes.Count(data[:bad.Offset], []byte("\n")), err)
		}
	} else {
		err = yaml.Unmarshal(data, &root.value)
	}
	if err == nil && root.at("openapi").value == nil && root.at("swagger").value == nil {
		err = errors.New(`it has no "openapi" or "swagger" key, so it does not describe an API`)
	}
	return root, err
}

func (n node) at(keys ...string) node {
	for _, key := range keys {
		object, _ := n.value.(map[string]any)
		list := n
		n = node{object[key]}
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(list.items()) {
			n = list.items()[i]
		}
	}
	return n
}

func (n node) keys() []string {
	object, _ := n.value.(map[string]any)
	return slices.Sorted(maps.Keys(object))
}

func (n node) items() []node {
	list, _ := n.value.([]any)
	items := make([]node, len(list))
	for i, value := range list {
		items[i] = node{value}
	}
	return items
}

func (n node) text() string {
	switch n.value.(type) {
	case string, int, float64:
		return fmt.Sprint(n.value)
	}
	return ""
}

// resolve follows $ref within the document. It reads no other file and fetches nothing.
func (n node) resolve(root node) (node, error) {
	for range 32 {
		ref := n.at("$ref").text()
		if ref == "" {
			return n, nil
		}
		pointer, local := strings.CutPrefix(ref, "#/")
		if !local {
			return node{}, fmt.Errorf("%s is in another file: bundle the description first", ref)
		}
		n = root
		for key := range strings.SplitSeq(pointer, "/") {
			key, _ = url.PathUnescape(key)
			n = n.at(strings.ReplaceAll(strings.ReplaceAll(key, "~1", "/"), "~0", "~"))
		}
		if n.value == nil {
			return node{}, fmt.Errorf("%s leads nowhere", ref)
		}
	}
	return node{}, errors.New("a $ref leads back to itself")
}

// baseURL returns the first server's address, with its variables at their defaults.
func baseURL(root node) string {
	if host := root.at("host").text(); host != "" {
		scheme, schemes := "https", root.at("schemes").items()
		if len(schemes) == 1 {
			scheme = schemes[0].text()
		}
		return scheme + "://" + host + root.at("basePath").text()
	}
	server := root.at("servers", "0")
	address := server.at("url").text()
	for _, name := range server.at("variables").keys() {
		address = strings.ReplaceAll(address, "{"+name+"}", server.at("variables", name, "default").text())
	}
	return address
}
