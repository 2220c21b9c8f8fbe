package agent

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// Refresh gives a virtual machine, which may be one of many copies, the time and random numbers of its own.
func Refresh(m wire.Machine) error {
	if err := reseed(m.Entropy); err != nil {
		return err
	}
	return os.NewSyscallError("setting the clock", unix.ClockSettime(unix.CLOCK_REALTIME, new(unix.NsecToTimespec(m.UnixNano))))
}

// reseed adds to the kernel's pool, and makes its generator start from there now and not within a minute.
func reseed(entropy []byte) error {
	var pool struct {
		bits, bytes int32
		data        [64]byte
	}
	if copy(pool.data[:], entropy) < len(pool.data) {
		return errors.New("the host sent too little entropy")
	}
	pool.bits, pool.bytes = 8*int32(len(pool.data)), int32(len(pool.data))
	random, err := unix.Open("/dev/urandom", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(random)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(random), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&pool))); errno != 0 {
		return fmt.Errorf("adding entropy: %w", errno)
	}
	return os.NewSyscallError("reseeding", unix.IoctlSetInt(random, unix.RNDRESEEDCRNG, 0))
}
