//go:build linux && (amd64 || arm64)

package jail

import (
	"bytes"
	"slices"
	"strconv"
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

func (spec *Spec) adjustsNetwork() bool { return spec.LowPorts || len(spec.Addresses) > 0 }

// networkFirst reports whether the namespace is adjusted, which takes the host's /proc, or a sysfs is mounted:
// that shows the network of whoever mounts it.
func (l *launch) networkFirst() bool {
	return l.spec.adjustsNetwork() || slices.ContainsFunc(l.spec.Mounts, func(m Mount) bool { return m.Kind == FileSystem && m.Source == "sysfs" })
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
		l.adjustNetwork()
	}
}

// adjustNetwork changes only the namespace that process 1 has just made.
func (l *launch) adjustNetwork() {
	if l.spec.LowPorts {
		l.writeFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0", 0)
	}
	if len(l.spec.Addresses) == 0 {
		return
	}
	socket := l.opened(l.Call("open a socket", "", unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC))
	for i, addr := range l.spec.Addresses {
		var alias struct {
			name    [unix.IFNAMSIZ]byte
			address unix.RawSockaddrInet4
			_       [8]byte
		}
		copy(alias.name[:], "lo:"+strconv.Itoa(i))
		alias.address = unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: addr.As4()}
		l.Call("add the address", addr.String(), unix.SYS_IOCTL, socket, unix.SIOCSIFADDR, script.Value(l.Script, alias))
		alias.address.Addr = [4]byte{255, 255, 255, 255} // or loopback would answer for its whole class
		l.Call("add the address", addr.String(), unix.SYS_IOCTL, socket, unix.SIOCSIFNETMASK, script.Value(l.Script, alias))
	}
	l.close(socket)
}

// A network is a namespace that the supervisor has made.
type network struct {
	made func() error // waits for the other fields
	fd   int
	// traces are open files of its /proc/net, and pristine is what they said before anything ran in it.
	traces   []int
	pristine []byte
}

// traceFiles count every socket that is open or lingers, every packet, and every route that was looked up.
// With no socket and no packet, only a multicast membership or a flow label could act later, and the default
// filter allows neither. A kernel may lack the files after the first three.
var traceFiles = []string{"sockstat", "snmp", "netstat", "snmp6", "rt6_stats", "fib_triestat"}

// makeNetwork begins a namespace on another thread. It is the slowest step of a launch, and root can take
// it beside the others.
func makeNetwork(traced bool) *network {
	n := &network{fd: -1}
	n.made = sync.OnceValue(func() error {
		if err := cgroup.OnSpareThread(func() error { return n.unshare(traced) }); err != nil {
			return &SetupError{Step: "make a network namespace", Err: err}
		}
		return nil
	})
	go func() { _ = n.made() }()
	return n
}

func (n *network) unshare(traced bool) error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	request, _ := unix.NewIfreq("lo")
	request.SetUint16(unix.IFF_UP)
	fd := -1
	if err = unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request); err == nil {
		fd, err = unix.IoctlRetInt(socket, unix.SIOCGSKNS)
	}
	if unix.Close(socket); err != nil {
		return err
	}
	if n.fd = fd; !traced {
		return nil
	}
	for i, name := range traceFiles {
		switch fd, err := unix.Open("/proc/thread-self/net/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0); {
		case err == nil:
			n.traces = append(n.traces, fd)
		case i < 3 || err != unix.ENOENT:
			return nil // it will serve once
		}
	}
	n.pristine = n.read()
	return nil
}

// read returns what the traces say, or nil if they cannot be read or a socket is open or lingers.
func (n *network) read() (text []byte) {
	var buffer [8 << 10]byte
	for i, fd := range n.traces {
		size, err := unix.Pread(fd, buffer[:], 0)
		switch said := buffer[:max(size, 0)]; {
		case err != nil || size == len(buffer):
			return nil
		case i > 0:
			text = append(text, said...)
		case !bytes.HasPrefix(said, []byte("sockets: used 0\n")) || !bytes.Contains(said, []byte(" tw 0 ")): // other figures are the host's
			return nil
		}
	}
	return text
}

// untouched reports whether the namespace cannot be told from a new one. No process may be left in it.
func (n *network) untouched() bool {
	return n != nil && n.made() == nil && n.pristine != nil && bytes.Equal(n.read(), n.pristine)
}

func (n *network) close() {
	if n != nil {
		_ = n.made()
		closeAll(n.fd)
		closeAll(n.traces...)
	}
}
