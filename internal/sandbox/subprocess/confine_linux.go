package subprocess

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/seccomp"
)

// Confinement says what the kernel shows of the worker's wall.
func (w *Worker) Confinement() string {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(w.cmd.Process.Pid) + "/status")
	if bytes.Contains(status, []byte("\nSeccomp:\t2\n")) {
		return "seccomp: no files, sockets or processes"
	}
	return "unconfirmed"
}

// policy is what Go's runtime needs, and the C library's threads where cgo is linked. Nothing in it takes a
// path, makes a socket or a process, or reaches another process.
func policy() seccomp.Policy {
	argumentIs := func(mask, value uint32, why string) seccomp.Rule {
		return seccomp.Rule{Errno: unix.EPERM, Unless: []seccomp.All{{{Mask: mask, Values: []uint32{value}}}}, Why: why}
	}
	return seccomp.Policy{
		unix.SYS_CLONE:  argumentIs(unix.CLONE_THREAD, unix.CLONE_THREAD, "threads, and no processes"),
		unix.SYS_TGKILL: argumentIs(0, uint32(os.Getpid()), "Go preempts its own threads with signals"),
		unix.SYS_OPENAT: {Errno: unix.EPERM, Why: "the signing key is a file of the same user"},
	}.Allow(
		unix.SYS_READ, unix.SYS_WRITE, unix.SYS_CLOSE, unix.SYS_EXIT, unix.SYS_EXIT_GROUP, unix.SYS_RESTART_SYSCALL,
		unix.SYS_MMAP, unix.SYS_MUNMAP, unix.SYS_MREMAP, unix.SYS_MPROTECT, unix.SYS_MADVISE, unix.SYS_BRK,
		unix.SYS_FUTEX, unix.SYS_SCHED_YIELD, unix.SYS_SCHED_GETAFFINITY, unix.SYS_SET_ROBUST_LIST, unix.SYS_RSEQ, unix.SYS_GETPID, unix.SYS_GETTID,
		unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN, unix.SYS_SIGALTSTACK,
		unix.SYS_CLOCK_GETTIME, unix.SYS_GETTIMEOFDAY, unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP, unix.SYS_GETRANDOM,
		unix.SYS_EPOLL_CREATE1, unix.SYS_EPOLL_CTL, unix.SYS_EPOLL_PWAIT, unix.SYS_EVENTFD2,
	)
}

func confine() error {
	runtime.LockOSThread() // no_new_privs is set on one thread, and spreads with the filter
	defer runtime.UnlockOSThread()
	if err := closeInherited(); err != nil {
		return err
	}
	if err := unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}); err != nil {
		return fmt.Errorf("forbidding core dumps: %w", err)
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("setting no_new_privs: %w", err)
	}
	filter := policy().Compile()
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	if errno != 0 || thread != 0 {
		return fmt.Errorf("this kernel does not take a seccomp filter, which a worker must have: %w", errno)
	}
	return nil
}

// closeInherited closes the supervisor's stray descriptors, and the files that other packages opened as they
// initialised. What is left is the three standard streams and the runtime's poller.
func closeInherited() error {
	entries, err := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		if fd <= 2 || err != nil {
			continue
		}
		target, _ := os.Readlink("/proc/self/fd/" + entry.Name())
		if isPoller := target == "anon_inode:[eventpoll]" || target == "anon_inode:[eventfd]"; !isPoller || flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
	return err
}
