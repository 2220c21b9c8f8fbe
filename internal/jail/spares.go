//go:build linux && (amd64 || arm64)

package jail

import (
	"slices"
	"sync"
	"time"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
)

const (
	mostSpares  = 32
	mostParents = 16
	// spareLife is how long spares wait after the last sandbox has ended.
	spareLife = 2 * time.Second
)

// Spares hands the network namespace and the cgroup of an ended sandbox to a later one, where they show
// no trace of use. Making and destroying these two is a third of a sandbox's cost. It also keeps their parents.
// The nil Spares keeps nothing. Sandboxes that share one must share their cgroup.Host.
type Spares struct {
	mu       sync.Mutex
	networks []*network
	groups   []*cgroup.Group
	parents  []*parent // the last used comes last
	expiry   *time.Timer
	failure  error // the first group that could not be removed
}

// parent returns the parent for a Spec's mounts. It returns nil the first time that it sees them, since one
// sandbox does not repay a parent.
func (s *Spares) parent(spec *Spec) *parent {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, p := range slices.Backward(s.parents) {
		if slices.Equal(p.mounts, spec.Mounts) {
			s.parents = append(slices.Delete(s.parents, i, i+1), p)
			return p
		}
	}
	if points, ok := spec.mountPoints(); ok {
		if s.parents = append(s.parents, &parent{mounts: slices.Clone(spec.Mounts), points: points}); len(s.parents) > mostParents {
			s.parents[0].retire()
			s.parents = slices.Delete(s.parents, 0, 1)
		}
	}
	return nil
}

// network returns a spare, or begins a new namespace.
func (s *Spares) network() *network {
	if s == nil {
		if n := early.Swap(nil); n != nil {
			return n
		}
		return makeNetwork(false)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.networks) - 1
	if last < 0 {
		return makeNetwork(true)
	}
	n := s.networks[last]
	s.networks = s.networks[:last]
	return n
}

// group returns a spare with those limits, or a new group.
func (s *Spares) group(host *cgroup.Host, limits cgroup.Limits) (*cgroup.Group, error) {
	if s != nil {
		s.mu.Lock()
		for i, g := range slices.Backward(s.groups) {
			if g.Limits() == limits {
				s.groups = slices.Delete(s.groups, i, i+1)
				s.mu.Unlock()
				return g, nil
			}
		}
		s.mu.Unlock()
	}
	return host.New(limits)
}

// giveBack keeps or destroys what a sandbox had. All of its processes must be gone.
func (s *Spares) giveBack(n *network, g *cgroup.Group) error {
	if s != nil {
		untouched, renewed := n.untouched(), g.Renew()
		s.mu.Lock()
		if untouched && len(s.networks) < mostSpares {
			s.networks, n = append(s.networks, n), nil
		}
		if renewed {
			if s.groups, g = append(s.groups, g), new(cgroup.Group); len(s.groups) > mostSpares {
				g, s.groups = s.groups[0], s.groups[1:]
			}
		}
		if s.expiry == nil {
			s.expiry = time.AfterFunc(spareLife, func() { _ = s.Clear() })
		}
		s.expiry.Reset(spareLife)
		s.mu.Unlock()
	}
	n.close()
	return g.Remove()
}

// Clear destroys the spares, and reports any that could ever not be.
func (s *Spares) Clear() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range s.networks {
		n.close()
	}
	for _, g := range s.groups {
		if err := g.Remove(); s.failure == nil {
			s.failure = err
		}
	}
	for _, p := range s.parents {
		p.retire()
	}
	s.networks, s.groups, s.parents = nil, nil, nil
	return s.failure
}
