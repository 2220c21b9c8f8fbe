//go:build !linux || !(amd64 || arm64)

package native

import (
	"context"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// A Provider refuses everything on this system.
type Provider struct{ provider.Plain }

// New returns the provider.
func New(Config) *Provider { return &Provider{} }

func refusal() error {
	return fault.Hint(fault.Refuse(brig.ErrUnsupported, "it needs Linux on amd64 or arm64"), `"brig setup docker" gives this machine the container tier`)
}

// Probe fails.
func (*Provider) Probe(context.Context) (provider.Evidence, error) {
	return provider.Evidence{}, refusal()
}

// Identity is empty.
func (*Provider) Identity() string { return "" }

// Toolchain fails.
func (*Provider) Toolchain(context.Context, *language.Language) (*language.Toolchain, error) {
	return nil, refusal()
}

// Start fails.
func (*Provider) Start(context.Context, provider.Spec) (provider.Box, error) { return nil, refusal() }

// Close does nothing.
func (*Provider) Close() error { return nil }
