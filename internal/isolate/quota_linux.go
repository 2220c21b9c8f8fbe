//go:build amd64 || arm64

package isolate

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// diskQuota is the kernel's struct if_dqblk. Its blocks are of 1024 bytes.
type diskQuota struct {
	blocksHard, blocksSoft, _ uint64
	inodesHard, inodesSoft, _ uint64
	_, _                      uint64
	valid                     uint32
}

const (
	setUserQuota = 0x800008 << 8 // QCMD(Q_SETQUOTA, USRQUOTA)
	quotaLimits  = 1 | 4         // QIF_BLIMITS | QIF_ILIMITS
)

// setQuota limits a box's uid on the file system of the boxes. The zero quota lifts the limits.
func (b *box) setQuota(uid uint32, q quota) error {
	if !b.caller.privileged {
		return errors.New("--quota needs root, or isolate installed setuid: use --fsize")
	}
	limits := diskQuota{
		blocksHard: uint64(q.blocks), blocksSoft: uint64(q.blocks),
		inodesHard: uint64(q.inodes), inodesSoft: uint64(q.inodes),
		valid: quotaLimits,
	}
	_, _, errno := unix.Syscall6(unix.SYS_QUOTACTL_FD, uintptr(b.roots), setUserQuota, uintptr(uid), uintptr(unsafe.Pointer(&limits)), 0, 0)
	switch {
	case errno == 0:
		return nil
	case errno != unix.ESRCH && errno != unix.ENOSYS:
		return because(errno, "Cannot set disk quota")
	case q == quota{}:
		return nil // quotas have been turned off since --init
	}
	return sentence(fmt.Sprintf("Cannot set disk quota: the file system of %s has no user quotas turned on", b.config.boxRoot))
}
