package cli

import (
	"context"
	"io"
	"os"

	"github.com/spf13/pflag"

	"github.com/brig-sandbox/brig/internal/assemble"
	"github.com/brig-sandbox/brig/internal/provider/wasm"
)

func init() { setups["wasm"] = wasmSetup }

func wasmSetup() setup {
	var archive, copyTo string
	return setup{
		short: "Fetch QuickJS as WebAssembly, for JavaScript on the wasm provider",
		flags: func(flags *pflag.FlagSet) {
			flags.StringVar(&archive, "from", "", "take the engine from the package's archive `FILE`, and fetch nothing")
			flags.StringVar(&copyTo, "copy-to", "", "also write the engine to `FILE`, for a build that embeds it")
		},
		run: func(ctx context.Context, s assemble.Settings, progress io.Writer) error {
			engine, err := wasm.Install(ctx, s.Home, archive, progress)
			if err != nil || copyTo == "" {
				return err
			}
			return os.WriteFile(copyTo, engine, 0o644)
		},
	}
}
