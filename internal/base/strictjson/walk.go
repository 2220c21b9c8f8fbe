package strictjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
)

// A walker checks the names in JSON whose syntax is known to be right.
type walker struct {
	data []byte
	at   int

	open, anyCase bool
}

// value walks what is decoded into a t. A nil t takes anything.
func (w *walker) value(t reflect.Type) error {
	for t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch w.next() {
	case '{':
		return w.object(t)
	case '[':
		item := elem(t, reflect.Slice, reflect.Array)
		for w.at++; w.more(']'); {
			if err := w.value(item); err != nil {
				return err
			}
		}
	case '"':
		w.quoted()
	default:
		for w.at < len(w.data) && !strings.ContainsRune(",]}", rune(w.data[w.at])) {
			w.at++
		}
	}
	return nil
}

func (w *walker) object(t reflect.Type) error {
	fields, seen := fieldsOf(t), map[string]bool{}
	for w.at++; w.more('}'); {
		name := w.name()
		key := name
		if w.anyCase {
			key = strings.ToLower(strings.ToUpper(name))
		}
		if seen[key] {
			return fmt.Errorf("field %.80q appears twice", name)
		}
		seen[key] = true
		member, known := fields[name]
		if fields == nil {
			member = elem(t, reflect.Map)
		} else if !known {
			if err := w.unknown(name, fields); err != nil {
				return err
			}
		}
		if err := w.value(member); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) unknown(name string, known fields) error {
	for right := range known {
		if strings.EqualFold(name, right) {
			return fmt.Errorf("unknown field %.80q: write it %q", name, right)
		}
	}
	if w.open {
		return nil
	}
	return fmt.Errorf("unknown field %.80q%s", name, known.advice())
}

// next skips space and separators, and returns the byte after them.
func (w *walker) next() byte {
	for w.data[w.at] <= ' ' || w.data[w.at] == ',' || w.data[w.at] == ':' {
		w.at++
	}
	return w.data[w.at]
}

func (w *walker) more(end byte) bool {
	if w.next() != end {
		return true
	}
	w.at++
	return false
}

// quoted passes over a string, and returns it with its quotes.
func (w *walker) quoted() []byte {
	start := w.at
	for {
		w.at += 1 + bytes.IndexByte(w.data[w.at+1:], '"')
		before := w.data[start:w.at]
		if backslashes := len(before) - len(bytes.TrimRight(before, `\`)); backslashes%2 == 0 {
			w.at++
			return w.data[start:w.at]
		}
	}
}

func (w *walker) name() string {
	quoted := w.quoted()
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1])
	}
	var name string
	_ = json.Unmarshal(quoted, &name) // its syntax is right
	return name
}
