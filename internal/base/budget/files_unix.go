//go:build unix

package budget

import "syscall"

// MostOpenFiles returns the highest limit on open files that this process can give a child.
func MostOpenFiles() int64 {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return 1 << 30
	}
	return int64(min(files.Max, 1<<30))
}
