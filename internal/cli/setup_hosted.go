package cli

import (
	"context"
	"io"

	"github.com/brig-sandbox/brig/internal/assemble"
	"github.com/brig-sandbox/brig/internal/provider/hosted"
	"github.com/brig-sandbox/brig/internal/provider/outer"
)

func init() {
	for _, name := range []string{"e2b", "dockercloud"} {
		setups[name] = func() setup {
			return setup{short: "Build the agent, and try one paid sandbox",
				run: thenProbe(name, func(ctx context.Context, s assemble.Settings, progress io.Writer) error {
					return outer.BuildAgent(ctx, s.Home, hosted.Arch, progress)
				})}
		}
	}
}
