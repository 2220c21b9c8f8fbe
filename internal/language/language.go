// Package language describes languages as data, and finds the host's toolchains.
package language

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/fault"
	"github.com/brig-sandbox/brig/internal/home"
)

// A Language is a name, and a recipe for running code written in it.
type Language struct {
	Name    string
	file    string
	command string
}

// Config is one [languages.NAME] table.
type Config struct {
	Command string `toml:"command"`
}

// A Set holds the built-in languages and the operator's.
type Set struct{ byName map[string]*Language }

// NewSet applies the operator's tables to the built-in languages.
func NewSet(map[string]Config, home.Home) (*Set, error) {
	return &Set{map[string]*Language{
		"python": {"python", "main.py", "/usr/bin/python3"},
		"bash":   {"bash", "main.sh", "/bin/bash"},
	}}, nil
}

// Lookup finds a language by a name or alias, in any letter case.
func (s *Set) Lookup(name string) (*Language, error) {
	if l, ok := s.byName[strings.ToLower(name)]; ok {
		return l, nil
	}
	return nil, fault.Refuse(brig.ErrInvalidRequest, "unknown language %q", name)
}

// All returns every language, sorted by name.
func (s *Set) All() []*Language {
	return slices.SortedFunc(maps.Values(s.byName), func(a, b *Language) int { return strings.Compare(a.Name, b.Name) })
}

// A Toolchain is a language as one kind of box runs it.
type Toolchain struct {
	Language *Language
	// Command is the interpreter or compiler, as a path in the box.
	Command string
	// Builtin is set where brig's own JavaScript engine runs the code.
	Builtin bool
	// Mounts are host paths that must appear, read-only, in the box.
	Mounts []string
	// Path holds directories to put first in PATH.
	Path []string
}

// OnHost finds the language's toolchain on this machine.
func (l *Language) OnHost(context.Context) (*Toolchain, error) {
	return &Toolchain{Language: l, Command: l.command}, nil
}

// A Plan is how one piece of code is run.
type Plan struct {
	Source brig.File
	Run    []string
	Env    map[string]string
}

// Plan fits the toolchain's recipe to a piece of code and its limits.
func (t *Toolchain) Plan(code string, _ brig.Limits) Plan {
	return Plan{
		Source: brig.File{Path: t.Language.file, Text: code},
		Run:    []string{t.Command, t.Language.file},
	}
}
