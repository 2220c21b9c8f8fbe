//go:build !linux

package cores

import "runtime"

// physical takes an x86 core to have two threads, and any other to have one.
func physical() int {
	if runtime.GOARCH == "amd64" {
		return runtime.NumCPU() / 2
	}
	return runtime.NumCPU()
}
