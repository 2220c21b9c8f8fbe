package spool

import (
	"os"

	"golang.org/x/sys/unix"
)

// freeBytes is zero for a file system that is in memory.
func freeBytes(f *os.File) int64 {
	var system unix.Statfs_t
	if unix.Fstatfs(int(f.Fd()), &system) != nil || system.Type == unix.TMPFS_MAGIC || uint32(system.Type) == unix.RAMFS_MAGIC {
		return 0
	}
	return int64(min(system.Bavail, 1<<40)) * int64(system.Bsize) //nolint:unconvert // its type differs between processors
}
