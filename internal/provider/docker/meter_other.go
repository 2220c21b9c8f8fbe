//go:build !linux

package docker

import (
	"context"

	"github.com/brig-sandbox/brig/internal/meter"
)

// On these systems the engine is inside a virtual machine, whose cgroups are out of sight.
func (*engine) nearby() bool { return false }

func (*container) findCgroup(context.Context) (_ meter.Meter, release func()) { return nil, func() {} }
