//go:build amd64 || arm64

package seccomp

import (
	"sync"

	"golang.org/x/sys/unix"
)

// Default returns a copy of the policy of a sandbox. Among what it leaves out: mounts, namespaces, ptrace,
// io_uring, bpf, perf events, userfaultfd, keyrings, modules, and clone3, whose flags a filter cannot read.
func Default() Policy {
	const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	const socketType = 0xf
	return Policy{
		unix.SYS_CLONE: {
			unix.EPERM, []All{{{Arg: 0, Mask: namespaces, Values: []uint32{0}}}},
			"a new user namespace opens most of the kernel to the code",
		},
		unix.SYS_UNSHARE: {unix.EPERM, []All{{{Arg: 0, Mask: ^uint32(unix.CLONE_FILES | unix.CLONE_FS), Values: []uint32{0}}}}, "as for clone"},
		unix.SYS_SOCKET: {
			unix.EAFNOSUPPORT, []All{
				{is(0, unix.AF_UNIX)},
				{
					is(0, unix.AF_INET, unix.AF_INET6),
					{Arg: 1, Mask: socketType, Values: []uint32{unix.SOCK_STREAM, unix.SOCK_DGRAM}},
					is(2, 0, unix.IPPROTO_TCP, unix.IPPROTO_UDP),
				},
				{is(0, unix.AF_NETLINK), is(2, unix.NETLINK_ROUTE)},
			},
			"vsock ignores network namespaces, and rare protocols load rarely tested kernel code",
		},
		unix.SYS_SOCKETPAIR: {unix.EAFNOSUPPORT, []All{{is(0, unix.AF_UNIX)}}, "as for socket"},
		unix.SYS_SETSOCKOPT: {
			unix.ENOPROTOOPT, []All{{isNot(1, unix.SOL_TCP)}, {isNot(2, unix.TCP_ULP)}},
			"TCP_ULP reaches the kernel's TLS and ESP code",
		},
		unix.SYS_IOCTL:       {unix.EPERM, []All{{isNot(1, unix.TIOCSTI, unix.TIOCLINUX, unix.TIOCSETD)}}, "two type into a terminal, and line disciplines load rarely tested code"},
		unix.SYS_PRLIMIT64:   {unix.EPERM, []All{{isNot(0, 1)}}, "without root, the sandbox's init has the code's uid"},
		unix.SYS_PERSONALITY: {unix.EPERM, []All{{is(0, 0, 0xffffffff)}}, "personalities turn off address randomisation"},
	}.Allow(common...).Allow(native...)
}

// offline is Default for a sandbox that has only loopback.
func offline() Policy {
	const flowLabelManager = 32 // IPV6_FLOWLABEL_MGR
	p := Default()
	p[unix.SYS_SETSOCKOPT] = Rule{
		unix.ENOPROTOOPT, []All{
			{isNot(1, unix.SOL_TCP, unix.SOL_IP, unix.SOL_IPV6)},
			{is(1, unix.SOL_TCP), isNot(2, unix.TCP_ULP)},
			{is(1, unix.SOL_IP), isNot(2, unix.IP_ADD_MEMBERSHIP, unix.IP_ADD_SOURCE_MEMBERSHIP, unix.MCAST_JOIN_GROUP, unix.MCAST_JOIN_SOURCE_GROUP)},
			{is(1, unix.SOL_IPV6), isNot(2, unix.IPV6_ADD_MEMBERSHIP, flowLabelManager, unix.MCAST_JOIN_GROUP, unix.MCAST_JOIN_SOURCE_GROUP)},
		},
		"as in Default; and multicast memberships and flow labels outlast their socket",
	}
	return p
}

// DefaultFilter is the compiled policy of a sandbox that has only loopback.
var DefaultFilter = sync.OnceValue(func() Filter { return offline().Compile() })

func is(arg int, values ...uint32) Check    { return Check{Arg: arg, Values: values} }
func isNot(arg int, values ...uint32) Check { return Check{Arg: arg, Values: values, Not: true} }

