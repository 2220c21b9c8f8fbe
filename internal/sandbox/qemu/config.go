// Package qemu runs each sandbox as a microVM with no network device, whose QEMU is confined in a jail.
package qemu

import (
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/store/image"
)

const name = "qemu"

// The accelerators. Only KVM is a wall: QEMU does not count emulation as one.
const (
	KVM      = "kvm"
	Emulated = "tcg"
)

// Config is what an operator chooses.
type Config struct {
	Home home.Home
	// Command is QEMU, by default qemu-system-x86_64 in PATH.
	Command string
	// Accel is by default KVM where this user and processor have it.
	Accel string
	// CPUs is by default 1.
	CPUs int
	// NoSnapshots boots every machine.
	NoSnapshots bool

	// Kernel is a Linux image and Modules its directory of modules. By default Setup finds a pair.
	Kernel, Modules string
	// Root is nil for a copy of the host's.
	Root         *image.Image
	CgroupParent string
}
