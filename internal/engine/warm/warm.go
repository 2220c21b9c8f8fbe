// Package warm makes boxes in which an interpreter is already waiting for its script.
//
// The interpreter is started with a cold run's command, and held before it opens the script, so that its own
// code runs the script and ends the process. Where the provider can, Python is copied from a template that has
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

// A Source makes warm boxes of one kind. It is a pool.Template.
type Source struct {
	Provider provider.Provider
	Spec     provider.Spec
	Recipe   *Recipe
	// Apart starts each interpreter anew, so that no two share a hash seed or an address layout.
	Apart bool

	mu       sync.Mutex
	template provider.Template
	// proven is set once the template has made a box, and hopeless once one has failed to make its first.
	proven, hopeless bool
	bytes            atomic.Int64
	spoke            witness
}

// A witness is a writer that only remembers that it was used.
type witness struct{ atomic.Bool }

func (w *witness) Write(p []byte) (int, error) {
	w.Store(true)
	return len(p), nil
}

// Make returns a box whose interpreter is waiting.
func (s *Source) Make(ctx context.Context) (provider.Box, error) {
	return s.make(ctx, s.startAhead, provider.Template.Fork)
}

// Host is Make for a spec that adds grants or a network to the source's. It needs a template.
func (s *Source) Host(ctx context.Context, spec provider.Spec) (provider.Box, error) {
	without := func(context.Context) (provider.Box, error) { return nil, errors.ErrUnsupported }
	return s.make(ctx, without, func(t provider.Template, ctx context.Context) (provider.Box, error) {
		box, err := t.Host(ctx, spec)
		if err != nil {
			return nil, err
		}
		return s.startIn(ctx, box, nil)
	})
}

// Prepare makes the template, and tries it.
func (s *Source) Prepare(ctx context.Context) error {
	box, err := s.Make(ctx)
	if err != nil {
		return err
	}
	return box.Close()
}

func (s *Source) make(ctx context.Context, without func(context.Context) (provider.Box, error),
	with func(provider.Template, context.Context) (provider.Box, error),
) (box provider.Box, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for again := true; again && !s.spoke.Load(); {
		if template, copies := s.current(ctx); template == nil {
			box, err = without(ctx)
			again = false
		} else if box, err = with(template, ctx); ctx.Err() == nil && copies {
			again = s.judge(template, err)
		} else {
			again = false
		}
	}
	if s.spoke.Load() {
		if box != nil {
			box.Close()
		}
		return nil, errSpoke
	}
	return box, err
}

// current returns the template, which it makes on first use, or nil if there can be none.
func (s *Source) current(ctx context.Context) (_ provider.Template, copies bool) {
	if !s.Provider.Capabilities().Forks || !s.Recipe.python {
		return nil, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.template == nil {
		cmd := s.Recipe.command()
		cmd.Stdout, cmd.Stderr = &s.spoke, &s.spoke
		if !s.Apart && !s.hopeless {
			s.template, _ = s.Provider.Template(ctx, s.Spec, cmd, s.Recipe.files(), pythonFolder+"/fork")
		}
		if s.template == nil && ctx.Err() == nil {
			s.template, _ = s.Provider.Template(ctx, s.Spec, cmd, s.Recipe.files(), "")
		}
	}
	if s.template != nil {
		s.bytes.Store(s.template.MemoryBytes())
	}
	return s.template, s.bytes.Load() > 0
}

// judge drops a template that has failed, as one does whose libraries were upgraded, and says whether to try again.
func (s *Source) judge(template provider.Template, err error) (again bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.template != template:
	case err == nil:
		s.proven = true
	default:
		s.hopeless = !s.proven
		s.drop()
	}
	return err != nil
}

func (s *Source) drop() {
	if s.template != nil {
		s.template.Close()
	}
	s.template, s.proven = nil, false
	s.bytes.Store(0)
}

// MemoryBytes is the template's size.
func (s *Source) MemoryBytes() int64 { return s.bytes.Load() }

// Close ends the template.
func (s *Source) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop()
}
