//go:build amd64 || arm64

package boot

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/sandbox/guest/agent"
	"github.com/brig-sandbox/brig/internal/sandbox/guest/wire"
)

// bootMachine is the init of a virtual machine. A snapshot is taken while it waits for its Params, so
// whatever must differ between two machines comes after that.
func bootMachine() (p Params, err error) {
	unix.Umask(0)
	var port *os.File
	for _, step := range []func() error{
		func() error { return errors.Join(os.MkdirAll("/dev", 0o755), mount("dev", "/dev", "devtmpfs", 0, "")) },
		loadModules,
		func() (err error) { port, err = openPort(); return err },
		enterRoot,
		raiseLoopback,
		func() error { return unix.Sethostname([]byte("brig")) },
		func() error { return receive(port, &p) },
		func() error { return agent.Refresh(wire.Machine{Entropy: p.Entropy, UnixNano: p.UnixNano}) },
		func() error { return limit(p) },
		func() error {
			return errors.Join(unix.Dup3(int(port.Fd()), 0, 0), unix.Dup3(int(port.Fd()), 1, 0), port.Close())
		},
	} {
		if err := step(); err != nil {
			return p, err
		}
	}
	return p, nil
}

func loadModules() error {
	names, _ := filepath.Glob("/modules/*")
	for _, name := range names {
		code, err := os.ReadFile(name)
		if err == nil {
			err = unix.InitModule(code, "")
		}
		if err != nil {
			return fmt.Errorf("loading a module, which must belong to this kernel: %w", err)
		}
	}
	return os.RemoveAll("/modules")
}

// await returns a device's name once its driver has found it.
func await(pattern string) (string, error) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if names, _ := filepath.Glob(pattern); len(names) > 0 {
			return names[0], nil
		}
	}
	return "", fmt.Errorf("there is no %s: the kernel needs virtio over MMIO, with its console and block drivers", pattern)
}

func openPort() (*os.File, error) {
	name, err := await("/dev/vport*p1")
	if err != nil {
		return nil, err
	}
	return os.OpenFile(name, os.O_RDWR, 0)
}

// enterRoot moves to the disk, whose /dev has no disk, port or console.
func enterRoot() error {
	const sealed = unix.MS_NOSUID | unix.MS_NODEV
	disk, err := await("/dev/vda")
	if err != nil {
		return err
	}
	for _, step := range []func() error{
		func() error { return os.MkdirAll("/disk", 0o755) },
		func() error { return mount(disk, "/disk", "erofs", unix.MS_RDONLY|sealed, "") },
		func() error { return os.Chdir("/disk") },
		func() error { return mount(".", "/", "", unix.MS_MOVE, "") },
		func() error { return errors.Join(unix.Chroot("."), os.Chdir("/")) },
		func() error { return mount("proc", "/proc", "proc", sealed, "") },
		func() error { return mount("sys", "/sys", "sysfs", sealed, "") },
		func() error { return mount("cgroup", path.Dir(CgroupDir), "cgroup2", sealed, "") },
		func() error { return mount("dev", "/dev", "tmpfs", unix.MS_NOSUID, "mode=755") },
		fillDev,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func fillDev() error {
	err := errors.Join(
		os.Mkdir("/dev/shm", 0o755), os.Mkdir("/dev/pts", 0o755), os.Symlink("pts/ptmx", "/dev/ptmx"),
		mount("devpts", "/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "ptmxmode=666,mode=600,max=64"),
		unix.Mknod("/dev/tty", unix.S_IFCHR|0o666, int(unix.Mkdev(5, 0))),
	)
	for name, minor := range map[string]uint32{"null": 3, "zero": 5, "full": 7, "random": 8, "urandom": 9} {
		err = errors.Join(err, unix.Mknod("/dev/"+name, unix.S_IFCHR|0o666, int(unix.Mkdev(1, minor))))
	}
	for name, target := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		err = errors.Join(err, os.Symlink("/proc/self/fd"+target, "/dev/"+name))
	}
	return err
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

// receive writes first: a write waits until the port is connected, where a read would report its end.
func receive(port *os.File, p *Params) error {
	if _, err := io.WriteString(port, Ready); err != nil {
		return err
	}
	var length uint32
	if err := binary.Read(port, binary.BigEndian, &length); err != nil {
		return err
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(port, text); err != nil {
		return err
	}
	return json.Unmarshal(text, p)
}

func limit(p Params) error {
	const mostProcesses = 4 << 20
	set := func(name, value string) error { return os.WriteFile(path.Join(CgroupDir, name), []byte(value), 0) }
	return errors.Join(
		set("../cgroup.subtree_control", "+memory +pids"), os.Mkdir(CgroupDir, 0o755),
		set("memory.max", strconv.FormatInt(p.MemoryBytes, 10)), set("pids.max", strconv.FormatInt(min(p.Processes, mostProcesses), 10)),
	)
}
