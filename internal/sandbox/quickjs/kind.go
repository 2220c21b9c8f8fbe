package quickjs

import (
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// Kind describes the provider.
var Kind = provider.Kind{Name: "quickjs", New: func(provider.Settings) (provider.Provider, error) { return Provider{}, nil }}
