package cli

import (
	"context"

	"github.com/spf13/pflag"
)

func init() {
	serveParts = append(serveParts, func(*pflag.FlagSet) servePart {
		return servePart{attach: func(_ context.Context, d *daemon) error { return d.HandleJudge(d.settings.File, d.settings.Home) }}
	})
}