// common are the calls, on every architecture, that are allowed with any arguments.
var common = []uint32{
	// Descriptors.
	unix.SYS_READ, unix.SYS_WRITE, unix.SYS_READV, unix.SYS_WRITEV, unix.SYS_PREAD64, unix.SYS_PWRITE64,
	unix.SYS_PREADV, unix.SYS_PWRITEV, unix.SYS_PREADV2, unix.SYS_PWRITEV2, unix.SYS_LSEEK, unix.SYS_CLOSE,
	unix.SYS_CLOSE_RANGE, unix.SYS_DUP, unix.SYS_DUP3, unix.SYS_FCNTL, unix.SYS_FLOCK, unix.SYS_PIPE2,
	unix.SYS_SENDFILE, unix.SYS_SPLICE, unix.SYS_COPY_FILE_RANGE, unix.SYS_FSYNC, unix.SYS_FDATASYNC,
	unix.SYS_SYNC_FILE_RANGE, unix.SYS_FALLOCATE, unix.SYS_FTRUNCATE, unix.SYS_FADVISE64, unix.SYS_READAHEAD,

	// Files. The mounts decide what these can reach.
	unix.SYS_OPENAT, unix.SYS_OPENAT2, unix.SYS_FSTAT, unix.SYS_NEWFSTATAT, unix.SYS_STATX, unix.SYS_STATFS,
	unix.SYS_FSTATFS, unix.SYS_FACCESSAT, unix.SYS_FACCESSAT2, unix.SYS_READLINKAT, unix.SYS_GETDENTS64,
	unix.SYS_GETCWD, unix.SYS_CHDIR, unix.SYS_FCHDIR, unix.SYS_MKDIRAT, unix.SYS_MKNODAT, unix.SYS_UNLINKAT,
	unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_LINKAT, unix.SYS_SYMLINKAT, unix.SYS_TRUNCATE,
	unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_FCHOWN, unix.SYS_FCHOWNAT,
	unix.SYS_UTIMENSAT, unix.SYS_UMASK, unix.SYS_GETXATTR, unix.SYS_LGETXATTR, unix.SYS_FGETXATTR,
	unix.SYS_LISTXATTR, unix.SYS_LLISTXATTR, unix.SYS_FLISTXATTR, unix.SYS_SETXATTR, unix.SYS_LSETXATTR,
	unix.SYS_FSETXATTR, unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR,
	unix.SYS_INOTIFY_INIT1, unix.SYS_INOTIFY_ADD_WATCH, unix.SYS_INOTIFY_RM_WATCH,

	// Memory.
	unix.SYS_BRK, unix.SYS_MMAP, unix.SYS_MUNMAP, unix.SYS_MREMAP, unix.SYS_MPROTECT, unix.SYS_MADVISE,
	unix.SYS_MSYNC, unix.SYS_MINCORE, unix.SYS_MLOCK, unix.SYS_MLOCK2, unix.SYS_MUNLOCK, unix.SYS_MLOCKALL,
	unix.SYS_MUNLOCKALL, unix.SYS_MEMBARRIER, unix.SYS_MEMFD_CREATE, unix.SYS_GET_MEMPOLICY,

	// Processes and threads.
	unix.SYS_EXECVE, unix.SYS_EXECVEAT, unix.SYS_EXIT, unix.SYS_EXIT_GROUP, unix.SYS_WAIT4, unix.SYS_WAITID,
	unix.SYS_GETPID, unix.SYS_GETPPID, unix.SYS_GETTID, unix.SYS_GETPGID, unix.SYS_SETPGID, unix.SYS_GETSID,
	unix.SYS_SETSID, unix.SYS_SET_TID_ADDRESS, unix.SYS_SET_ROBUST_LIST, unix.SYS_RSEQ, unix.SYS_FUTEX,
	unix.SYS_PRCTL, unix.SYS_PIDFD_OPEN, unix.SYS_PIDFD_SEND_SIGNAL, unix.SYS_GETRLIMIT, unix.SYS_SETRLIMIT,
	unix.SYS_GETRUSAGE, unix.SYS_TIMES, unix.SYS_GETPRIORITY, unix.SYS_SETPRIORITY, unix.SYS_GETCPU,
	unix.SYS_SCHED_YIELD, unix.SYS_SCHED_GETAFFINITY, unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_GETPARAM,
	unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_GETSCHEDULER, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_GETATTR,
	unix.SYS_SCHED_GET_PRIORITY_MAX, unix.SYS_SCHED_GET_PRIORITY_MIN, unix.SYS_SCHED_RR_GET_INTERVAL,

	// Identity. With no capability, the setters can only confirm what is.
	unix.SYS_GETUID, unix.SYS_GETEUID, unix.SYS_GETGID, unix.SYS_GETEGID, unix.SYS_GETRESUID,
	unix.SYS_GETRESGID, unix.SYS_GETGROUPS, unix.SYS_SETUID, unix.SYS_SETGID, unix.SYS_SETREUID,
	unix.SYS_SETREGID, unix.SYS_SETRESUID, unix.SYS_SETRESGID, unix.SYS_SETFSUID, unix.SYS_SETFSGID,
	unix.SYS_SETGROUPS, unix.SYS_CAPGET, unix.SYS_CAPSET,

	// Signals.
	unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN, unix.SYS_RT_SIGPENDING,
	unix.SYS_RT_SIGSUSPEND, unix.SYS_RT_SIGTIMEDWAIT, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO,
	unix.SYS_SIGALTSTACK, unix.SYS_SIGNALFD4, unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL,
	unix.SYS_RESTART_SYSCALL,

	// Time and waiting.
	unix.SYS_CLOCK_GETTIME, unix.SYS_CLOCK_GETRES, unix.SYS_CLOCK_NANOSLEEP, unix.SYS_NANOSLEEP,
	unix.SYS_GETTIMEOFDAY, unix.SYS_GETITIMER, unix.SYS_SETITIMER, unix.SYS_TIMER_CREATE,
	unix.SYS_TIMER_SETTIME, unix.SYS_TIMER_GETTIME, unix.SYS_TIMER_GETOVERRUN, unix.SYS_TIMER_DELETE,
	unix.SYS_TIMERFD_CREATE, unix.SYS_TIMERFD_SETTIME, unix.SYS_TIMERFD_GETTIME, unix.SYS_PPOLL,
	unix.SYS_PSELECT6, unix.SYS_EPOLL_CREATE1, unix.SYS_EPOLL_CTL, unix.SYS_EPOLL_PWAIT, unix.SYS_EPOLL_PWAIT2,
	unix.SYS_EVENTFD2,

	// Sockets, in a network namespace that has only loopback.
	unix.SYS_BIND, unix.SYS_LISTEN, unix.SYS_ACCEPT, unix.SYS_ACCEPT4, unix.SYS_CONNECT, unix.SYS_SHUTDOWN,
	unix.SYS_GETSOCKNAME, unix.SYS_GETPEERNAME, unix.SYS_GETSOCKOPT, unix.SYS_SENDTO, unix.SYS_RECVFROM,
	unix.SYS_SENDMSG, unix.SYS_RECVMSG, unix.SYS_SENDMMSG, unix.SYS_RECVMMSG,

	// System V IPC, in a namespace of its own.
	unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMDT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMOP,
	unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL, unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL,

	// The machine.
	unix.SYS_UNAME, unix.SYS_SYSINFO, unix.SYS_GETRANDOM,

	// Confining oneself further.
	unix.SYS_SECCOMP, unix.SYS_LANDLOCK_CREATE_RULESET, unix.SYS_LANDLOCK_ADD_RULE,
	unix.SYS_LANDLOCK_RESTRICT_SELF,
}
