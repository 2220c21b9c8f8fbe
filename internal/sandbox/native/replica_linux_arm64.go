package native

import (
	"context"
	"errors"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
)

// replicate cannot work where return addresses are signed, since execve changes the keys.
func (*Provider) replicate(context.Context, provider.Spec, provider.Command, []brig.File, string) (provider.Template, error) {
	return nil, errors.ErrUnsupported
}
