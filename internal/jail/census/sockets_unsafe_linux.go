//go:build amd64 || arm64

package census

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/brig-sandbox/brig/internal/base/quick"
)

// emptySocketBytes is a socket with its inode, and lingerBytes one in TIME_WAIT.
const emptySocketBytes, lingerBytes = 4 << 10, 256

// socketBytes is what the kernel has charged to a socket.
func socketBytes(fd int) (int64, error) {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	if errno != 0 {
		return 0, errno
	}
	sending := max(info[unix.SK_MEMINFO_WMEM_ALLOC], info[unix.SK_MEMINFO_WMEM_QUEUED])
	return emptySocketBytes + int64(info[unix.SK_MEMINFO_RMEM_ALLOC]) + int64(sending) + int64(info[unix.SK_MEMINFO_OPTMEM]), nil
}

// sockets are the counts of a network namespace. all includes those that are closed and still hold data.
type sockets struct {
	all, tcp, lingering int64
}

func readSockets(pid int) sockets {
	text := read(pid, "net/sockstat") + read(pid, "net/sockstat6")
	return sockets{
		all: numberAfter(text, "sockets: used "), tcp: numberAfter(text, "TCP: inuse ") + numberAfter(text, "TCP6: inuse "), lingering: numberAfter(text, " tw "),
	}
}

func numberAfter(text, words string) int64 {
	_, rest, _ := strings.Cut(text, words)
	n, _ := strconv.ParseInt(rest[:max(0, strings.IndexAny(rest, " \n"))], 10, 64)
	return n
}

// hostSockets stays open, because opening it costs far more than reading it.
var hostSockets = sync.OnceValues(func() (int, error) {
	return unix.Open("/proc/self/net/sockstat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
})

// hostIsQuiet reports whether TCP's buffers on the whole machine, which every namespace shows, hold no more than is forgiven.
func hostIsQuiet() bool {
	fd, err := hostSockets()
	if err != nil {
		return false
	}
	var text [256]byte
	n, err := quick.Reread(fd, text[:])
	return err == nil && numberAfter(string(text[:n]), " mem ")*int64(os.Getpagesize()) <= forgiven
}

// fullSocketBytes is the most that a socket other than TCP's holds: its buffer, and one message past it.
var fullSocketBytes = sync.OnceValue(func() int64 {
	const usual = 208 << 10
	return 2 * max(setting("net/core/wmem_default", usual), setting("net/core/rmem_default", usual))
})

// closedSocketBytes covers the sockets that have no descriptor: closed, not yet accepted, or being passed.
func closedSocketBytes(pid int, before sockets, open *descriptors) int64 {
	now := readSockets(pid)
	bytes, unseen := now.lingering*lingerBytes, min(before.all, now.all)-int64(len(open.sockets))
	if unseen > 0 && now.tcp > 0 {
		for line := range strings.Lines(read(pid, "net/tcp") + read(pid, "net/tcp6")) {
			if inode, queued, ok := parseConnection(line); ok && !open.sockets[inode] {
				bytes, unseen = bytes+emptySocketBytes+queued+queued/4, unseen-1
			}
		}
	}
	return bytes + max(0, unseen)*fullSocketBytes()
}

// QueuedBytes returns what waits in the TCP connections of a process's network namespace, less a few megabytes.
func QueuedBytes(pid int) (bytes int64) {
	if hostIsQuiet() || readSockets(pid).tcp == 0 {
		return 0 // listing connections is dear, even when there are none
	}
	for line := range strings.Lines(read(pid, "net/tcp") + read(pid, "net/tcp6")) {
		_, queued, _ := parseConnection(line)
		bytes += queued
	}
	return max(0, bytes-forgiven)
}

// parseConnection reads a line of /proc/net/tcp. It is false for the heading, and for the short lines of
// connections that are not, or no longer, whole sockets.
func parseConnection(line string) (inode uint64, queued int64, ok bool) {
	const wholeSocket = 17
	fields := strings.Fields(line)
	if len(fields) < wholeSocket {
		return 0, 0, false
	}
	for queue := range strings.SplitSeq(fields[4], ":") {
		n, _ := strconv.ParseUint(queue, 16, 32)
		queued += int64(n)
	}
	inode, err := strconv.ParseUint(fields[9], 10, 64)
	return inode, queued, err == nil
}
