//go:build !linux || !(amd64 || arm64)

package gvisor

import (
	"github.com/brig-sandbox/brig/internal/provider"
	"github.com/brig-sandbox/brig/internal/provider/outer"
)

// New returns the provider.
func New(Config) provider.Provider {
	return outer.Absent{Provider: name, Needs: "Linux on amd64 or arm64"}
}
