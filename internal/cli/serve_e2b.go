package cli

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/e2bapi"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/fault"
)

func init() {
	serveParts = append(serveParts, func(flags *pflag.FlagSet) servePart {
		address := flags.String("e2b-listen", "", "also serve E2B's API, for its SDKs, on `HOST:PORT`")
		return servePart{attach: func(_ context.Context, d *daemon) (err error) {
			if *address == "" {
				return nil
			}
			e, ok := d.Runner().(*engine.Engine)
			if !ok {
				return fault.New(brig.ErrUnsupported, "a gateway cannot serve E2B's API: use --e2b-listen on a daemon that has its own provider")
			}
			d.announce["e2b_url"], err = d.Listen(*address, e2bapi.New(d.Server, e, d.settings.File))
			return err
		}}
	})
}
