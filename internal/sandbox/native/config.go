// Package native is the container tier on the host's own kernel, made by package jail.
package native

import (
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/sandbox/guest"
	"github.com/brig-sandbox/brig/internal/sandbox/provider"
	"github.com/brig-sandbox/brig/internal/store/image"
)

const name = "native"

// Config is the operator's choices.
type Config struct {
	Home home.Home
	// Root replaces the host's /usr.
	Root *image.Image
	// CgroupParent is where sandboxes' cgroups are made, in place of brig's own cgroup.
	CgroupParent string
	// UIDBase starts the host uids that sandboxes lease under root.
	UIDBase int
	// NoReuse builds every sandbox whole, with a new network namespace and cgroup.
	NoReuse bool
}

// Name is "native".
func (*Provider) Name() string { return name }

// Capabilities are all that there are.
func (*Provider) Capabilities() provider.Capabilities {
	return provider.Capabilities{
		Commands: true, Linux: true, Sessions: true, Grants: true, Images: true, Writable: true, HostRoot: true, Forks: true, RuntimeBytes: guest.MemoryBytes,
	}
}
