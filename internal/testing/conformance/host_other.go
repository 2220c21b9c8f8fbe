//go:build !linux

package conformance

import "io/fs"

func owner(fs.FileInfo) any { return nil }

// leakDescriptor has nothing to do: from this host, a box with Linux inside is on another kernel.
func (t *T) leakDescriptor(string) {}
