//go:build !linux

package docker

import "context"

// On these systems the engine is inside a virtual machine, whose cgroups are out of sight.
func (*engine) nearby() bool { return false }

func (*container) findCgroup(context.Context) group { return nil }
