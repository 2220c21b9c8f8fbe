//go:build !unix

package remote

// descriptors returns how many connections this process can be expected to hold.
func descriptors() int { return 4096 }
