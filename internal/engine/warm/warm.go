// Package warm makes boxes in which an interpreter is already waiting for its script.
//
// The interpreter is started with a cold run's command, and held before it opens the script, so that its own
// code runs the script and ends the process. Where the provider can, Python is forked from a template that has
// loaded the operator's modules and has never seen a request. Elsewhere, and for Node, it is simply started ahead.
package warm

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// patience bounds an interpreter's start, with its modules.
const patience = 5 * time.Minute

// errSpoke keeps runs cold where each would show what the interpreter prints as it starts.
var errSpoke = errors.New("the interpreter printed something as it started")

// A Source makes warm boxes of one kind. It is a pool.Source.
type Source struct {
	Provider provider.Provider
	Spec     provider.Spec
	Recipe   *Recipe
	Env      []string

	mu       sync.Mutex
	tried    bool
	template provider.Template
	spoke    witness
}

// A witness is a writer that only remembers that it was used.
type witness struct{ atomic.Bool }

func (w *witness) Write(p []byte) (int, error) {
	w.Store(true)
	return len(p), nil
}

// Make returns a box whose interpreter is waiting.
func (s *Source) Make(ctx context.Context) (provider.Box, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if s.spoke.Load() {
		return nil, errSpoke
	}
	box, err := s.make(ctx)
	if err == nil && s.spoke.Load() {
		box.Close()
		return nil, errSpoke
	}
	return box, err
}

func (s *Source) make(ctx context.Context) (provider.Box, error) {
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
	if s.Provider.Capabilities().Forks && s.Recipe.python && !s.tried {
		s.tried = true
		cmd := s.Recipe.command(s.Env)
		cmd.Stdout, cmd.Stderr = &s.spoke, &s.spoke
		s.template, _ = s.Provider.Template(ctx, s.Spec, cmd, s.Recipe.files, pythonFolder+"/fork")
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
