// Package gvisor runs each sandbox on its own gVisor kernel, by driving runsc directly.
package gvisor

import (
	"github.com/brig-sandbox/brig/internal/base/home"
	"github.com/brig-sandbox/brig/internal/store/image"
)

const name = "gvisor"

// Config is what an operator chooses.
type Config struct {
	Home home.Home
	// Runsc is the program, by default the one in PATH.
	Runsc string
	// Platform is how runsc catches system calls, by default its own choice.
	Platform string
	// Root is nil for the host's.
	Root         *image.Image
	CgroupParent string
}
