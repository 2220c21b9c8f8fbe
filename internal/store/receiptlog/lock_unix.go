//go:build unix

package receiptlog

import (
	"errors"
	"os"
	"syscall"
)

// lock waits for a file that is open already, so that an append needs no new descriptor.
func lock(f *os.File) error {
	for {
		if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}

func unlock(f *os.File) { _ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN) }
