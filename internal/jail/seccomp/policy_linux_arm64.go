package seccomp

import "golang.org/x/sys/unix"

const arch = unix.AUDIT_ARCH_AARCH64

// These are empty: arm64 has only the common calls.
var native, olderChowns []uint32
