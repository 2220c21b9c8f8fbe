package changes

import (
	"io/fs"
	"os"
	"syscall"
	"time"
)

func changed(info fs.FileInfo) time.Time {
	stat, _ := info.Sys().(*syscall.Stat_t)
	return time.Unix(stat.Ctimespec.Unix())
}

// born gives no time, because a copy made here may keep its original's.
func born(*os.File, fs.FileInfo) time.Time { return time.Time{} }
