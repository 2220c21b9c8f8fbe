//go:build amd64 || arm64

package seccomp

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// interpret runs a filter in a BPF interpreter that brig did not write.
func interpret(t *testing.T, filter Filter) func(arch, call uint32, args ...uint64) uint32 {
	var program []bpf.Instruction
	for _, i := range filter {
		program = append(program, bpf.RawInstruction{Op: i.Code, Jt: i.Jt, Jf: i.Jf, K: i.K}.Disassemble())
	}
	vm, err := bpf.NewVM(program)
	if err != nil {
		t.Fatal(err)
	}
	return func(arch, call uint32, args ...uint64) uint32 {
		var data [64]byte // the interpreter reads words as a network does
		binary.BigEndian.PutUint32(data[offsetCall:], call)
		binary.BigEndian.PutUint32(data[offsetArch:], arch)
		for i, arg := range args {
			binary.BigEndian.PutUint32(data[offsetArgs+8*i:], uint32(arg))
			binary.BigEndian.PutUint32(data[offsetArgs+8*i+4:], uint32(arg>>32))
		}
		action, err := vm.Run(data[:])
		if err != nil {
			t.Fatal(err)
		}
		return uint32(action)
	}
}

func meaning(p Policy, call uint32, args []uint64) uint32 {
	rule, listed := p[call]
	if !listed {
		rule.Errno = unix.ENOSYS
	}
	holds := func(all All) bool {
		return !slices.ContainsFunc(all, func(c Check) bool {
			value := uint32(args[c.Arg])
			if c.Mask != 0 {
				value &= c.Mask
			}
			return slices.Contains(c.Values, value) == c.Not
		})
	}
	if rule.Errno == 0 || slices.ContainsFunc(rule.Unless, holds) {
		return unix.SECCOMP_RET_ALLOW
	}
	return unix.SECCOMP_RET_ERRNO | uint32(rule.Errno)
}

func TestFilterMeansItsPolicyForEveryNumber(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	scattered := Policy{} // long enough to need far jumps
	for range 400 {
		scattered[random.Uint32N(1000)] = Rule{Errno: unix.Errno(random.IntN(3))}
	}
	values := []uint64{0, 1, 2, 6, 10, 16, 17, 31, unix.TIOCSTI, unix.CLONE_NEWUSER, 1<<32 | unix.TIOCSTI, 1<<64 - 1}
	for _, policy := range []Policy{Default(), offline(), scattered, {}, {0: {}}} {
		run := interpret(t, policy.Compile())
		for call := range uint32(1100) {
			for range 1 + 2000*len(policy[call].Unless) {
				args := make([]uint64, 6)
				for i := range args {
					args[i] = values[random.IntN(len(values))]
				}
				if got, want := run(arch, call, args...), meaning(policy, call, args); got != want {
					t.Fatalf("call %d%x: got %#x, want %#x", call, args, got, want)
				}
			}
		}
	}
}

func TestOtherArchitecturesGetNothing(t *testing.T) {
	run := interpret(t, DefaultFilter())
	for call := range uint32(1100) {
		for _, other := range []uint32{0, unix.AUDIT_ARCH_I386, unix.AUDIT_ARCH_ARM} {
			if got := run(other, call); got != unix.SECCOMP_RET_KILL_PROCESS {
				t.Fatalf("call %d of architecture %#x: %#x", call, other, got)
			}
		}
		const x32 = 0x40000000
		if run(arch, x32|call) == unix.SECCOMP_RET_ALLOW {
			t.Fatalf("x32 call %d is allowed", call)
		}
	}
}

func TestDangerousCallsAreRefused(t *testing.T) {
	run := interpret(t, DefaultFilter())
	check := func(want bool, call uint32, args ...uint64) {
		t.Helper()
		if got := run(arch, call, args...) == unix.SECCOMP_RET_ALLOW; got != want {
			t.Errorf("call %d%x allowed: %t", call, args, got)
		}
	}
	for _, call := range []uint32{
		unix.SYS_CLONE3, unix.SYS_SETNS, unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_CHROOT, unix.SYS_FSOPEN,
		unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT, unix.SYS_MOUNT_SETATTR, unix.SYS_IO_URING_SETUP, unix.SYS_BPF, unix.SYS_USERFAULTFD,
		unix.SYS_PERF_EVENT_OPEN, unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PIDFD_GETFD, unix.SYS_KEYCTL, unix.SYS_ADD_KEY,
		unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_FINIT_MODULE, unix.SYS_SYSLOG, unix.SYS_VMSPLICE, unix.SYS_SYNC,
	} {
		check(false, call)
	}
	check(true, unix.SYS_CLONE, unix.CLONE_VM|unix.CLONE_THREAD|unix.CLONE_SIGHAND)
	for _, flag := range []uint64{unix.CLONE_NEWUSER, unix.CLONE_NEWNS, unix.CLONE_NEWNET, unix.CLONE_NEWPID} {
		check(false, unix.SYS_CLONE, flag|uint64(unix.SIGCHLD))
		check(false, unix.SYS_UNSHARE, flag)
	}
	check(true, unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC)
	check(true, unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE)
	check(false, unix.SYS_SOCKET, unix.AF_VSOCK, unix.SOCK_STREAM)
	check(false, unix.SYS_SOCKET, unix.AF_ALG, unix.SOCK_SEQPACKET)
	check(false, unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_SCTP)
	check(false, unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_XFRM)
	check(true, unix.SYS_SETSOCKOPT, 0, unix.SOL_TCP, unix.TCP_NODELAY)
	check(true, unix.SYS_SETSOCKOPT, 0, unix.SOL_IPV6, unix.IPV6_V6ONLY)
	check(true, unix.SYS_SETSOCKOPT, 0, unix.SOL_SOCKET, unix.SO_RCVTIMEO_OLD)
	check(false, unix.SYS_SETSOCKOPT, 0, unix.SOL_TCP, unix.TCP_ULP)
	check(false, unix.SYS_SETSOCKOPT, 0, unix.SOL_IP, unix.MCAST_JOIN_GROUP)
	check(false, unix.SYS_SETSOCKOPT, 0, unix.SOL_IPV6, unix.IPV6_ADD_MEMBERSHIP)
	check(true, unix.SYS_IOCTL, 0, unix.TCGETS)
	check(false, unix.SYS_IOCTL, 0, 1<<32|unix.TIOCSTI) // the kernel ignores the high half
	check(true, unix.SYS_PRLIMIT64, 0)
	check(false, unix.SYS_PRLIMIT64, 1<<32|1)
}
