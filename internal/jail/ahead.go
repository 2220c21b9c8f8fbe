//go:build linux && (amd64 || arm64)

package jail

import (
	"runtime"
	"sync/atomic"

	"github.com/brig-sandbox/brig/internal/jail/script"
)

// early is a namespace that nothing has entered, for the next sandbox that has no Spares.
var early atomic.Pointer[network]

// Expect is for a command that will start one sandbox, with a network of its own. It begins on another core what
// does not depend on the Spec. What no sandbox takes goes with the process.
func Expect() {
	if runtime.GOMAXPROCS(0) == 1 || !Privileged() {
		return
	}
	early.Store(makeNetwork(false))
	go func() { _, _ = script.Stub() }() // Start reports it
}
