//go:build amd64 || arm64

package boot

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/seccomp"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/agent"
)

// user is provider.UID, whose package would bring too much into brig-guest.
const user = 1000

func init() {
	if len(os.Args) == 0 || os.Geteuid() != os.Getuid() || os.Getegid() != os.Getgid() {
		return
	}
	switch os.Args[0] {
	case Program:
		exitOn(boot(os.Args[1:]))
		agent.Main()
	case ProbeRole:
		exitOn(probe(os.Args[1:]))
		os.Exit(0)
	}
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// boot takes the steps in order. The checks come first, because the rest must never happen on the host.
func boot(args []string) (err error) {
	if os.Getpid() != 1 {
		return errors.New("the runtime started no sandbox: the agent is not process 1")
	}
	var p Params
	if len(args) > 0 && args[len(args)-1] == VMArgument {
		p, err = bootMachine()
	} else if len(args) == 1 {
		err = json.Unmarshal([]byte(args[0]), &p)
	} else {
		err = errors.New("the runtime changed the agent's arguments")
	}
	if err != nil {
		return err
	}
	if p.GVisor && gVisorLog() == "" {
		return errors.New("the sandbox's kernel is not gVisor")
	}
	if p.DiskBytes > 0 {
		if err := shareDisk(p); err != nil {
			return err
		}
	}
	if p.OneUser {
		if err := loadFilter(seccomp.OneUser()); err != nil {
			return err
		}
	}
	if p.Filter {
		return loadFilter(seccomp.DefaultFilter())
	}
	if p.GVisor {
		return loadFilter(noNamespaces().Compile())
	}
	return nil
}

// noNamespaces allows every other call. gVisor lifts RLIMIT_NPROC for the root of any user namespace.
func noNamespaces() seccomp.Policy {
	const calls = 512 // more than Linux has
	policy, native := seccomp.Policy{}, seccomp.Default()
	for call := range uint32(calls) {
		policy.Allow(call)
	}
	policy[unix.SYS_CLONE], policy[unix.SYS_UNSHARE] = native[unix.SYS_CLONE], native[unix.SYS_UNSHARE]
	delete(policy, unix.SYS_CLONE3) // a filter cannot read its flags
	return policy
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mounting %s on %s: %w", source, target, err)
	}
	return nil
}

// shareDisk makes the three writable directories out of one tmpfs, so that one size holds for them all.
func shareDisk(p Params) error {
	page := int64(os.Getpagesize())
	options := fmt.Sprintf("mode=700,size=%d", (p.DiskBytes+page-1)/page*page)
	if !p.GVisor {
		options += fmt.Sprintf(",nr_inodes=%d", 1024+p.DiskBytes/page)
	}
	if err := mount("tmpfs", DiskDir, "tmpfs", 0, options); err != nil {
		return err
	}
	for _, dir := range []string{"/box", "/tmp", "/dev/shm"} {
		part := path.Join(DiskDir, path.Base(dir))
		if err := errors.Join(os.Mkdir(part, 0o755), os.Chown(part, user, user), mount(part, dir, "", unix.MS_BIND, "")); err != nil {
			return err
		}
	}
	for _, name := range p.Late {
		info, err := os.Stat(LateDir + name)
		if err != nil {
			return err
		}
		if info.IsDir() {
			err = os.MkdirAll(name, 0o755)
		} else {
			err = errors.Join(os.MkdirAll(path.Dir(name), 0o755), os.WriteFile(name, nil, 0o444))
		}
		if err = errors.Join(err, mount(LateDir+name, name, "", unix.MS_BIND, "")); err != nil {
			return err
		}
	}
	return nil
}

// loadFilter adds a filter to whatever one the runtime has, or has been told to leave out.
func loadFilter(filter seccomp.Filter) error {
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	runtime.KeepAlive(filter)
	if errno != 0 || thread != 0 {
		return fmt.Errorf("loading the system call filter: %w (thread %d)", errno, thread)
	}
	return nil
}
