//go:build windows

package wasm

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

// workersNeedStopping is false because a job object kills a worker whose supervisor has died.
const workersNeedStopping = false

// grow reserves the whole limit at once, so that growing never copies, and commits what is in use.
func (m *memory) grow(size uint64) bool {
	if m.space == nil {
		const addressable = 4 << 30
		most := min(m.limit, addressable)
		address, err := windows.VirtualAlloc(0, uintptr(most), windows.MEM_RESERVE, windows.PAGE_READWRITE)
		if err != nil {
			return false
		}
		m.space = unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), most)
	}
	_, err := windows.VirtualAlloc(uintptr(unsafe.Pointer(&m.space[0])), uintptr(max(size, 1)), windows.MEM_COMMIT, windows.PAGE_READWRITE)
	return err == nil
}

func (m *memory) release() {
	if m.space != nil {
		_ = windows.VirtualFree(uintptr(unsafe.Pointer(&m.space[0])), 0, windows.MEM_RELEASE)
	}
}
