package spool

import (
	"crypto/rand"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

func createUnnamed(dir string) (*os.File, error) {
	return os.OpenFile(filepath.Join(dir, "brig-spool-"+rand.Text()), os.O_RDWR|os.O_CREATE|os.O_EXCL|windows.O_FILE_FLAG_DELETE_ON_CLOSE, 0o600)
}

func freeBytes(f *os.File) int64 {
	var free uint64
	dir, err := windows.UTF16PtrFromString(filepath.Dir(f.Name()))
	if err != nil || windows.GetDiskFreeSpaceEx(dir, &free, nil, nil) != nil {
		return 0
	}
	return int64(free)
}
