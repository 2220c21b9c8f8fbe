//go:build amd64 || arm64

package seccomp

import (
	"slices"

	"golang.org/x/sys/unix"
)

// An Exception takes a call, where its checks hold, out of what a sandbox's Policy allows.
type Exception struct {
	Call uint32
	When All
	// Action is Trace, Ignore or the result of Refuse.
	Action uint32
	Why    string
}

const (
	// Trace shows the call to the tracer first. Without one the call fails.
	Trace = unix.SECCOMP_RET_TRACE
	// Ignore makes the call succeed and do nothing.
	Ignore = unix.SECCOMP_RET_ERRNO
)

// Refuse makes the call fail.
func Refuse(errno unix.Errno) uint32 { return unix.SECCOMP_RET_ERRNO | uint32(errno) }

// Except makes a filter to load on top of a Policy's, which has checked the architecture. The first
// exception that holds decides.
func Except(exceptions ...Exception) Filter {
	code := Filter{load(offsetCall)}
	for _, e := range exceptions {
		rest := Filter{ret(e.Action)}
		for _, check := range slices.Backward(e.When) {
			rest = append(check.compile(len(rest)), rest...)
		}
		if len(e.When) > 0 {
			rest = append(rest, load(offsetCall))
		}
		code = append(append(code, jump(unix.BPF_JEQ, e.Call, 0, len(rest))), rest...)
	}
	return append(code, allow...)
}

// Bits checks that of the bits in mask, an argument has exactly those in value.
func Bits(arg int, mask, value uint32) All {
	return All{{Arg: arg, Mask: mask, Values: []uint32{value}}}
}

// Equal checks an argument against values.
func Equal(arg int, values ...uint32) All { return All{is(arg, values...)} }
