package broker

import (
	"fmt"
	"slices"
	"strings"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
)

// A Set holds the operator's grants. Its zero value has none. Add them all before any other use.
type Set struct{ grants []*grant }

// Add checks a definition and adds it. The error is a *Mistake where one field is at fault.
func (s *Set) Add(d Definition) error {
	g, err := compile(d)
	if err != nil {
		return err
	}
	for _, other := range s.grants {
		if URLVariable(other.name) == URLVariable(g.name) {
			return fmt.Errorf("it would share %s with grant %q: rename one", URLVariable(g.name), other.name)
		}
	}
	s.grants = append(s.grants, g)
	return nil
}

// Check refuses names that this caller and owner may not use.
func (s *Set) Check(caller, owner string, names []string) error {
	_, err := s.find(caller, owner, names)
	return err
}

func (s *Set) find(caller, owner string, names []string) ([]*grant, error) {
	var found []*grant
	for _, name := range names {
		i := slices.IndexFunc(s.grants, func(g *grant) bool { return g.name == name })
		if i < 0 {
			return nil, fault.Hint(fault.Refuse(brig.ErrInvalidRequest, "unknown grant %.80q", name), "%s", s.offer(caller))
		}
		g := s.grants[i]
		if !g.admits(caller) {
			return nil, fault.Hint(fault.Refuse(brig.ErrForbidden, "caller %q may not use grant %q", caller, name),
				"the operator can add %q to the grant's callers", caller)
		}
		if err := g.checkOwner(owner); err != nil {
			return nil, fault.Refuse(brig.ErrInvalidRequest, "grant %q %w", name, err)
		}
		if !slices.Contains(found, g) {
			found = append(found, g)
		}
	}
	return found, nil
}

func (s *Set) offer(caller string) string {
	var names []string
	for _, g := range s.grants {
		if g.admits(caller) {
			names = append(names, g.name)
		}
	}
	if names == nil {
		return "you have no grants: the operator defines them, as docs/how-to/grants.md describes"
	}
	return "your grants are " + strings.Join(names, ", ")
}

// For describes the grants that a caller may use.
func (s *Set) For(caller string) []brig.GrantInfo {
	infos := []brig.GrantInfo{}
	for _, g := range s.grants {
		if g.admits(caller) {
			infos = append(infos, g.info(""))
		}
	}
	return infos
}

// Describe describes a grant, whoever may use it. An owner, if given, is filled in.
func (s *Set) Describe(name, owner string) (brig.GrantInfo, error) {
	var names []string
	for _, g := range s.grants {
		if g.name == name {
			return g.info(owner), nil
		}
		names = append(names, g.name)
	}
	hint := "the configuration has none: name it with --config"
	if names != nil {
		hint = "the configuration has " + strings.Join(names, ", ")
	}
	return brig.GrantInfo{}, fault.Hint(fault.New(brig.ErrNotFound, "unknown grant %.80q", name), "%s", hint)
}

// Close drops the connections to the APIs.
func (s *Set) Close() {
	for _, g := range s.grants {
		g.transport.CloseIdleConnections()
	}
}
