package assemble

import (
	"github.com/brig-sandbox/brig/internal/provider"
	"github.com/brig-sandbox/brig/internal/provider/wasm"
)

func init() {
	factories["wasm"] = func(s Settings) (provider.Provider, error) { return wasm.New(s.Home, s.InProcess), nil }
}
