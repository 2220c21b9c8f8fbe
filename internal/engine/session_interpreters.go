package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/change"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/receipt"
)

const maxInterpreters = 64

// An interpreterSlot is a name for an interpreter, with the one that runs under it now.
type interpreterSlot struct {
	name string

	mu sync.Mutex
	// kind and user are fixed by the first cell.
	kind, user string
	dir        string
	preset     map[string]string
	secrets    []string
	running    *interpreter
	removed    bool
}

// stop kills the interpreter, so that the next cell starts another.
func (c *interpreterSlot) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running != nil {
		c.running.process.Kill()
	}
	c.running = nil
}

// regainSecrets takes from a cell's variables those that a snapshot left out. It needs mu.
func (c *interpreterSlot) regainSecrets(env map[string]string) {
	regained := map[string]string{}
	for _, name := range c.secrets {
		if value, given := env[name]; given {
			regained[name] = value
		}
	}
	maps.Copy(regained, c.preset)
	c.preset = regained
}

// slot finds the slot of a name, or makes it.
func (s *session) slot(name string) (*interpreterSlot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.interpreters, func(c *interpreterSlot) bool { return c.name == name }); i >= 0 {
		return s.interpreters[i], nil
	}
	c := &interpreterSlot{name: name}
	if name == python || name == javascript {
		c.kind = name
	} else if len(s.interpreters) >= maxInterpreters {
		return nil, fault.Refuse(brig.ErrTooLarge, "the session has %d interpreters: reset one", maxInterpreters)
	}
	s.interpreters = append(s.interpreters, c)
	return c, nil
}

// slotFor returns the slot that a cell of this kind runs in. Each user has interpreters of their own.
func (s *session) slotFor(name, kind, user string) (*interpreterSlot, error) {
	if name == "" && user != "" {
		name = kind + "@" + user
	}
	c, err := s.slot(cmp.Or(name, kind))
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kind == "" {
		c.kind, c.user = kind, user
	}
	if c.kind != kind {
		return nil, fault.New(brig.ErrInvalidRequest, "the interpreter %q runs %s", name, c.kind)
	}
	if c.user != user {
		return nil, fault.New(brig.ErrInvalidRequest, "the interpreter %q was started by another user: name another, or none", name)
	}
	return c, nil
}

// Reset forgets a name that is given nothing to start with.
func (s *session) Reset(ctx context.Context, next brig.Interpreter) (*brig.Receipt, error) {
	_, leave, err := s.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	terms := change.Terms(next)
	terms.Language = "any"
	if next.Name == "" {
		return nil, fault.Refuse(brig.ErrInvalidRequest, `name the interpreter: cells that name none use "python", "javascript" and "bash"`)
	}
	if err := cmp.Or(terms.Validate(), s.chain.room()); err != nil {
		return nil, err
	}
	for _, name := range next.Secrets {
		if _, ok := next.Env[name]; !ok {
			return nil, fault.Refuse(brig.ErrInvalidRequest, "secrets names %.80q, which is not in env", name)
		}
	}
	c, err := s.slot(next.Name)
	if err != nil {
		return nil, err
	}
	forget := next.Cwd == "" && len(next.Env) == 0 && next.Name != python && next.Name != javascript
	c.mu.Lock()
	c.dir, c.preset, c.removed = workDir(next.Cwd), maps.Clone(next.Env), forget
	c.secrets = slices.Compact(slices.Sorted(slices.Values(next.Secrets)))
	c.mu.Unlock()
	if c.stop(); forget {
		s.mu.Lock()
		s.interpreters = slices.DeleteFunc(s.interpreters, func(other *interpreterSlot) bool { return other == c })
		s.mu.Unlock()
	}
	return s.e.note(s.chain, &receipt.Record{Kind: receipt.Reset, Request: receipt.DescribeRequest(change.Terms(next))}, nil)
}
