package spool

import (
	"os"

	"golang.org/x/sys/unix"
)

func freeBytes(f *os.File) int64 {
	var system unix.Statfs_t
	if unix.Fstatfs(int(f.Fd()), &system) != nil {
		return 0
	}
	return int64(system.Bavail) * int64(system.Bsize)
}
