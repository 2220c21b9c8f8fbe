//go:build amd64 || arm64

package census

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// fileBytes is an open file, and nodeBytes the inode of a pipe or socket, or of a file on a tmpfs.
	fileBytes, nodeBytes = 256, 1 << 10
	// unknownBytes stands for a descriptor that cannot be looked at: a full pipe of the usual size.
	unknownBytes = 64 << 10
	// textFactor turns the length of an fdinfo into memory. It has a line for each lock and each watch.
	textFactor = 3
)

// descriptors counts open files, each pipe and socket once however many processes have it.
type descriptors struct {
	pipes   map[[2]uint64]bool
	sockets map[uint64]bool
	// room is what the pipes, epolls and inotifies could hold with no call that the Census sees, and pipeRoom
	// the part of it that is in pipes which have been looked at.
	room, pipeRoom int64
	// buffers are the sockets' bytes, and inPassage says that there are descriptors among them.
	buffers   int64
	inPassage bool
}

func newDescriptors() *descriptors {
	return &descriptors{pipes: map[[2]uint64]bool{}, sockets: map[uint64]bool{}}
}

// bytes borrows each of a process's descriptors. /proc/PID/fd would be shut if it were not dumpable.
func (d *descriptors) bytes(p process) (total int64) {
	const ofThread = unix.O_EXCL // PIDFD_THREAD, from Linux 6.9
	flags := 0
	if p.thread != p.pid {
		flags = ofThread
	}
	pidfd, openErr := unix.PidfdOpen(p.thread, flags)
	if openErr == nil {
		defer unix.Close(pidfd)
	}
	for _, name := range list(path(p.thread, "fdinfo")) {
		number, _ := strconv.Atoi(name)
		fd, err := -1, openErr
		if err == nil {
			fd, err = unix.PidfdGetfd(pidfd, number, 0)
		}
		switch err {
		case nil:
			total += d.one(fd, func() string { return read(p.thread, "fdinfo/"+name) })
			unix.Close(fd)
		case unix.EBADF, unix.ESRCH, unix.EMFILE: // closed, ended, or no fault of the sandbox's
		default:
			total += unknownBytes
		}
	}
	return total
}

func list(dir string) []string {
	f, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer f.Close()
	names, _ := f.Readdirnames(-1)
	return names
}

func (d *descriptors) one(fd int, info func() string) int64 {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil {
		return unknownBytes
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFIFO:
		// A descriptor opened with O_PATH tells nothing, and must not stand for the others.
		waiting, err := unix.IoctlGetUint32(fd, unix.TIOCINQ)
		id := [2]uint64{stat.Dev, stat.Ino}
		if err != nil {
			d.room += newPipeBytes() // it can be opened again
		}
		if err != nil || d.pipes[id] {
			return fileBytes
		}
		d.pipes[id] = true
		// Each byte may have a page to itself.
		size, _ := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0)
		d.room, d.pipeRoom = d.room+int64(size), d.pipeRoom+int64(size)
		return 2*nodeBytes + int64(size)/64 + min(int64(size), int64(waiting)*int64(os.Getpagesize()))
	case unix.S_IFSOCK:
		buffers, err := socketBytes(fd)
		if err != nil || d.sockets[stat.Ino] {
			return fileBytes
		}
		d.sockets[stat.Ino] = true
		d.buffers, d.inPassage = d.buffers+buffers-emptySocketBytes, d.inPassage || value(info(), "scm_fds:") > 0
		return buffers
	case unix.S_IFREG, unix.S_IFDIR, unix.S_IFCHR:
		if !isAnonymous(fd) {
			return fileBytes + textFactor*int64(len(info()))
		}
	}
	text := info()
	d.room += int64(strings.Count(text, "\ntfd:"))*watchBytes + int64(strings.Count(text, "\ninotify "))*markBytes
	queued, err := unix.IoctlGetUint32(fd, unix.TIOCINQ) // inotify's events, each in an allocation of up to four times its size
	if err == nil {
		d.room += eventsBytes()
	}
	return nodeBytes + textFactor*int64(len(text)) + 4*int64(queued)
}

// isAnonymous tells epoll, inotify and the like from files. Some kernels give them a regular file's mode.
func isAnonymous(fd int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(fd, &fs) == nil && fs.Type == unix.ANON_INODE_FS_MAGIC
}
