//go:build linux && (amd64 || arm64)

package jail

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/jail/cgroup"
	"github.com/brig-sandbox/brig/internal/jail/script"
)

// loopbackUp is the struct ifreq that raises lo.
var loopbackUp = struct {
	name  [unix.IFNAMSIZ]byte
	flags [12]uint16
}{[unix.IFNAMSIZ]byte{'l', 'o'}, [12]uint16{unix.IFF_UP}}

// networkFirst reports whether a sysfs is mounted: it shows the network of whoever mounts it.
func (l *launch) networkFirst() bool {
	return slices.ContainsFunc(l.spec.Mounts, func(m Mount) bool { return m.Kind == FileSystem && m.Source == "sysfs" })
}

// enterNetwork gives process 1 a new network namespace, with loopback up.
func (l *launch) enterNetwork() {
	switch {
	case l.spec.ShareNetwork:
	case l.network != nil:
		namespace := l.receive("receive the network namespace", 1)[0]
		l.Call("join the network namespace", "", unix.SYS_SETNS, namespace, unix.CLONE_NEWNET)
		l.close(namespace)
	default:
		l.Call("make a network namespace", "", unix.SYS_UNSHARE, unix.CLONE_NEWNET)
		socket := l.opened(l.Call("open a socket", "", unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC))
		l.Call("bring up loopback", "", unix.SYS_IOCTL, socket, unix.SIOCSIFFLAGS, script.Value(l.Script, loopbackUp))
		l.close(socket)
	}
}

// makeNetwork begins a network namespace on another thread, and returns a function that waits for its
// descriptor. It is the slowest step of a launch, and root can take it beside the others.
func makeNetwork() func() (int, error) {
	wait := sync.OnceValues(func() (namespace int, err error) {
		namespace = -1
		err = cgroup.OnSpareThread(func() error {
			if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
				return err
			}
			socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
			if err != nil {
				return err
			}
			defer unix.Close(socket)
			request, _ := unix.NewIfreq("lo")
			request.SetUint16(unix.IFF_UP)
			if err := unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request); err != nil {
				return err
			}
			namespace, err = unix.IoctlRetInt(socket, unix.SIOCGSKNS)
			return err
		})
		if err != nil {
			return -1, &SetupError{Step: "make a network namespace", Err: err}
		}
		return namespace, nil
	})
	go func() { _, _ = wait() }()
	return wait
}
