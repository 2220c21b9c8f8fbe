//go:build amd64 || arm64

package isolate

import (
	"runtime"
	"unsafe"

	"github.com/brig-sandbox/brig/internal/jail"
	"golang.org/x/sys/unix"
)

// rlimits returns the program's limits. The sandbox sets them when it has no privileges left, so any hard
// limit that is in the way is raised here first. "No limit" means as much as this process can give.
func (o *options) rlimits() (map[int]uint64, error) {
	limits := map[int]uint64{unix.RLIMIT_MEMLOCK: 0}
	for _, l := range []struct {
		resource int
		option   string
		value    int64
		always   bool // zero lifts the inherited limit too
	}{
		{unix.RLIMIT_AS, "mem", o.mem.bytes(), false},
		{unix.RLIMIT_FSIZE, "fsize", o.fileSize.bytes(), false},
		{unix.RLIMIT_CORE, "core", o.core.bytes(), false},
		{unix.RLIMIT_STACK, "stack", o.stack.bytes(), true},
		{unix.RLIMIT_NOFILE, "open-files", int64(o.openFiles), true},
	} {
		if l.value == 0 && !l.always {
			continue
		}
		want := uint64(l.value)
		if want == 0 {
			want = unix.RLIM_INFINITY
		}
		var now unix.Rlimit
		err := unix.Getrlimit(l.resource, &now)
		if err == nil && want > now.Max {
			if err = unix.Setrlimit(l.resource, &unix.Rlimit{Cur: now.Cur, Max: want}); err != nil && l.value == 0 {
				want, err = now.Max, nil
			}
		}
		if err != nil {
			return nil, because(err, "Cannot raise the hard limit for --%s", l.option)
		}
		limits[l.resource] = want
	}
	return limits, nil
}

// start starts a sandbox on the box's CPUs and memory nodes, which it inherits from this thread.
func (b *box) start(spec jail.Spec) (*jail.Sandbox, error) {
	cpus, pinCPUs := b.config.cpus[b.id]
	mems, pinMems := b.config.mems[b.id]
	if pinCPUs || pinMems {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
	}
	if pinCPUs {
		// This process goes back to the other CPUs, to leave those to the program.
		var before unix.CPUSet
		if unix.SchedGetaffinity(0, &before) == nil {
			defer func() { _ = unix.SchedSetaffinity(0, &before) }()
		}
		if _, _, errno := unix.Syscall(unix.SYS_SCHED_SETAFFINITY, 0, unsafe.Sizeof(cpus), uintptr(unsafe.Pointer(&cpus))); errno != 0 {
			return nil, because(errno, "Cannot use the CPUs that box%d.cpus names", b.id)
		}
	}
	if pinMems {
		const bind = 2 // MPOL_BIND
		if _, _, errno := unix.Syscall(unix.SYS_SET_MEMPOLICY, bind, uintptr(unsafe.Pointer(&mems)), 8*unsafe.Sizeof(mems)+1); errno != 0 {
			return nil, because(errno, "Cannot use the memory nodes that box%d.mems names", b.id)
		}
	}
	return jail.Start(spec)
}
