// Package language describes languages as data, and finds their toolchains.
package language

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/base/units"
)

// Config is one [languages.NAME] table. A key that is left out keeps the built-in language's value.
type Config struct {
	Aliases    []string `toml:"aliases"`
	Extensions []string `toml:"extensions"`
	// Command is the interpreter or compiler: a name to find in PATH, or an absolute path.
	Command string `toml:"command"`
	// File is the name that the code is saved under.
	File string `toml:"file"`
	// Compile and Run are argument lists, in which the placeholders of plan.go are filled in.
	Compile []string `toml:"compile"`
	Run     []string `toml:"run"`
	// Artifacts are globs for what Compile makes and Run needs.
	Artifacts []string          `toml:"artifacts"`
	Env       map[string]string `toml:"env"`
	// Mounts are host paths that the toolchain needs besides its own prefix.
	Mounts []string `toml:"mounts"`
	// With names languages whose toolchains the code may call, where they are installed.
	With []string `toml:"with"`

	Preload       []string   `toml:"preload"`
	TimeFactor    float64    `toml:"time_factor"`
	CompileCPU    units.Time `toml:"compile_cpu"`
	CompileMemory units.Size `toml:"compile_memory"`
}

// A Language is a name, and a recipe for running code written in it.
type Language struct {
	Name string
	// TimeFactor multiplies a problem's time limit when a solution is judged.
	TimeFactor float64
	// Preload names the modules that an interpreter which is started ahead imports.
	Preload []string

	recipe
	set  *Set
	host hostMemo
}

// A Set holds the built-in languages and the operator's.
type Set struct {
	home        home.Home
	all         []*Language
	byName      map[string]*Language
	byExtension map[string]*Language
}

// NewSet applies the operator's tables to the built-in languages.
func NewSet(tables map[string]Config, h home.Home) (*Set, error) {
	s := &Set{home: h, byName: map[string]*Language{}, byExtension: map[string]*Language{}}
	for name, r := range builtins() {
		s.add(&Language{Name: name, recipe: r})
	}
	s.addFurther(tables)
	configured := map[*Language]string{}
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		l := s.byName[strings.ToLower(name)]
		if l == nil {
			l = &Language{Name: strings.ToLower(name)}
		}
		if other, twice := configured[l]; twice {
			return nil, fault.Refuse(brig.ErrInvalidRequest, "[languages.%s] and [languages.%s] are one language: keep one", other, name)
		}
		configured[l] = name
		if err := s.configure(l, tables[name]); err != nil {
			return nil, fault.Hint(fault.Refuse(brig.ErrInvalidRequest, "[languages.%s]: %w", name, err), "docs/reference/languages.md lists the keys")
		}
	}
	for l, name := range configured {
		if i := slices.IndexFunc(l.With, func(n string) bool { return s.byName[strings.ToLower(n)] == nil }); i >= 0 {
			return nil, fault.Refuse(brig.ErrInvalidRequest, "[languages.%s]: with: unknown language %q", name, l.With[i])
		}
	}
	slices.SortFunc(s.all, func(a, b *Language) int { return strings.Compare(a.Name, b.Name) })
	return s, nil
}

func (s *Set) add(l *Language) {
	if l.set == nil {
		l.set, s.all = s, append(s.all, l)
	}
	l.TimeFactor, l.Preload = cmp.Or(l.Config.TimeFactor, 1), l.Config.Preload
	s.byName[l.Name] = l
	for _, alias := range l.Aliases {
		s.byName[strings.ToLower(alias)] = l
	}
	for _, ext := range l.Extensions {
		s.byExtension["."+strings.TrimPrefix(strings.ToLower(ext), ".")] = l
	}
}

func (s *Set) configure(l *Language, c Config) error {
	for _, alias := range c.Aliases {
		if other := s.byName[strings.ToLower(alias)]; other != nil && other != l {
			return fmt.Errorf("the alias %q already stands for %s", alias, other.Name)
		}
	}
	l.override(c)
	// A new language takes its file's extension, unless that would take it from another.
	if ext := strings.ToLower(path.Ext(l.File)); len(l.Extensions) == 0 && ext != "" && s.byExtension[ext] == nil {
		l.Extensions = []string{ext}
	}
	s.add(l)
	return l.check()
}

