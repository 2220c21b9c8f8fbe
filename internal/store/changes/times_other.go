//go:build !linux && !darwin && !windows

package changes

import (
	"io/fs"
	"os"
	"time"
)

func changed(info fs.FileInfo) time.Time { return info.ModTime() }

func born(*os.File, fs.FileInfo) time.Time { return time.Time{} }
