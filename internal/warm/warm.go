// Package warm makes boxes in which an interpreter is already waiting for its script.
//
// Where the provider can, Python is forked from a template that has loaded the operator's modules and has
// never seen a request. Elsewhere, and for Node, the interpreter is simply started ahead.
package warm

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/language"
	"github.com/brig-sandbox/brig/internal/provider"
)

var (
	//go:embed start.py
	pythonDriver string
	//go:embed start.cjs
	nodeDriver string
)

const (
	nodeDriverPath = "/tmp/.brig-start.cjs"
	// patience bounds an interpreter's start, with its modules.
	patience = 5 * time.Minute
)

// A Recipe starts an interpreter ahead of a cold command.
type Recipe struct {
	// Argv starts the interpreter.
	Argv   []string
	python bool
}

// For returns the recipe that stands in for a cold command, without the request's arguments, or nil where
// a warm start could behave differently.
func For(t *language.Toolchain, cold []string, req *brig.Request) *Recipe {
	// An interpreter reads its environment, and finds its modules, as it starts.
	if t == nil || t.Builtin || req.Cold || len(req.Env) > 0 || len(cold) < 2 || cold[0] != t.Command {
		return nil
	}
	switch t.Language.Name {
	case "python":
		isModule := func(f brig.File) bool { return slices.Contains([]string{".py", ".pyc", ".so"}, path.Ext(f.Path)) }
		if len(cold) > 2 || slices.ContainsFunc(req.Files, isModule) || req.Limits.StackBytes != 0 {
			return nil
		}
		return &Recipe{Argv: []string{cold[0], "-c", pythonDriver, cold[1], strings.Join(t.Language.Preload, " ")}, python: true}
	case "javascript", "typescript":
		return &Recipe{Argv: slices.Concat(cold[:1], []string{"--require=" + nodeDriverPath}, cold[1:])}
	}
	return nil
}

// Message is what a waiting interpreter is sent, as Command.Argv[0], to run its script with the arguments.
func Message(args []string) string {
	var body strings.Builder
	for _, arg := range args {
		body.WriteString(arg + "\x00")
	}
	return fmt.Sprintf("%08d%s", body.Len(), &body)
}

// A Source makes warm boxes of one kind. It is a pool.Source.
type Source struct {
	Provider provider.Provider
	Spec     provider.Spec
	Recipe   *Recipe
	Env      []string

	mu       sync.Mutex
	tried    bool
	template provider.Template
}

// Make returns a box whose interpreter is waiting.
func (s *Source) Make(ctx context.Context) (provider.Box, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	template := s.forkable(ctx)
	if template == nil {
		return s.startAhead(ctx)
	}
	box, err := template.Fork(ctx)
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		s.forget(template)
	}
	return box, err
}

// forkable returns the template, which it starts on first use, or nil if there can be none.
func (s *Source) forkable(ctx context.Context) provider.Template {
	s.mu.Lock()
	defer s.mu.Unlock()
	if forker, ok := s.Provider.(provider.Forker); ok && s.Recipe.python && !s.tried {
		s.tried = true
		s.template, _ = forker.Template(ctx, s.Spec, provider.Command{Argv: s.Recipe.Argv, Env: s.Env})
	}
	return s.template
}

// forget drops a template that has failed, so that the next box starts another.
func (s *Source) forget(template provider.Template) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.template == template && template != nil {
		template.Close()
		s.template, s.tried = nil, false
	}
}

// MemoryBytes is the template's size.
func (s *Source) MemoryBytes() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.template == nil {
		return 0
	}
	return s.template.MemoryBytes()
}

// Close ends the template.
func (s *Source) Close() { s.forget(s.template) }
