package wasm

import (
	"context"
	"io"
	"os"

	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// Kind describes the provider.
var Kind = provider.Kind{
	Name: "wasm",
	New:  func(s provider.Settings) (provider.Provider, error) { return New(s.Home, s.InProcess), nil },
	Setup: &provider.Setup{
		Summary: "Fetch QuickJS as WebAssembly, for JavaScript on the wasm provider", Prepare: prepareEngine,
		Flags: map[string]string{
			"from":    "take the engine from the package's archive `FILE`, and fetch nothing",
			"copy-to": "also write the engine to `FILE`, for a build that embeds it",
		},
	},
}

func prepareEngine(ctx context.Context, s provider.Settings, flags map[string]string, progress io.Writer) error {
	engine, err := Install(ctx, s.Home, flags["from"], progress)
	if err != nil || flags["copy-to"] == "" {
		return err
	}
	return os.WriteFile(flags["copy-to"], engine, 0o644)
}
