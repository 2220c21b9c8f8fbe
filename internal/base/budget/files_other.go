//go:build !unix

package budget

// MostOpenFiles returns the highest limit on open files that this process can give a child.
func MostOpenFiles() int64 { return 1 << 30 }
