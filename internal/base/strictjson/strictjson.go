// Package strictjson decodes JSON that has one meaning.
//
// encoding/json takes the last of two members with one name, and matches names in any letter case. Other
// parsers do not, so a proxy could approve one floor while brig obeyed another.
package strictjson

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"
)

// The errors that callers word in their own way. Like all of this package's, they read well after a colon.
var (
	ErrNotUTF8   = errors.New("it is not UTF-8") // the decoder would put other characters in its place
	ErrTruncated = errors.New("its JSON ends too soon")
	ErrTrailing  = errors.New("it goes on after its JSON value")
)

// Unmarshal decodes one value. At any depth it refuses a member that is given twice, and one that v lacks
// under exactly that name. After an error about a member, v holds what encoding/json made of data.
//
// A struct with its own UnmarshalJSON is held to its fields' tags, if it has any. The tag `exact:"name"`
// declares one more member, which that method reads.
func Unmarshal(data []byte, v any) error { return unmarshal(data, v, walker{}) }

// UnmarshalOpen is Unmarshal for what a later release may have written. It passes over an unknown member,
// unless that is a known one in another letter case.
func UnmarshalOpen(data []byte, v any) error { return unmarshal(data, v, walker{open: true}) }

// UnmarshalUntyped is for a document whose type is not known yet. Two members of an object may not have the
// same name in any letter case.
func UnmarshalUntyped(data []byte, v any) error {
	return unmarshal(data, v, walker{open: true, anyCase: true})
}

func unmarshal(data []byte, v any, w walker) error {
	if !utf8.Valid(data) {
		return ErrNotUTF8
	}
	err := json.Unmarshal(data, v)
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return notJSON(e)
	}
	w.data = data
	if misnamed := w.value(reflect.TypeOf(v)); misnamed != nil || err == nil {
		return misnamed
	}
	e, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !ok:
		return fmt.Errorf("%.200s", strings.TrimPrefix(err.Error(), "json: "))
	case e.Field == "":
		return fmt.Errorf("it is a JSON %.40s, and must be an object", e.Value)
	}
	return fmt.Errorf("field %.100q cannot be the JSON %.40s", withoutGoNames(e.Field), e.Value)
}

func notJSON(e *json.SyntaxError) error {
	switch text := e.Error(); {
	case strings.HasSuffix(text, "end of JSON input"):
		return ErrTruncated
	case strings.HasSuffix(text, "after top-level value"):
		return fmt.Errorf("%w, at byte %d", ErrTrailing, e.Offset-1)
	}
	return fmt.Errorf("it is not JSON: %w at byte %d", e, e.Offset)
}

// withoutGoNames drops the embedded structs from a field's path, which mean nothing to whoever wrote the JSON.
func withoutGoNames(path string) string {
	parts, kept := strings.Split(path, "."), ""
	for _, part := range parts[:len(parts)-1] {
		if part == strings.ToLower(part) {
			kept += part + "."
		}
	}
	return kept + parts[len(parts)-1]
}
