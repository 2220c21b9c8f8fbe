package cli

import "runtime"

// collectSeldom holds memory that is never touched, until stop is called. The collector counts it, and so lets that
// much more garbage gather: a daemon's own heap is so small that it would be collected every few requests.
func collectSeldom() (stop func()) {
	ballast := make([]byte, 8<<20)
	return func() { runtime.KeepAlive(ballast) }
}
