package receiptlog

import (
	"os"

	"golang.org/x/sys/windows"
)

// Windows keeps readers out of a locked range, so this is one far past the file's end.
const farAway = 1 << 30

func lock(f *os.File) error {
	return windows.LockFileEx(windows.Handle(f.Fd()), windows.LOCKFILE_EXCLUSIVE_LOCK, 0, 1, 0, &windows.Overlapped{OffsetHigh: farAway})
}

func unlock(f *os.File) {
	_ = windows.UnlockFileEx(windows.Handle(f.Fd()), 0, 1, 0, &windows.Overlapped{OffsetHigh: farAway})
}