func (r *recipe) override(c Config) {
	r.Aliases, r.Extensions = append(r.Aliases, c.Aliases...), append(r.Extensions, c.Extensions...)
	r.Command, r.Mounts, r.Preload = c.Command, c.Mounts, c.Preload
	r.TimeFactor, r.CompileCPU, r.CompileMemory = cmp.Or(c.TimeFactor, r.TimeFactor), c.CompileCPU, c.CompileMemory
	if c.File != "" {
		r.File, r.name = c.File, nil
	}
	if c.Compile != nil {
		r.Compile, r.helpers = c.Compile, nil
	}
	if c.Artifacts != nil {
		r.Artifacts = c.Artifacts
	}
	if c.Run != nil {
		r.Run, r.helpers = c.Run, nil
	}
	if c.With != nil {
		r.With = c.With
	}
	env := map[string]string{}
	maps.Copy(env, r.Env)
	maps.Copy(env, c.Env)
	r.Env = env
}

func (r *recipe) check() error {
	switch {
	case r.Command == "" && r.programs == nil, r.File == "", len(r.Run) == 0:
		return errors.New("a new language needs command, file and run")
	case r.Command == builtinCommand && r.builtin == nil:
		return fmt.Errorf("command: %q runs only JavaScript and TypeScript", builtinCommand)
	case strings.Contains(r.Command, "/") && !isAbs(r.Command):
		return fmt.Errorf("command %q is relative: give a name to find in PATH, or an absolute path", r.Command)
	case !fs.ValidPath(r.File) || r.File == ".":
		return fmt.Errorf("file %q is not a name inside /box", r.File)
	case len(r.Compile) > 0 && len(r.Artifacts) == 0:
		return errors.New(`compile needs artifacts, the files that it makes, such as ["main"]`)
	case !(r.TimeFactor >= 0) || math.IsInf(r.TimeFactor, 0) || r.CompileCPU.Duration < 0 || r.CompileMemory < 0:
		return errors.New("time_factor, compile_cpu and compile_memory must be positive numbers")
	}
	for _, mount := range r.Mounts {
		if !isAbs(mount) {
			return fmt.Errorf("the mount %q is not an absolute path", mount)
		}
	}
	if err := (brig.Request{Argv: []string{r.File}, Collect: r.Artifacts, Env: r.Env}).Validate(); err != nil {
		return errors.New(fault.From(err).Detail)
	}
	compile := slices.DeleteFunc(slices.Clone(r.Compile), func(word string) bool { return word == sourcesWord })
	return checkPlaceholders(slices.Concat(compile, r.Run, slices.Collect(maps.Values(r.Env))))
}

// isAbs accepts a Linux path on any host, since a sandbox's paths are Linux's.
func isAbs(name string) bool { return path.IsAbs(name) || filepath.IsAbs(name) }

// Lookup finds a language by a name or alias, in any letter case.
func (s *Set) Lookup(name string) (*Language, error) {
	if l, ok := s.byName[strings.ToLower(strings.TrimSpace(name))]; ok {
		return l, nil
	}
	return nil, fault.Refuse(brig.ErrInvalidRequest, "unknown language %.80q: use %s", name, s.names())
}

// ForFile finds a language by a file's extension, in any letter case.
func (s *Set) ForFile(name string) (*Language, error) {
	if l, ok := s.byExtension[strings.ToLower(filepath.Ext(name))]; ok {
		return l, nil
	}
	return nil, fault.Refuse(brig.ErrInvalidRequest, "cannot tell the language of %q from its extension: name one of %s", name, s.names())
}

// All returns every language, sorted by name.
func (s *Set) All() []*Language { return slices.Clone(s.all) }

func (s *Set) names() string {
	names := make([]string, len(s.all))
	for i, l := range s.all {
		names[i] = l.Name
	}
	return strings.Join(names, ", ")
}
