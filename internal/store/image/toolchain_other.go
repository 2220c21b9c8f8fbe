//go:build !linux

package image

import (
	"context"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/sandbox/language"
)

// Toolchain fails, since only Linux can run an image.
func (i *Image) Toolchain(context.Context, *language.Language) (*language.Toolchain, error) {
	return nil, fault.Refuse(brig.ErrUnsupported, "%s needs Linux", i)
}
