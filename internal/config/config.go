// Package config reads the configuration file.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/base/units"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
)

// Version is the file format that this release reads. A file without `version` has version 1.
const Version = 1

// A File is a configuration. The zero File sets nothing, and a zero field takes its default.
// docs/reference/configuration.md describes each key.
type File struct {
	Path string `toml:"-"`
	Text []byte `toml:"-"`

	Version   int                        `toml:"version"`
	Providers []string                   `toml:"providers"`
	MinTier   string                     `toml:"min_tier"`
	MaxLimits Limits                     `toml:"max_limits"`
	Languages map[string]language.Config `toml:"languages"`
	Pool      Pool                       `toml:"pool"`
	Sessions  Sessions                   `toml:"sessions"`
	Snapshots Snapshots                  `toml:"snapshots"`
	Receipts  Receipts                   `toml:"receipts"`
	Grants    map[string]Grant           `toml:"grants"`
	Networks  map[string]Network         `toml:"networks"`
	Images    map[string]Image           `toml:"images"`
	Egress    Egress                     `toml:"egress"`

	// CompileCache bounds the compiled programs on disk. Zero keeps none.
	CompileCache *units.Size `toml:"compile_cache"`

	Native      Native      `toml:"native"`
	GVisor      GVisor      `toml:"gvisor"`
	Docker      Docker      `toml:"docker"`
	QEMU        QEMU        `toml:"qemu"`
	E2B         E2B         `toml:"e2b"`
	DockerCloud DockerCloud `toml:"dockercloud"`

	Server Server `toml:"server"`
	Judge  Judge  `toml:"judge"`
	Exams  Exams  `toml:"exams"`
	E2BAPI E2BAPI `toml:"e2b_api"`
	Judge0 Judge0 `toml:"judge0"`
	Piston Piston `toml:"piston"`
	Fleet  Fleet  `toml:"fleet"`

	Quotas map[string]Quota `toml:"quotas"`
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
	f := &File{Path: name, Text: text}
	if err == nil {
		err = toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(f)
	}
	if err != nil {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "%s%s", name, explain(err))
	}
	if v := f.Version; v < 0 || v > Version {
		return nil, fault.Refuse(brig.ErrInvalidRequest, "%s has version %d and this brig reads version %d: upgrade brig", name, v, Version)
	}
	return f, nil
}

func explain(err error) string {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return fmt.Sprintf(":%d: unknown key %q: docs/reference/configuration.md lists the keys", line, strings.Join(unknown.Errors[0].Key(), "."))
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

// Program leaves a bare name to be found in PATH, and resolves a path as the file's others.
func (f *File) Program(name string) string {
	if name == filepath.Base(name) {
		return name
	}
	return f.Resolve(name)
}

// Mistake returns the error for a value that cannot be used.
func (f *File) Mistake(format string, args ...any) error {
	return fault.Refuse(brig.ErrInvalidRequest, "%s: %w", f.Path, fmt.Errorf(format, args...))
}
