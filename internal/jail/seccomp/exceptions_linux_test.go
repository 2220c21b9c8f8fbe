//go:build amd64 || arm64

package seccomp

import (
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

func TestTheFirstExceptionThatHoldsDecides(t *testing.T) {
	run := interpret(t, Except(
		Exception{Call: 5, When: slices.Concat(Bits(0, 6, 2), Equal(1, 7, 8)), Action: Refuse(unix.EPERM)},
		Exception{Call: 5, When: Equal(1, 8), Action: Trace},
		Exception{Call: 9, Action: Ignore},
	))
	for _, c := range []struct {
		call uint32
		args []uint64
		want uint32
	}{
		{5, []uint64{3, 8}, Refuse(unix.EPERM)}, {5, []uint64{6, 8}, Trace}, {9, nil, Ignore},
		{5, []uint64{2, 9}, unix.SECCOMP_RET_ALLOW}, // an argument is not taken for the call's number
		{6, []uint64{2, 8}, unix.SECCOMP_RET_ALLOW},
	} {
		if got := run(arch, c.call, c.args...); got != c.want {
			t.Errorf("call %d with %v: got %#x, want %#x", c.call, c.args, got, c.want)
		}
	}
}
