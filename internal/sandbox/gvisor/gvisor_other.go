//go:build !linux || !(amd64 || arm64)

package gvisor

import (
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/sandbox/runtimes"
)

// New returns the provider.
func New(Config) provider.Provider {
	return runtimes.Absent{Provider: name, Needs: "Linux on amd64 or arm64"}
}
