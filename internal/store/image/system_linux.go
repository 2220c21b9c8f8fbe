package image

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

const opaqueAttr = "user.overlay.opaque"

func lockShared(dir string) (*os.File, error)   { return lock(dir, unix.LOCK_SH) }
func tryLockAlone(dir string) (*os.File, error) { return lock(dir, unix.LOCK_EX|unix.LOCK_NB) }

// lock gives fs.ErrNotExist also for a directory that was moved away while it waited.
func lock(dir string, how int) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(f.Fd()), how)
	}
	if err == nil {
		locked, _ := f.Stat()
		if now, _ := os.Stat(dir); os.SameFile(locked, now) {
			return f, nil
		}
		err = fs.ErrNotExist
	}
	unlock(f)
	return nil, &fs.PathError{Op: "lock", Path: dir, Err: err}
}

// unlock does not leave it to Close, since a child that is between fork and exec shares the lock.
func unlock(f *os.File) {
	_ = unix.Flock(int(f.Fd()), unix.LOCK_UN)
	f.Close()
}

// tryAbilities finds no whiteouts on overlayfs itself, as in a container, and no owners in a user
// namespace of one user.
func tryAbilities(dir string) abilities {
	const nobody = 65534
	probe := filepath.Join(dir, "probe")
	return abilities{
		whiteouts: unix.Mknod(filepath.Join(dir, "whiteout"), unix.S_IFCHR, 0) == nil && unix.Setxattr(dir, opaqueAttr, []byte("y"), 0) == nil,
		owners:    os.Geteuid() == 0 && os.Mkdir(probe, 0o700) == nil && os.Chown(probe, nobody, nobody) == nil && os.Chmod(probe, 0o755) == nil,
	}
}

func isOpaque(dir string) bool {
	var value [2]byte
	n, err := unix.Lgetxattr(dir, opaqueAttr, value[:])
	return err == nil && n == 1 && value[0] == 'y'
}

func ownerOf(info fs.FileInfo) (uid, gid int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}

func inodeOf(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

// flush writes out the file system that a directory is in, which is far quicker than file by file.
func flush(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.Syncfs(int(f.Fd()))
}
