package local

import (
	"maps"
	"slices"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/egress/network"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/setup"
)

// A Network lets the requests that name it reach some hosts. Whatever the code can read, it can send there.
// The fields are those of a [networks.NAME] table, which docs/how-to/networks.md describes.
type Network struct {
	Name string
	// Description tells a model what the hosts are for.
	Description string
	// Allow holds entries like "example.com", "*.example.org:8443" and "*".
	Allow []string
	// Addresses pins names to IP addresses. No other name may lead to a private one.
	Addresses map[string]string
	// The budgets of one sandbox. Zero takes the default.
	MaxConnections int
	MaxBytes       int64
}

// WithNetwork defines a network, beside "packages" and those of the configuration file.
func WithNetwork(n Network) Option {
	add := func(c *engine.Config) error {
		if err := c.Networks.Add(network.Definition{
			Name: n.Name, Description: n.Description, Allow: slices.Clone(n.Allow), Addresses: maps.Clone(n.Addresses),
			MaxConnections: n.MaxConnections, MaxBytes: n.MaxBytes,
		}); err != nil {
			return fault.Refuse(brig.ErrInvalidRequest, "network %q: %w", n.Name, err)
		}
		return nil
	}
	return Option{func(s *setup.Settings) error { s.Adjust = append(s.Adjust, add); return nil }}
}
