//go:build amd64 || arm64

package seccomp

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// building are the calls that make a sandbox, and that its program may not make freely.
var building = []uint32{
	unix.SYS_CLONE3, unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_SETHOSTNAME, unix.SYS_SETDOMAINNAME,
	unix.SYS_MOUNT, unix.SYS_OPEN_TREE, unix.SYS_MOUNT_SETATTR, unix.SYS_MOVE_MOUNT, unix.SYS_UMOUNT2,
	unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT,
}

// Stages returns two filters that together decide every call as DefaultFilter does. The first is long, and
// lets a sandbox be built under it, so one compilation by the kernel can serve many. The second takes the
// building calls away again.
var Stages = sync.OnceValues(func() (first, second Filter) {
	policy := offline()
	// The first filter checks the architecture.
	second = Filter{load(offsetCall)}
	for _, call := range building {
		rule, listed := policy[call]
		if !listed {
			rule.Errno = unix.ENOSYS
		}
		code := rule.compile()
		second = slices.Concat(second, Filter{jump(unix.BPF_JEQ, call, 0, len(code))}, code)
	}
	return policy.Allow(building...).Compile(), append(second, allow...)
})
