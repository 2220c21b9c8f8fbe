//go:build amd64 || arm64

package seccomp

import (
	"math/rand/v2"
	"testing"

	"golang.org/x/sys/unix"
)

func TestTheStagesTogetherAreTheDefaultFilter(t *testing.T) {
	first, second := Stages()
	whole, early, late := interpret(t, DefaultFilter()), interpret(t, first), interpret(t, second)
	if early(arch, unix.SYS_MOUNT) != unix.SECCOMP_RET_ALLOW {
		t.Error("nothing can be built under the first stage")
	}
	random := rand.New(rand.NewPCG(1, 2))
	values := []uint64{0, 1, 2, 6, 10, 16, 17, 31, unix.TIOCSTI, unix.CLONE_NEWUSER, unix.CLONE_FS, 1<<32 | unix.CLONE_NEWNS, 1<<64 - 1}
	policy := offline()
	for _, machine := range []uint32{arch, unix.AUDIT_ARCH_I386, unix.AUDIT_ARCH_ARM} {
		for number := range uint32(2200) {
			const x32 = 0x40000000
			call := number/2 | number%2*x32
			for range 1 + 300*len(policy[call].Unless) {
				args := make([]uint64, 6)
				for i := range args {
					args[i] = values[random.IntN(len(values))]
				}
				// The kernel takes the lowest action, as a signed number, and of equal ones the latest filter's.
				got := late(machine, call, args...)
				if other := early(machine, call, args...); int32(other&unix.SECCOMP_RET_ACTION_FULL) < int32(got&unix.SECCOMP_RET_ACTION_FULL) {
					got = other
				}
				if want := whole(machine, call, args...); got != want {
					t.Fatalf("call %d%x of architecture %#x: got %#x, want %#x", call, args, machine, got, want)
				}
			}
		}
	}
}
