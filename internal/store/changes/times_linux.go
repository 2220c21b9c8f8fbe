package changes

import (
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func changed(info fs.FileInfo) time.Time {
	stat, _ := info.Sys().(*syscall.Stat_t)
	return time.Unix(stat.Ctim.Unix())
}

// born returns the zero time where the file system keeps none.
func born(f *os.File, _ fs.FileInfo) time.Time {
	var stat unix.Statx_t
	if unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &stat) != nil || stat.Mask&unix.STATX_BTIME == 0 || stat.Btime.Sec == 0 {
		return time.Time{}
	}
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec))
}
