package scope

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// filtered reports whether a cgroup has one of the programs by which systemd carries out IPAddressDeny,
// DevicePolicy and the like. Only root may ask.
func filtered(dir string) bool {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	for _, hook := range []uint32{unix.BPF_CGROUP_INET_EGRESS, unix.BPF_CGROUP_INET4_BIND, unix.BPF_CGROUP_DEVICE} {
		query := struct {
			target, hook, _, _ uint32
			_                  uint64
			programs           uint32
			_                  [36]byte // newer kernels answer with more
		}{target: uint32(fd), hook: hook}
		if _, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_PROG_QUERY, uintptr(unsafe.Pointer(&query)), unsafe.Sizeof(query)); errno == 0 && query.programs > 0 {
			return true
		}
	}
	return false
}
