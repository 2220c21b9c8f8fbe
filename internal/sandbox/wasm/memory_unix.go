//go:build unix

package wasm

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// workersNeedStopping is set where only a worker's own goroutines can notice that its supervisor has died.
// Code that never leaves WebAssembly can keep them from running, unless it is compiled to be stoppable.
const workersNeedStopping = runtime.GOOS != "linux"

// grow reserves the whole limit at once, so that growing never copies. Pages cost nothing until they are used.
func (m *memory) grow(uint64) bool {
	if m.space == nil {
		const addressable = 4 << 30
		m.space, _ = unix.Mmap(-1, 0, int(min(m.limit, addressable)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	}
	return m.space != nil
}

func (m *memory) release() {
	if m.space != nil {
		_ = unix.Munmap(m.space)
	}
}
