//go:build linux && (amd64 || arm64)

package jail

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// DefaultUIDBase starts a range that systemd's and shadow's conventions leave unused.
	DefaultUIDBase = 0x7000_0000
	// UIDCount is the length of the range.
	UIDCount = 1 << 16

	// leaseFile stays empty: the lock on its n'th byte is the lease of uid n, and ends with its holder.
	leaseFile = "/run/brig-uids.lock"
)

// LeaseUID takes a host uid that no other sandbox on this machine has, from base on. Zero is the default base.
func LeaseUID(base int) (uid int, release func(), err error) {
	return lease(cmp.Or(base, DefaultUIDBase), UIDCount, 1)
}

// LeaseUIDs takes UIDCount host uids in a row, from the ranges that follow LeaseUID's.
func LeaseUIDs(base int) (first int, release func(), err error) {
	const ranges = 1024
	base = cmp.Or(base, DefaultUIDBase) + UIDCount
	return lease(base, min(ranges, (math.MaxInt32-base)/UIDCount), UIDCount)
}

func lease(base, places, length int) (uid int, release func(), err error) {
	fd, err := unix.Open(leaseFile, unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return 0, nil, fmt.Errorf("leasing a uid: open %s: %w", leaseFile, err)
	}
	// Starting anywhere keeps a uid from being used again while the kernel still tears down its last sandbox.
	start := rand.N(max(1, places))
	for i := range places {
		uid = base + (start+i)%places*length
		err = unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: int64(uid), Len: int64(length)})
		if err == nil {
			return uid, sync.OnceFunc(func() { unix.Close(fd) }), nil
		}
		if err != unix.EAGAIN && err != unix.EACCES {
			break
		}
	}
	unix.Close(fd)
	return 0, nil, errors.Join(errors.New("no uid is free for a sandbox"), err)
}
