package changes

import (
	"io/fs"
	"os"
	"syscall"
	"time"
)

// changed takes the later of two times, because a copy keeps its original's time of writing.
func changed(info fs.FileInfo) time.Time {
	return time.Unix(0, max(info.ModTime().UnixNano(), born(nil, info).UnixNano()))
}

func born(_ *os.File, info fs.FileInfo) time.Time {
	data, _ := info.Sys().(*syscall.Win32FileAttributeData)
	return time.Unix(0, data.CreationTime.Nanoseconds())
}
