//go:build unix

package compiled

import (
	"io/fs"
	"os"
	"syscall"
)

func isPrivate(info fs.FileInfo) bool {
	return info.Mode().Perm()&0o077 == 0 && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}
