// Package config reads the configuration file.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/home"
)

// Version is the file format that this release reads. A file without `version` has version 1.
const Version = 1

var (
	keys    []reflect.StructField
	version = Declare[int]("version")
)

// A Key is a top-level key or table of the file, and the type that it decodes into.
type Key[T any] struct{ index int }

// Declare adds a key to the format. Call it from a package-level variable.
func Declare[T any](name string) Key[T] {
	keys = append(keys, reflect.StructField{
		Name: "Key_" + name, Type: reflect.TypeFor[T](), Tag: reflect.StructTag(`toml:"` + name + `"`),
	})
	return Key[T]{len(keys) - 1}
}

// In returns the key's value in a file, or its zero value.
func (k Key[T]) In(f *File) (value T) {
	if f != nil && f.values.IsValid() {
		value = f.values.Field(k.index).Interface().(T)
	}
	return value
}

// A File is a configuration. The zero File sets nothing.
type File struct {
	Path   string
	Text   []byte
	values reflect.Value
}

// Find reads the named file; without a name, the one in BRIG_CONFIG, or else config.toml in the home if
// there is one. The working directory is never searched: untrusted code may have written it.
func Find(name string, h home.Home) (*File, error) {
	if name == "" {
		name = os.Getenv("BRIG_CONFIG")
	}
	if name != "" {
		return Load(name)
	}
	name, err := h.State("config.toml")
	if err != nil {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "%w", err)
	}
	f, err := Load(name)
	if errors.Is(err, fs.ErrNotExist) {
		return &File{}, nil
	}
	return f, err
}

// Load reads a file.
func Load(name string) (*File, error) {
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "reading the configuration: %w", err)
	}
	return Parse(name, data)
}

// Parse decodes a file's content. An unknown key is an error.
func Parse(name string, data []byte) (*File, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	values := reflect.New(reflect.StructOf(keys))
	if err == nil {
		err = toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(values.Interface())
	}
	if err != nil {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "%s%s", name, explain(err))
	}
	f := &File{Path: name, Text: text, values: values.Elem()}
	if v := version.In(f); v < 0 || v > Version {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "%s has version %d and this brig reads version %d: upgrade brig", name, v, Version)
	}
	return f, nil
}

func explain(err error) string {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return fmt.Sprintf(":%d: unknown key %q: docs/configuration.md lists the keys", line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	message := strings.TrimPrefix(err.Error(), "toml: ")
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		return fmt.Sprintf(":%d: %s", line, message)
	}
	return ": " + message
}

// Resolve returns a path from the file as an absolute one; a relative path starts beside the file.
func (f *File) Resolve(name string) string {
	if name == "" || filepath.IsAbs(name) {
		return name
	}
	name = filepath.Join(filepath.Dir(f.Path), name)
	if abs, err := filepath.Abs(name); err == nil {
		return abs
	}
	return name
}
