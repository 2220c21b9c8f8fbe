// Package scope gets this process a cgroup of its own from systemd. It is apart from package cgroup so that
// the setuid isolate links no D-Bus client.
package scope

import (
	"errors"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
)

// Cgroups is cgroup.Find. Where no parent is named and the process's own cgroup will not do, it first moves
// the process to a delegated scope, if systemd runs.
func Cgroups(parent string) *cgroup.Host {
	h := cgroup.Find(parent)
	if h.Obstacle == "" || parent != "" {
		return h
	}
	switch err := takeScope(); {
	case err == nil:
		h.Close()
		return cgroup.Find("")
	case !errors.Is(err, errNoManager):
		h.Obstacle += "; " + err.Error()
	}
	return h
}
